"""Uploads, results and bundles in S3 and Cloud Storage."""

import gzip
import json

import pytest

from deepsift.transforms import read_results, score_file
from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.erasure import forget
from deepsift.transforms.results.query import run_query
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.listing import list_uploads, resolve_input
from deepsift.transforms.sources.upload import Upload, UploadChangedError
from tests import media
from tests.records import record
from tests.servers import web_server

NAMES = ["/rooted.mp4", "in/[a] é+1.mp4", "in/deep/b.mp4", "in/deep/c.wav", "in/double//slash.mp4", "inner.mp4"]
ODD_NAMES = ["a.mp4", "a.mp4?versionId=1", "a.mp4#1", "folder/"]


@pytest.fixture(params=["s3", "gs"])
def remote(request):
    return (
        request.getfixturevalue("s3_bucket") if request.param == "s3" else f"gs://{request.getfixturevalue('bucket')}"
    )


def test_every_name_is_listed_and_opened(remote):
    for name in NAMES:
        storage.write_atomically(f"{remote}/{name}", name.encode())

    def listed(pattern):
        return sorted(found.uri.removeprefix(f"{remote}/") for found in list_uploads(resolve_input(remote + pattern)))

    assert listed("") == NAMES
    assert listed("/in/") == NAMES[1:5]
    assert listed("/in/**/*.mp4") == [NAMES[1], NAMES[2], NAMES[4]]
    assert listed("/in/de*") == NAMES[2:4]
    assert listed(f"/{NAMES[1]}") == [NAMES[1]]
    for upload in list_uploads(remote):
        with upload.open() as file:
            assert upload.uri == f"{remote}/{file.read().decode()}"
        assert Upload.at(upload.uri).key == upload.key


def test_results_are_written_compacted_and_read(remote):
    for name in "ab":
        write_records(f"{remote}/results", [record(name)])
    assert compact(f"{remote}/results").files_merged == 2
    assert sorted(read_results(f"{remote}/results")["scan_id"].to_pylist()) == ["a", "b"]
    assert list(list_uploads(remote, f"{remote}/results")) == []


def test_results_are_queried_and_erased(remote):
    write_records(f"{remote}/results", [record("a"), record("b")])
    assert forget(f"{remote}/results", ["/uploads/a"]) == {"row": 1}
    with run_query(f"{remote}/results", "SELECT uri FROM uploads") as answer:
        assert answer.read_all().to_pylist() == [{"uri": "/uploads/b"}]


def test_an_object_in_s3_has_its_metadata_and_is_not_mistaken_for_its_successor(s3_bucket):
    uri = f"{s3_bucket}/a.mp4"
    storage.filesystem(uri).pipe_file(uri, media.SAMPLE.read_bytes(), Metadata={"user_id": "7"})
    opened = Upload.at(uri).open()
    listed, row = Upload.at(uri), score_file(uri, detectors=["provenance"])
    assert (row.status, row.attributes[0].key, row.attributes[0].value) == ("ok", "user_id", "7")
    storage.write_atomically(uri, b"another")
    with pytest.raises(UploadChangedError):
        listed.open()
    with pytest.raises(UploadChangedError):
        opened.read()


def put(uri, content, **options):
    bucket, key = storage.bucket_and_key(uri)
    if uri.startswith(storage.S3):
        storage.filesystem(uri).call_s3("put_object", Bucket=bucket, Key=key, Body=content, **options)
    else:
        storage.write_atomically(uri, content)


def test_no_name_has_a_meaning(remote):
    for name in ODD_NAMES:
        put(f"{remote}/{name}", name.encode())
    uploads = list(list_uploads(remote))
    assert len(uploads) == len(ODD_NAMES)
    for upload in uploads:
        assert [upload.key] == [Upload.at(upload.uri).key] == [u.key for u in list_uploads(resolve_input(upload.uri))]
        with upload.open() as file:
            assert upload.uri == f"{remote}/{file.read().decode()}"


def test_an_empty_prefix_is_a_folder_if_its_bucket_exists(remote):
    assert storage.is_folder(f"{remote}/nothing/yet") and not storage.is_folder(f"{remote}-not/nothing")


def test_an_archived_object_is_read_once_it_is_restored(s3_bucket):
    put(uri := f"{s3_bucket}/a.mp4", b"video", StorageClass="GLACIER")
    with pytest.raises(UploadError, match="archived") as raised:
        Upload.at(uri).open()
    assert raised.value.code == "archived"
    bucket, key = storage.bucket_and_key(uri)
    storage.filesystem(uri).call_s3("restore_object", Bucket=bucket, Key=key, RestoreRequest={"Days": 1})
    assert Upload.at(uri).open().read() == b"video"


def test_an_archived_object_gets_a_row_that_settles_nothing_and_hides_no_verdict(s3_bucket, tmp_path):
    put(uri := f"{s3_bucket}/a.mp4", b"video", StorageClass="DEEP_ARCHIVE")
    row = score_file(uri, detectors=["provenance"])
    assert (row.status, row.error_code, row.source_version) == ("failed", "archived", "missing")
    write_records(str(tmp_path), [record(uri=uri, source_version=Upload.at(uri).version, verdict="flagged"), row])
    assert read_results(tmp_path)["verdict"].to_pylist() == ["flagged"]


def test_gzip_in_s3(s3_bucket, monkeypatch):
    def read(stored):
        put(f"{s3_bucket}/a.mp4", stored, ContentEncoding="gzip")
        with Upload.at(f"{s3_bucket}/a.mp4").open() as file:
            return file.read()

    assert read(gzip.compress(b"video")) == read(b"video") == b"video"
    with pytest.raises(UploadError, match="gzip"):
        read(gzip.compress(b"video")[:-9])
    monkeypatch.setenv("DEEPSIFT_MAX_DOWNLOAD_GB", "0.001")
    with pytest.raises(OSError, match="larger than"):
        read(gzip.compress(bytes(2**21)))


def test_a_signed_link_in_an_objects_metadata_is_not_stored(s3_bucket):
    put(uri := f"{s3_bucket}/a.mp4", b"", Metadata={"thumbnail": "https://host/a.jpg?Signature=SECRET", "user": "1"})
    upload = Upload.at(uri).with_attributes({"user": "7"})
    assert upload.all_attribute_pairs() == [("thumbnail", "https://host/a.jpg"), ("user", "7")]


def test_pages_and_gzip_in_cloud_storage(monkeypatch):
    """The emulator has neither."""
    from gcsfs.core import GCSFileSystem

    content = media.SAMPLE.read_bytes()
    packed = gzip.compress(content)
    item = {
        "size": len(packed),
        "generation": "1",
        "timeCreated": "2026-01-01T00:00:00.000Z",
        "contentEncoding": "gzip",
    }

    def answer(request):
        if "alt=media" in request.path:
            return 200, {"Content-Encoding": "gzip"}, packed
        if "/o/" in request.path:
            return 200, {}, json.dumps(item | {"name": "first"}).encode()
        if "pageToken=more" in request.path:
            return 200, {}, json.dumps({"items": [item | {"name": "second"}]}).encode()
        return 200, {}, json.dumps({"items": [item | {"name": "first"}], "nextPageToken": "more"}).encode()

    with web_server(answer) as url:
        filesystem = GCSFileSystem(token="anon", endpoint_url=url, use_listings_cache=False)
        monkeypatch.setattr(storage, "filesystem", lambda _: filesystem)
        first, second = list_uploads("gs://uploads")
        with first.open() as file:
            assert (file.read(), second.uri) == (content, "gs://uploads/second")
