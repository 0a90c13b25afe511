"""`deepsift serve`, as a platform's upload service uses it."""

import collections
import contextlib
import hashlib
import io
import json
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
from PIL import Image, PngImagePlugin
from prometheus_client.parser import text_string_to_metric_families

from deepsift.pipelines.report.original import OriginalLostError, original_of
from deepsift.transforms.common.record import from_table
from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.erasure import forget
from deepsift.transforms.results.reader import read_results
from tests import media, reviewing
from tests.commands import run, running, stored_rows, wait_until
from tests.servers import web_server
from tests.transforms.test_events import SECRET
from tests.transforms.test_provenance import PARAMETERS

TOKEN = "a-token-for-tests"


def photo(shade, *, generated=False):
    file, texts = io.BytesIO(), PngImagePlugin.PngInfo()
    if generated:
        texts.add_text("parameters", PARAMETERS)
    Image.new("RGB", (64, 64), (shade, 0, 0)).save(file, "PNG", pnginfo=texts)
    return file.getvalue()


class Service(requests.Session):
    def __init__(self, process, output, token):
        super().__init__()
        self.process, self.output, self.trust_env = process, output, False
        self.url = json.loads(process.stdout.readline())["message"].removeprefix("Serving on ")
        self.headers["Authorization"] = f"Bearer {token}" if token else None

    def request(self, method, path, **options):
        return super().request(method, self.url + path, timeout=120, **options)

    def scan(self, content, status=200, **query):
        body = {"json": content} if isinstance(content, dict) else {"data": content}
        answer = self.post("/v1/scans", params={"wait": 100, **query}, **body)
        assert answer.status_code == status, answer.text
        return answer.json()

    def rows(self, uri):
        return [row for row in stored_rows(self.output) if row["uri"] == uri]

    def spooled(self):
        return [file for file in Path(self.output).glob("_requests/*") if file.suffix != ".replica"]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


@contextlib.contextmanager
def serving(output, *options, token=""):
    command = "serve", "--output", output, "--port", 0, "--workers", 1, "--detectors", "provenance", *options
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DEEPSIFT_API_TOKEN", token)
            patch.setenv("DEEPSIFT_WEBHOOK_SECRET", SECRET)
            process = stack.enter_context(running(*command, "--log-format", "json"))
        yield stack.enter_context(Service(process, output, token))


class Site:
    """Serves a file under every name. The download of one under /slow/ lasts until it is released."""

    def __init__(self):
        self.asked, self.is_held, self.released = collections.Counter(), threading.Event(), threading.Event()
        self.events = []

    def __call__(self, request):
        path, _, query = request.path.partition("?")
        self.asked[path] += 1
        if path == "/events":
            self.events.append(json.loads(request.body)["uri"])
        if "/moves-later/" in path and self.asked[path] > 1:
            return 302, {"Location": "/private/late.png"}, b""
        if query.startswith("to="):
            return 302, {"Location": query.removeprefix("to=")}, b""
        if "/slow/" in path and self.asked[path] > 1:
            self.is_held.set()
            self.released.wait(120)
        return 403 if "expired" in path else 200, {"ETag": '"1"', "Content-Type": "image/png"}, photo(1)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    root, site = tmp_path_factory.mktemp("serve"), Site()
    (root / "uploads").mkdir()
    with web_server(site) as site.url:
        options = "--allow", root / "uploads", "--allow", f"{site.url}/files", "--keep-flagged", root / "kept"
        options += "--max-upload-mb", 1, "--max-waiting", 8, "--notify", f"{site.url}/events"
        with serving(root / "uploads/results", *options, token=TOKEN) as service:
            service.root, service.site = root, site
            wait_until(lambda: service.get("/readyz").ok, 120)
            yield service


@contextlib.contextmanager
def occupied(service, site, name):
    """The one regular worker is busy within this block."""
    site.is_held.clear()
    site.released.clear()
    slow = service.scan({"uri": f"{site.url}/files/slow/{name}?token=secret"}, 202, wait=0)
    try:
        assert site.is_held.wait(100)
        yield slow
    finally:
        site.released.set()


@pytest.fixture(scope="module")
def long_sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.flac"
    return media.write(path, sound=media.silence(30), audio="flac").read_bytes()


def test_the_answer_is_the_stored_record_and_repeats_make_no_second_row(shared):
    query = {
        "name": "../ü\n\0 a&b.png",
        "attribute": ["user=1", "note=a=b", "user=2", "from=https://a.example/b?sig=Ab1"],
    }
    with ThreadPoolExecutor(6) as threads:
        first, *others = threads.map(lambda _: shared.scan(photo(2), **query), range(6))
    assert others == [first] * 5 and shared.scan(iter([photo(2)[:9], photo(2)[9:]]), **query) == first
    (row,) = shared.rows(first["uri"])
    assert (row["status"], row["content_sha256"]) == ("ok", hashlib.sha256(photo(2)).hexdigest())
    assert row.keys() - {"fingerprint"} == first.keys() and row["uri"].endswith(query["name"])
    assert [pair["value"] for pair in row["attributes"]][1:] == ["a=b", "1", "2"] and "Ab1" not in json.dumps(first)
    compact(str(shared.output))
    assert shared.get(f"/v1/scans/{first['scan_id']}").json() == first == shared.scan(photo(2), **query)
    assert not shared.spooled() and len(shared.rows(first["uri"])) == 1
    assert [shared.scan(body)["error_code"] for body in (b"", b"no picture")] == ["empty", "not_media"]
    assert shared.metric("deepsift_uploads_total", outcome="failed") >= 2
    assert shared.metric("deepsift_upload_errors_total", error_code="empty") == 1
    assert shared.metric("deepsift_stage_seconds_count", stage="commit") >= 1


