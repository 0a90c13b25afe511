"""Uploads behind links."""

import hashlib
import itertools
import logging
import threading
import time
import traceback
from email.utils import formatdate

import pytest

from deepsift.transforms import score_file
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.sources.http import read_in_parts
from deepsift.transforms.sources.links import LinkError, public_name, stored_names, without_version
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
        "https://host/a.mp4?X-Amz-Signature=SECRET&x-amz-checksum-mode=ENABLED&x-id=GetObject",
        "https://host/a.mp4?OSSAccessKeyId=K&Expires=1&Signature=SECRET&security-token=SECRET",
        "https://host/a.mp4?q-sign-algorithm=sha1&q-ak=K&q-sign-time=1&q-key-time=1&q-header-list=&q-signature=SECRET",
        "https://host/a.mp4?sv=2024&sig=SECRET&skoid=1&saoid=2&scid=3",
        "https://host/a.mp4?Expires=1&KeyName=K&Signature=SECRET",
    ],
)
def test_a_link_keeps_its_name_when_it_is_signed_again(signed):
    assert public_name(signed) == "https://host/a.mp4"


def test_links_that_differ_only_in_their_query_are_different_uploads():
    names = [public_name(f"https://host/get?{query}") for query in ("id=SECRET", "id=2", "token=SECRET", "token=2")]
    assert public_name("https://host/get?x-id=1") != public_name("https://host/get?x-id=2")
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
        ((500, {}, b""), "500"),
        ((429, {"Retry-After": 3600}, b""), "429"),
        ((202, {}, b""), "202 Accepted, and sent no file"),
        ((204, {}, b""), "204"),
        ((200, {"Content-Type": "text/html", "ETag": "1"}, b"<p>Link expired"), "web page"),
        ((200, {"Content-Type": "application/json"}, b'{"error": "expired"}'), "a message"),
        ((302, {"Location": media.SAMPLE.as_uri()}, b""), "other than http"),
        ((302, {"Location": "/a.mp4?sig=SECRET"}, b""), "in a circle"),
        ((302, {"Location": "http://127.0.0.1:SECRET/"}, b""), "not a valid URL"),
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
        ((200, {}, [bytes(98)]), "cut short"),
        ((200, {}, bytes(98)), "changed or removed"),
        ((200, {"ETag": "2"}, bytes(99)), "changed or removed"),
        ((200, {"Content-Type": "text/html"}, b"a" * 99), "web page"),
    ],
)
def test_a_download_that_goes_wrong_blames_no_upload_and_shows_no_secret(response, words, monkeypatch):
    monkeypatch.setenv("DEEPSIFT_MAX_DOWNLOAD_GB", "0.001")
    with web_server(lambda _: response) as url, pytest.raises(OSError, match=words) as raised:
        upload = Upload(url, "1", 99, link=f"{url}/a.mp4?sig=SECRET")
        upload.open(Limits(stall_seconds=0.5 if "long" in words else 60))
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))


def test_rows_that_were_stored_under_a_links_former_name_can_be_found():
    former = "https://host/a.mp4#query-6e9ec41c835cccf0"  # as release 0.2.0 stored it
    for link in "https://host/a.mp4", "https://host/a.mp4?X-Amz-Signature=1&x-id=GetObject":
        assert stored_names(link) == {"https://host/a.mp4", former}
    assert stored_names(former) == {former}


def test_a_token_may_name_a_file_or_only_sign_it():
    with web_server(lambda request: (200, {"ETag": request.path[-1]}, CLIP)) as url:
        first, signed_again, other = (Upload.at(f"{url}/a.mp4?token={token}") for token in ("xA", "yA", "xB"))
    assert first == signed_again and first.uri != other.uri
    assert without_version(first.uri) == without_version(other.uri) == f"{url}/a.mp4"
    assert public_name(first.uri) == first.uri
    assert first.scan_id("m") == Upload(f"{url}/a.mp4", "A").scan_id("m")  # so that earlier rows still count


@pytest.mark.parametrize("body", [bytes, lambda content: [content]], ids=["with a size", "without"])
def test_a_server_that_gives_no_version_is_judged_by_its_content(body):
    content = b"\0one"
    with web_server(lambda _: (200, {}, body(content))) as url:
        first = Upload.at(f"{url}/a.mp4")
        with first.open() as file:
            assert file.read() == content and Upload.at(f"{url}/a.mp4") == first
        content = b"\0two"
        assert Upload.at(f"{url}/a.mp4").key != first.key
        with pytest.raises(UploadChangedError):
            first.open()


def test_a_download_without_a_length_that_breaks_off_settles_nothing():
    size = len(CLIP) // 5
    with web_server(lambda _: (200, {"ETag": "1"}, [CLIP[:size]])) as url:
        cut, size = Upload.at(f"{url}/a.mp4"), len(CLIP)
        whole = Upload.at(f"{url}/a.mp4")
        with pytest.raises(UploadChangedError):
            cut.open()
        size //= 2
        with pytest.raises(LinkError, match="cut short"):
            whole.open()
    assert cut.key != whole.key


def test_a_file_that_is_known_by_its_time_is_not_mistaken_for_its_successor():
    modified = 1000
    with web_server(lambda _: (200, {"Last-Modified": formatdate(modified, usegmt=True)}, CLIP)) as url:
        upload = Upload.at(f"{url}/a.mp4")
        upload.open().close()
        modified += 1
        with pytest.raises(UploadChangedError):
            upload.open()
    assert upload.version == f"{len(CLIP)}-1000"


@pytest.mark.parametrize(
    ("name", "kind", "content", "status"),
    [("a.mp4", "text/html", CLIP, "ok"), ("a.html", "text/html", b"<p>", "failed"), ("a", "video/mp4", b"a", "failed")],
    ids=["mislabelled", "a page", "text"],
)
def test_an_upload_is_not_taken_for_the_servers_message(name, kind, content, status):
    with web_server(lambda _: (200, {"Content-Type": kind, "ETag": "1"}, content)) as url:
        assert score_file(f"{url}/{name}", detectors=["provenance"]).status == status


def test_a_busy_server_is_asked_again_when_it_says():
    answers, times = [(503, {}, b""), (429, {"Retry-After": 1}, b""), (200, {"ETag": "1"}, CLIP)], []
    with web_server(lambda _: times.append(time.monotonic()) or answers.pop(0)) as url:
        assert Upload.at(f"{url}/a.mp4").version == "1"
    assert times[2] - times[1] >= 1


def test_a_header_is_read_by_ranges():
    content = bytes(range(256)) * 2**14

    def answer(request):
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        return (206, {}, content[first : last + 1]) if request.path == "/ranges" else (200, {}, content)

    with web_server(answer) as url:
        ranged, whole = (read_in_parts(f"{url}/{name}", len(content)) for name in ("ranges", "whole"))
        assert ranged.read(9) == whole.read(9) == content[:9]
        ranged.seek(-9, 2), whole.seek(-9, 2)
        assert ranged.read() == content[-9:]
        with pytest.raises(LinkError, match="no parts"):
            whole.read()
