"""Uploads behind links."""

import hashlib
import itertools
import logging
import threading
import traceback

import pytest

from deepsift.transforms import score_file
from deepsift.transforms.limits import Limits
from deepsift.transforms.sources.http import LinkError
from deepsift.transforms.sources.links import public_name
from deepsift.transforms.sources.listing import Unlisted, list_uploads
from deepsift.transforms.sources.upload import Upload, UploadChangedError
from tests import media
from tests.servers import web_server

CLIP = media.SAMPLE.read_bytes()


@pytest.mark.parametrize(
    "signed",
    [
        "https://host/a.mp4?X-Amz-Date=1&X-Amz-Credential=SECRET&X-Amz-Signature=SECRET",
        "https://host/a.mp4?Expires=1&Signature=SECRET&Key-Pair-Id=K",
        "https://host/a.mp4?sv=2024&sp=r&se=2030&sr=b&sig=SECRET",
        "https://me:SECRET@host/a.mp4?token=SECRET#SECRET",
    ],
)
def test_a_link_keeps_its_name_when_it_is_signed_again(signed):
    assert public_name(signed) == "https://host/a.mp4"


def test_links_that_differ_only_in_their_query_are_different_uploads():
    names = [public_name(f"https://host/get?{query}") for query in ("id=SECRET", "id=2", "token=SECRET", "token=2")]
    assert len(set(names)) == 4 and "SECRET" not in "".join(names)
    assert public_name("https://host/get?Signature=new&id=2") == public_name(names[1]) == names[1]


def test_a_signed_link_is_sent_as_it_is_spelt_and_stored_without_its_signature(caplog):
    def answer(request):
        if request.path == "/a%20b.mp4?Signature=SECRET%2F%3D":
            return 302, {"Location": "/moved?key=SECRET%2F"}, b""
        return (200, {"ETag": '"v1"'}, CLIP) if request.path == "/moved?key=SECRET%2F" else (403, {}, b"")

    with web_server(answer) as url, caplog.at_level(logging.DEBUG):
        link = f"{url}/a b.mp4?Signature=SECRET%2F%3D"
        record, upload = score_file(link, detectors=["provenance"]), Upload.at(link)
    assert (record.uri, record.source_version, record.status) == (f"{url}/a b.mp4", "v1", "ok")
    assert record.content_sha256 == hashlib.sha256(CLIP).hexdigest()
    assert "SECRET" not in f"{record} {upload} {caplog.text}"


@pytest.mark.parametrize(
    ("response", "words"),
    [
        ((403, {}, b""), "may have expired"),
        ((410, {}, b""), "may have expired"),
        ((503, {}, b""), "503"),
        ((302, {"Location": media.SAMPLE.as_uri()}, b""), "other than http"),
        ((302, {"Location": "/a.mp4?sig=SECRET"}, b""), "in a circle"),
        ((302, {"Location": "/sign-in"}, b""), "web page"),
    ],
)
def test_a_link_that_gives_no_file_is_work_that_remains(response, words):
    page = 200, {"Content-Type": "text/html"}, b"<p>"
    with web_server(lambda request: page if request.path == "/sign-in" else response) as url:
        (found,) = list_uploads(f"{url}/a.mp4?sig=SECRET")
    assert isinstance(found, Unlisted) and found.uri == f"{url}/a.mp4"
    assert words in found.reason and "SECRET" not in found.reason


def test_only_a_file_that_the_server_does_not_have_is_a_failed_upload():
    with web_server(lambda _: (404, {}, b"")) as url:
        assert score_file(f"{url}/a.mp4", detectors=["provenance"]).error_code == "not_found"
    assert "Cannot connect" in next(list_uploads(f"{url}/a.mp4")).reason


def silence():
    yield b"a"
    threading.Event().wait(5)


@pytest.mark.parametrize(
    ("response", "words"),
    [
        ((403, {}, b""), "may have expired"),
        ((200, {"Content-Length": 99}, b"cut"), "cut short"),
        ((200, {"Content-Length": 10**12}, b""), "larger than 0.001 GB"),
        ((200, {}, itertools.repeat(bytes(2**16))), "larger than 0.001 GB"),
        ((200, {}, silence()), "took too long"),
        ((200, {}, b"another file"), "changed or removed"),
    ],
)
def test_a_download_that_goes_wrong_blames_no_upload_and_shows_no_secret(response, words, monkeypatch):
    monkeypatch.setenv("DEEPSIFT_MAX_DOWNLOAD_GB", "0.001")
    with web_server(lambda _: response) as url, pytest.raises((LinkError, UploadChangedError), match=words) as raised:
        upload = Upload(url, "1", 99, link=f"{url}/a.mp4?sig=SECRET")
        upload.open(Limits(stall_seconds=0.5 if "long" in words else 60))
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))
