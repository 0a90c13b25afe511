"""Lists with attributes, as spreadsheets save them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepsift.transforms.jobs.keyed import without_copies
from deepsift.transforms.sources.links import without_secrets
from deepsift.transforms.sources.listing import list_uploads, merged_uploads, resolve_input
from deepsift.transforms.sources.storage import InputError
from deepsift.transforms.sources.upload import Upload


def listed(tmp_path, text, name="uploads.csv"):
    for file in "a.mp4", "b, é.mp4":
        (tmp_path / file).touch()
    (tmp_path / name).write_bytes(text.encode())
    found = list_uploads(resolve_input(f"@{tmp_path}/{name}"))
    return {upload.uri.removeprefix(f"{tmp_path}/"): upload.attributes for upload in found}


@pytest.mark.parametrize(
    "text",
    [
        'uri,User ID,note\na.mp4,007,"two\nlines"\n"b, é.mp4",8,\n',
        '\ufeffsep=;\r\nMay;;\r\n\r\n"User ID"; URI ;note;\r\n007;a.mp4;"two\r\nlines";\r\n;;;\r\n8;b, é.mp4',
        'note\turi\tUser ID\r"two\rlines"\t.\\a.mp4\t007\rnote\turi\tUser ID\r\tb, é.mp4\t8\r',
    ],
)
def test_other_columns_become_attributes(tmp_path, text):
    assert listed(tmp_path, text) == {"a.mp4": {"User ID": "007", "note": "two\nlines"}, "b, é.mp4": {"User ID": "8"}}


@pytest.mark.parametrize("name", ["uploads.txt", "uploads.tsv", "uploads"])
@pytest.mark.parametrize(
    "text",
    [
        "Uploads in May\t\nuri\tuser\na.mp4\t7\nTotal\t1\n",
        "Uploads in May\n\nuser\turi\n7\ta.mp4\nGrand Total\t\n",
        "user\turi\n7\ta.mp4\nTotal:\t1\n",
        "```csv\nuri,user\na.mp4,7\n```\n",
    ],
)
def test_titles_and_totals_are_no_uploads(tmp_path, text, name):
    assert listed(tmp_path, text, name) == {"a.mp4": {"user": "7"}}


def test_no_name_lets_an_upload_pass_for_a_title_or_a_total(tmp_path):
    names = ["a.mp4", "uri", "Total"]
    for name in names:
        (tmp_path / name).touch()
    assert list(listed(tmp_path, "\n".join([*names, "total.mp4"]), "list.txt")) == [*names, "total.mp4"]


def test_a_text_file_with_columns_needs_a_header(tmp_path):
    with pytest.raises(InputError, match="no header line"):
        listed(tmp_path, "May\npath\tuser\na.mp4\t7\n", "uploads.txt")


def test_a_name_that_was_copied_from_a_web_page(tmp_path):
    assert listed(tmp_path, "b,\xa0é.mp4", "list.txt") == {"b, é.mp4": {}}


def test_a_single_column_needs_no_header(tmp_path):
    assert listed(tmp_path, "a.mp4\n") == listed(tmp_path, "uri\na.mp4\n") == {"a.mp4": {}}


def test_a_signed_link_in_another_column_is_not_stored(tmp_path):
    text = "uri,thumbnail,post\na.mp4,https://host/a.jpg?Signature=SECRET,https://host/view?post=4"
    assert listed(tmp_path, text)["a.mp4"] == {"thumbnail": "https://host/a.jpg", "post": "https://host/view?post=4"}


@given(
    st.sampled_from(["https://host/t.jpg", "https://host/get", "//host/t.jpg", "host/t.jpg", "https://u:SECRET@host/"]),
    st.sampled_from(["?", "?w=3&", "#", "?name=a%20b&amp;"]),
    st.sampled_from(["md5=", "ex=65d9&hm=", "X-Amz-Signature=", "unheard_of="]),
    st.sampled_from(["{}", "see {}, or not", "({})", "<img src='{}'>", "{0},{0}", "[a]({})"]),
    st.sampled_from([str, json.dumps, lambda text: json.dumps([text]).replace("/", "\\/").replace("&", "\\u0026")]),
)
def test_no_signature_survives_in_an_attribute(place, start, name, around, encode):
    stored = without_secrets(encode(around.format(f"{place}{start}{name}SECRET")))
    assert "SECRET" not in stored and "host" in stored and without_secrets(stored) == stored
    if encode is not str:
        assert json.loads(stored)


@pytest.mark.parametrize(
    "text", ["Really? R&D=Fun #1", "me@example.com", "https://host/@me?page=2&lang=en#Top", "yes/no?Maybe", "a/b#c"]
)
def test_other_text_stays_as_it_is(text):
    assert without_secrets(text) == text


@pytest.mark.parametrize("again", ["a.mp4", "./a.mp4", "."])
def test_a_file_that_is_listed_for_two_users_keeps_both(tmp_path, again):
    listed(tmp_path, f"uri,user,site\na.mp4,7,x\n{again},8,x\na.mp4,7,\n")
    upload = merged_uploads([f"@{tmp_path}/uploads.csv"])[0]
    assert upload.all_attribute_pairs() == [("site", "x"), ("user", "7"), ("user", "8")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("path,id\na.mp4,1", "no header line with a column named 'uri'"),
        ("uri,id,id\na.mp4,1,2", "line 1: there are two columns named 'id'"),
        ("uri,id\na.mp4,1\nb, é.mp4,2", "line 3: more cells than columns"),
        ("uri,id\n,1", "line 2: the uri is empty"),
        ('uri,id\na.mp4,"1\nb.mp4,2\n', "line 2: a quotation mark"),
        ("uri\nftp://me:SECRET@host/a?SECRET", "line 2: ftp://host/a: use a local path"),
        ("uri\ns3://KEY:SEC/RET@bucket/a", "line 2: s3://bucket/a: credentials go in the environment"),
        ("uri\nhost/a.mp4?Signature=SECRET", "line 2: this looks like a signed link, but"),
    ],
)
def test_a_bad_list_is_refused_before_any_work(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        listed(tmp_path, text)


def test_an_upload_keeps_its_attributes_though_its_folder_is_an_input_too():
    bare, listed = Upload("/a", "1"), Upload("/a", "1", attributes={"user": "7"})
    assert without_copies([bare, listed, bare]) == [listed]
