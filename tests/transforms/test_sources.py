import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepsift.transforms.sources.arrivals import Arrivals
from deepsift.transforms.sources.listing import Unlisted, list_uploads, resolve_input
from deepsift.transforms.sources.notices import MalformedNoticeError, parse_notice
from deepsift.transforms.sources.storage import InputError, write_atomically
from deepsift.transforms.sources.upload import Upload

NAMES = ["a.mp4", "[a].mp4", "*.mp4", "100%20 é.mov", "a::b", ".hidden", "_x", "~y", "deep/er/b.mp4"]


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "in [1]"
    (folder / "deep/er").mkdir(parents=True)
    for name in NAMES:
        (folder / name).write_text(name)
    return folder


def listed(given, folder, output=None):
    return sorted(os.path.relpath(upload.uri, folder) for upload in list_uploads(resolve_input(str(given)), output))


def test_a_folder_gives_everything_in_it(folder):
    assert listed(folder, folder) == sorted(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_a_name_that_exists_is_no_pattern(name, folder):
    assert listed(folder / name, folder) == [name]
    with Upload.at(str(folder / name)).open() as file:
        assert file.read().decode() == name


def test_globs(folder):
    assert listed(folder / "?.mp4", folder) == ["*.mp4", "a.mp4"]
    assert listed(folder / "**/[ab].mp4", folder) == ["a.mp4", "deep/er/b.mp4"]
    assert listed(folder / "de*", folder) == ["deep/er/b.mp4"]


def test_links_are_followed_once_and_broken_ones_reported(tmp_path, folder):
    top = tmp_path / "top"
    top.mkdir()
    for name, target in {
        "linked": folder / "deep",
        "loop": top,
        "broken": tmp_path / "nothing",
        "self": top / "self",
    }.items():
        (top / name).symlink_to(target)
    found = {os.path.relpath(upload.uri, top): upload.version == "missing" for upload in list_uploads(str(top))}
    assert found == {"linked/er/b.mp4": False, "broken": True, "self": True}


def test_results_are_not_uploads_even_beside_them(folder):
    (folder / "scan_date=2026-01-01").mkdir()
    (folder / "scan_date=2026-01-01/1.parquet").touch()
    assert listed(folder, folder, output=str(folder)) == sorted(NAMES)


def test_a_folder_that_cannot_be_listed_is_reported(folder, monkeypatch):
    scandir = os.scandir

    def refuse(path):
        if str(path).endswith("deep"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    assert [found.uri for found in list_uploads(str(folder)) if isinstance(found, Unlisted)] == [str(folder / "deep")]


def test_a_list_saved_on_windows(folder):
    (folder / "list.txt").write_bytes('\ufeff"a.mp4"\r\n\r\n deep\\er\\b.mp4 \r\n100%20 é.mov\r\ngone.mp4'.encode())
    assert listed(f"@{folder}/list.txt", folder) == ["100%20 é.mov", "a.mp4", "deep/er/b.mp4", "gone.mp4"]
    (folder / "list.txt").write_text("a.mp4", encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        resolve_input(f"@{folder}/list.txt")


def test_a_growing_file_waits_and_comes_once():
    arrivals, half, whole = Arrivals(3), Upload("/a", "1"), Upload("/a", "2")
    listings = [(0, half), (2, whole), (4, whole), (5, whole), (9, whole)]
    assert [arrivals.ready([upload], now) for now, upload in listings] == [[], [], [], [whole], []]


NOTICE = {"eventType": "OBJECT_FINALIZE", "bucketId": "uploads", "objectId": "a.mp4", "objectGeneration": "17"}
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=3,
)


def test_a_notice_without_a_payload():
    assert parse_notice(NOTICE, b"", "gs://results") == Upload("gs://uploads/a.mp4", "17")
    assert parse_notice(NOTICE | {"objectId": "folder/"}, b"", "gs://results") is None


@given(
    st.binary()
    | st.dictionaries(st.sampled_from(["size", "timeCreated", "metadata"]), JSON).map(lambda d: json.dumps(d).encode())
)
def test_any_payload_is_refused_or_fits_a_row(payload):
    from deepsift.transforms.common.record import Attribute, to_table
    from tests.records import record

    try:
        upload = parse_notice(NOTICE, payload, "gs://results")
    except MalformedNoticeError:
        return
    attributes = [Attribute(*item) for item in upload.attributes.items()]
    assert (
        len(to_table([record(size_bytes=upload.size_bytes, uploaded_at=upload.uploaded_at, attributes=attributes)]))
        == 1
    )


def test_a_write_that_fails_names_its_folder_and_leaves_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space left on device: '{tmp_path}'"):
        write_atomically(f"{tmp_path}/a", b"a")
    assert list(tmp_path.iterdir()) == []
