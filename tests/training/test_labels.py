import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepsift.training.labels import Example, LabelsError, read_labels
from deepsift.training.originals import with_originals
from deepsift.training.splits import split


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    (folder / "flac").mkdir()
    for name in ("a.mp4", "b, é.mp4", "flac/LA_T_1.flac", "flac/LA_T_2.flac"):
        (folder / name).touch()
    return folder


def read(folder, text, name="labels.csv"):
    (folder / name).write_bytes(text.encode())
    return read_labels([folder / name])


@given(
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.lists(st.sampled_from(["", "Reviewed in March, by label"]), max_size=2),
    st.booleans(),
)
def test_any_way_of_saving_gives_the_same_examples(folder, delimiter, newline, mark, case, above, blank_rows):
    rows = [
        [case("label"), case("path"), case("group")],
        [case("real"), "a.mp4", "x"],
        [case("fake"), '"b, é.mp4"', "y"],
    ]
    lines = [line for row in rows for line in [delimiter.join(row), *([delimiter * 2, ""] if blank_rows else [])]]
    assert read(folder, mark + newline.join(above + lines)) == [
        Example(folder / "a.mp4", False, "x"),
        Example(folder / "b, é.mp4", True, "y"),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("path,label\na.mp4,1", "line 2: the label is '1'"),
        ("path,label\n\na.mp4,real\na.mp4,fake", "line 4: .* both real and fake"),
        ("path,label\nc.mp4,real", "line 2: there is no file"),
        ("path,label\nb, é.mp4,real", "line 2: more cells than columns"),
        ("path,label,label\na.mp4,real,fake", "two columns named 'label'"),
        ("path,label,untouched\na.mp4,fake,nose", "line 2: 'untouched'"),
        ("uri,label,sampling\na.mp4,fake,top", "line 2: 'sampling' is 'top'"),
        ("file,label\na.mp4,real", "no header line"),
        ("path,label\n", "lists no files"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_place(text, words, folder):
    with pytest.raises(LabelsError, match=words):
        read(folder, text)


def test_dfdc_keeps_a_fake_with_its_original(folder):
    metadata = {"a.mp4": {"label": "REAL", "original": None}, "b, é.mp4": {"label": "FAKE", "original": "a.mp4"}}
    assert [(e.is_fake, e.group) for e in read(folder, json.dumps(metadata), "metadata.json")] == [
        (False, "a.mp4"),
        (True, "a.mp4"),
    ]


def test_an_asvspoof_protocol(folder):
    examples = read(folder, "LA_0079 LA_T_1 - - bonafide\nLA_0080 LA_T_2 - A03 spoof\n", "protocol.txt")
    assert [(e.path.name, e.is_fake, e.group, e.method) for e in examples] == [
        ("LA_T_1.flac", False, "LA_0079", ""),
        ("LA_T_2.flac", True, "LA_0080", "A03"),
    ]


def test_a_split_keeps_groups_whole(folder):
    learn_from, held_out = split([Example(folder / str(n), False, f"g{n % 400}") for n in range(2000)], 0.25, seed=1)
    assert not {e.group for e in learn_from} & {e.group for e in held_out}
    assert len(held_out) == pytest.approx(500, abs=100)


def test_accents_match_however_they_are_composed(tmp_path):
    (tmp_path / "caf\u00e9.mp4").touch()
    (tmp_path / "labels.csv").write_text("path,label\ncafe\u0301.mp4,real\n", encoding="utf-8")
    assert [example.path.name for example in read_labels([tmp_path / "labels.csv"])] == ["caf\u00e9.mp4"]


def test_a_uri_needs_no_file_and_training_takes_only_the_labelled_bytes(folder):
    empty = hashlib.sha256().hexdigest()
    lines = [f"a.mp4,forged,{empty}", "a.mp4,genuine,0123", "/gone.mp4,genuine,", "gs://bucket//a.mp4,forged,"]
    examples = read(folder, "\n".join(["URI,label,Content SHA256", *lines]))
    assert [example.uri for example in examples] == [str(folder / "a.mp4")] * 2 + ["/gone.mp4", "gs://bucket//a.mp4"]
    assert read(folder, "uri,label\nhttps://host/a.mp4?Signature=SECRET,real")[0].uri == "https://host/a.mp4"
    assert with_originals(examples[:3], folder / "downloads") == (examples[:1], examples[1:3])