def test_each_user_has_a_row_and_a_kept_copy_until_they_are_forgotten(shared):
    content = photo(3, generated=True)
    ann, bob = (shared.scan(content, name="a.png", attribute=f"user={user}") for user in ("ann", "bob"))
    clean = shared.scan(photo(3), attribute="user=ann")
    assert (ann["verdict"], bob["attributes"]) == ("flagged", [{"key": "user", "value": "bob"}])
    records = {record.uri: record for record in from_table(read_results(shared.output))}
    with original_of(records[ann["uri"]]).open() as kept:
        assert kept.read() == content
    with pytest.raises(OriginalLostError):
        original_of(records[clean["uri"]])
    review = reviewing.Server(shared.output.parent)
    review.index.refresh()
    assert review.get(f"/items/{ann['content_sha256']}/still").mimetype == "image/jpeg"
    wait_until(lambda: {ann["uri"], bob["uri"]} == set(shared.site.events))
    wait_until(lambda: not shared.metric("deepsift_unsent_events"))
    assert shared.metric("deepsift_reasons_total", reason="declares_ai") == 2

    assert forget(str(shared.output), attributes=[("user", "ann")]) == {"row": 2, "kept upload": 1}
    assert shared.get(f"/v1/scans/{ann['scan_id']}").status_code == 404
    assert shared.get(f"/v1/scans/{bob['scan_id']}").json() == bob
    run("forget", shared.output, "--uri", bob["uri"])
    assert not list((shared.root / "kept").iterdir())
    again = shared.scan(content, name="a.png", attribute="user=ann")
    assert again["scanned_at"] > ann["scanned_at"] and len(shared.rows(ann["uri"])) == 1


def test_only_allowed_uris_are_fetched(shared):
    uploads, site = shared.root / "uploads", shared.site
    (uploads / "a.png").write_bytes(photo(4))
    (shared.root / "uploads-other.png").write_bytes(photo(5))
    (uploads / "link.png").symlink_to(shared.root / "uploads-other.png")
    for uri in uploads / "a.png", f"{site.url}/files/a.png?to=/files/b.png":
        assert shared.scan({"uri": str(uri), "attributes": {"user": 7}})["status"] == "ok"
    assert shared.scan({"uri": f"{uploads}/gone.png"})["error_code"] == "not_found"
    assert "403" in shared.scan({"uri": f"{site.url}/files/expired.png"}, 502)["detail"]
    refused = [f"{uploads}{rest}" for rest in ("/../uploads-other.png", "-other.png", "/link.png", "/results/_kept")]
    refused += [f"{site.url}/files{rest}" for rest in ("/../private/a", "/%2e%2e/private/a", "/a.png?to=/private/a")]
    for uri in refused:
        shared.scan({"uri": uri}, 403)
    assert not [path for path in site.asked if "private" in path]

    shared.scan({"uri": f"{uploads}/a.png", "attributes": {"user": "later"}})
    assert len(shared.rows(f"{uploads}/a.png")) == 1
    assert forget(str(shared.output), attributes=[("user", "later")])["row"] == 1
    shared.scan({"uri": f"{uploads}/a.png"}, 410)

    moved = shared.scan({"uri": f"{site.url}/files/moves-later/a.png", "attributes": {"user": "mover"}}, 202, wait=0)
    assert "--allow" in wait_until(lambda: shared.get(f"/v1/scans/{moved['id']}").json()["problem"])
    assert not site.asked["/private/late.png"]
    assert forget(str(shared.output), attributes=[("user", "mover")]) == {"pending request": 1}


