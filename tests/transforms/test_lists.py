"""Lists with attributes, as spreadsheets save them."""

import pytest

from deepsift.transforms.keyed import without_copies
from deepsift.transforms.sources.listing import list_uploads, resolve_input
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


def test_a_single_column_needs_no_header(tmp_path):
    assert listed(tmp_path, "a.mp4\n") == listed(tmp_path, "uri\na.mp4\n") == {"a.mp4": {}}


def test_a_signed_link_in_another_column_is_not_stored(tmp_path):
    text = "uri,thumbnail,post\na.mp4,https://host/a.jpg?Signature=SECRET,https://host/view?post=4"
    assert listed(tmp_path, text)["a.mp4"] == {"thumbnail": "https://host/a.jpg", "post": "https://host/view?post=4"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("path,id\na.mp4,1", "no header line with a column named 'uri'"),
        ("uri,id,id\na.mp4,1,2", "line 1: there are two columns named 'id'"),
        ("uri,id\na.mp4,1\nb, é.mp4,2", "line 3: more cells than columns"),
        ("uri,id\n,1", "line 2: the uri is empty"),
        ('uri,id\na.mp4,"1\nb.mp4,2\n', "line 2: a quotation mark"),
        ("uri,id\na.mp4,1\na.mp4,2", "line 3: a.mp4 is listed above with other values"),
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