def test_bad_requests_are_refused_and_leave_nothing(shared):
    rows = len(stored_rows(shared.output))
    for token in None, "Bearer wrong", "Bearer é", TOKEN:
        headers = {"Authorization": token}
        assert shared.post("/v1/scans", data=photo(6), headers=headers).status_code == 401
        paths = "/metrics", "/openapi.json", f"/v1/scans/{'0' * 32}", "/healthz", "/readyz"
        assert [shared.get(path, headers=headers).status_code for path in paths] == [401, 401, 401, 200, 200]
    assert [shared.get(f"/v1/scans/{unknown}").status_code for unknown in ("0" * 32, "x", "%00")] == [404] * 3
    shared.scan(bytes(1_000_001), 413)
    shared.scan((bytes(2**16) for _ in range(64)), 413)
    for query in {"wait": -1}, {"wait": "nan"}, {"attribute": "user"}, {"attribute": "=1"}, {"name": "a" * 2000}:
        shared.scan(photo(6), 422, **query)
    for body in {"url": "a"}, {"uri": 1}, {"uri": "\ud800"}, {"uri": "a", "attributes": {"a": []}}:
        shared.scan(body, 422)
    assert shared.post("/v1/scans", files={"file": photo(6)}).status_code == 415
    with socket.create_connection(("127.0.0.1", urlsplit(shared.url).port)) as client:
        head = f"POST /v1/scans HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 9999\r\n\r\n"
        client.sendall(head.encode() + photo(6))
        wait_until(shared.spooled)
    wait_until(lambda: not shared.spooled())
    assert len(stored_rows(shared.output)) == rows
    description = shared.get("/openapi.json").json()
    assert {"scan_id", "verdict"} <= description["components"]["schemas"]["Record"]["properties"].keys()
    assert {"200", "202", "429"} <= description["paths"]["/v1/scans"]["post"]["responses"].keys()


def test_while_the_workers_are_busy(shared, long_sound):
    def send_long(user, status=202):
        return shared.scan(long_sound, status, wait=0, attribute=f"user={user}")

    with occupied(shared, shared.site, "busy.png"):
        assert shared.scan(photo(7))["status"] == "ok"  # though it is no smaller than what is being scanned
        erased, sent_anew = send_long("erased"), send_long("anew")
        assert forget(str(shared.output), attributes=[("user", "erased"), ("user", "anew")]) == {"pending request": 2}
        assert [file.suffix for file in shared.spooled()] == [".json"]
        assert shared.get(f"/v1/scans/{erased['id']}").status_code == 404
        waiting = [send_long("anew")]
        assert waiting == [sent_anew]
        while (answer := shared.post("/v1/scans", params={"wait": 0, "name": len(waiting)}, data=long_sound)).ok:
            assert shared.get(answer.headers["Location"]).status_code == answer.status_code == 202
            waiting.append(answer.json())
        assert answer.status_code == 429 and int(answer.headers["Retry-After"]) > 0
        assert shared.metric("deepsift_waiting_uploads") >= 7 and shared.metric("deepsift_oldest_waiting_seconds") > 0
    assert {shared.get(f"/v1/scans/{due['id']}?wait=100").json()["status"] for due in waiting} == {"ok"}
    assert shared.get(f"/v1/scans/{erased['id']}").status_code == 404 and not shared.spooled()


def test_replicas_share_requests_and_finish_those_of_a_killed_one(shared, long_sound):
    site = shared.site
    with serving(shared.output, "--allow", site.url) as other:
        for headers in {"Origin": "https://example.com"}, {"Sec-Fetch-Site": "cross-site"}, {"Host": "example.com"}:
            assert other.post("/v1/scans", data=photo(8), headers=headers).status_code == 403
        with ThreadPoolExecutor(2) as threads:
            first, second = threads.map(lambda service: service.scan(photo(8)), [shared, other])
        assert first == second and len(shared.rows(first["uri"])) == 1
        with occupied(other, site, "killed.png") as slow:
            queued = other.scan(long_sound, 202, wait=0, name="queued")
            assert shared.get(f"/v1/scans/{queued['id']}").status_code == 202
            os.killpg(other.process.pid, signal.SIGKILL)
    for due in slow, queued:
        record = shared.get(f"/v1/scans/{due['id']}?wait=100").json()
        assert record["status"] == "ok" and len(shared.rows(record["uri"])) == 1
    wait_until(lambda: not shared.spooled())
    assert not [file for file in shared.output.rglob("*") if file.is_file() and b"secret" in file.read_bytes()]


def test_sigterm_finishes_what_has_begun_and_a_restart_the_rest(s3_bucket, long_sound):
    site = Site()
    with web_server(site) as site.url, serving(f"{s3_bucket}/results", "--allow", site.url) as service:
        with ThreadPoolExecutor(1) as threads, occupied(service, site, "a.png") as slow:
            queued = threads.submit(service.scan, long_sound, 202)
            wait_until(lambda: service.metric("deepsift_waiting_uploads") == 2)
            wait_until(lambda: service.get("/readyz").ok)
            service.process.terminate()
            wait_until(lambda: service.get("/readyz").status_code == 503)
            service.scan(photo(9), 503)
        assert service.process.wait(60) == 0
        (line,) = map(json.loads, service.process.stdout)
        assert (line["message"], line["outcome"]) == ("stored", "inconclusive") and "secret" not in line["uri"]
    with serving(service.output) as service:
        for due in slow, queued.result():
            assert service.get(f"/v1/scans/{due['id']}?wait=100").json()["status"] == "ok"
    assert len(read_results(service.output)) == 2


def test_another_address_needs_a_token(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPSIFT_API_TOKEN", " ")
    assert "DEEPSIFT_API_TOKEN" in run("serve", "--output", tmp_path, "--host", "0.0.0.0", status=2).stderr
