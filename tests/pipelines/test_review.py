"""The review page: its server through requests, and the page itself in a real browser."""

import contextlib
import csv
import hashlib
import io
import re
import shutil
import signal
import threading
import urllib.request
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import av
import numpy as np
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect
from werkzeug.serving import make_server

from deepsift.pipelines.review.app import create_app
from deepsift.pipelines.review.index import Index
from deepsift.training.labels import read_labels
from deepsift.training.originals import with_originals
from deepsift.transforms.results import decisions, files
from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.decisions import decision_files, read_decisions
from deepsift.transforms.results.layout import result_files
from deepsift.transforms.results.query import run_query
from deepsift.transforms.results.record import Attribute, Box, FaceTrack, Fact
from deepsift.transforms.results.rescoring import rescore
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload
from tests import media
from tests.browser import browser  # noqa: F401
from tests.commands import run, running, wait_until
from tests.records import NOON, bundle_with, record, spans
from tests.records import judged as row

MARKUP = '"><img src=x onerror=alert(1)>{{ 7*7 }}'
BUNDLE = bundle_with(2.5)

expect.set_options(timeout=60_000)


def row_of(path, logit, **columns):
    return row(path.name, logit, uri=str(path), source_version=Upload.at(str(path)).version, **columns)


class Server:
    def __init__(self, folder, rows=()):
        self.output = f"{folder}/results"
        self.index = Index(self.output)
        self.add(*rows)
        self.app = create_app(self.output, self.index, BUNDLE)
        self.client = self.app.test_client()
        self.get = self.client.get

    def add(self, *rows):
        write_records(self.output, list(rows))
        self.index.refresh()

    def keys(self, **query):
        return re.findall(r'data-key="(.*?)"', self.get("/items", query_string=query).json["list"])

    def decide(self, key, decision, *, headers=None, **more):
        entry = {"decision": decision, "note": "", "untouched": [], "in_sample": False}
        seen = {} if "seen" in more else {"seen": self.get(f"/items/{key}").json["seen"]}
        return self.client.post(f"/items/{key}/decision", json=entry | seen | more, headers=headers)

    def decisions(self):
        return [(entry["uri"], entry["decision"]) for entry in read_decisions(self.output).to_pylist()]


def test_the_queue_is_ordered_filtered_and_holds_re_uploads_once(tmp_path):
    earlier, owner = NOON - timedelta(days=3), [Attribute("owner", "a=b")]
    server = Server(
        tmp_path,
        [
            row("low", 0, media_type="audio", uploaded_at=earlier),
            row("high", 9, media_type="video"),
            row("again", 9, media_type="video", content_sha256="high", attributes=owner),
            row("middle", 3, media_type="video"),
            row("replaced", 20, uri="/uploads/middle", source_version="0", hours=-1),
            record("broken", status="failed"),
        ],
    )
    assert server.keys() == ["high", "middle", "low", "broken"] and "2 copies" in server.get("/items").json["list"]
    assert server.keys(reason="only") == server.keys(media_type="video") == ["high", "middle"]
    assert server.keys(attribute="owner=a=b") == server.keys(attribute="owner") == server.keys(name="AGAIN") == ["high"]
    assert server.keys(attribute="owner=c") == [] and server.keys(outcome="failed") == ["broken"]
    assert server.keys(until="2026-02-26") == ["low"] and "low" not in server.keys(since="2026-02-27")
    assert "tomorrow is not a date" in server.get("/items?since=tomorrow").text
    server.decide("high", "forged")
    assert (server.keys()[0], server.keys(state="forged"), len(server.keys(state="any"))) == ("middle", ["high"], 4)
    assert sorted(server.decisions()) == [("/uploads/again", "forged"), ("/uploads/high", "forged")]


def test_decisions_outlive_a_compaction_a_rescore_a_fuller_scan_and_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_ROW_GROUP", 2)
    server = Server(tmp_path, [row("a", 9), row("quick", 5, content_sha256=None, scope="max_seconds=3")])
    server.add(*(row(name, 0) for name in "bcde"))
    server.decide("a", "forged", note="seen before")
    server.decide("quick", "genuine")
    compact(server.output)
    assert all(f"/uploads/{key}<" in server.get(f"/items/{key}").json["html"] for key in "edcb")
    rescore(server.output, replace(BUNDLE, policy={name: r | {"threshold": 7} for name, r in BUNDLE.policy.items()}))
    restarted = Server(tmp_path, [row("full", 5, uri="/uploads/quick"), row("later", 9, content_sha256="a")])
    assert (restarted.keys(state="forged"), restarted.keys(state="genuine")) == (["a"], ["full"])
    assert restarted.get("/items/a").json["entry"]["note"] == "seen before" and sorted(restarted.keys()) == [*"bcde"]

    restarted.decide("b", "unsure")
    restarted.decide("b", None)
    with run_query(restarted.output, "SELECT uri[10:], decision FROM uploads JOIN decisions USING (uri)") as joined:
        assert dict(zip(*joined.read_all().to_pydict().values(), strict=True)) == {
            "a": "forged",
            "later": "forged",
            "quick": "genuine",
        }


def test_two_servers_do_not_overwrite_each_other_and_the_log_stays_small(tmp_path, monkeypatch):
    first, second = Server(tmp_path, [row("a", 9)]), Server(tmp_path)
    assert first.decide("a", "forged", seen="").status_code == 200
    assert second.decide("a", "genuine", seen="").status_code == 409
    monkeypatch.setattr(decisions, "_MOST_FILES", 3)
    for number in range(8):
        assert (first, second)[number % 2].decide("a", "unsure").status_code == 200
    assert len(first.decisions()) == 9 and len(decision_files(first.output)) <= 3


def test_the_random_sample_ignores_scores_and_alone_measures_false_alarms(tmp_path):
    server = Server(tmp_path, [row(name, logit) for name, logit in zip("abcdef", [0, 3, 0, 0, 4, 9], strict=True)])
    for key, decision in (("f", "forged"), ("e", "genuine"), ("b", "genuine")):
        server.decide(key, decision)
    assert server.keys(view="sample", outcome="flagged") == [*"abcdef"]
    for key, decision in zip("abcd", ["genuine", "genuine", "forged", "unsure"], strict=True):
        server.decide(key, decision, in_sample=True)
    assert server.keys(view="sample") == ["e", "f"]
    text = " ".join(re.sub("<.*?>", " ", server.get("/figures").text).split())
    for words in ("Precision 33.3% (1 of 3)", "False alarms 50.0% (1 of 2)", "Recall 0.0% (0 of 1)"):
        assert words in text
    assert "0.9 2 0 50.0% (1 of 2) 1 0.0% (0 of 2)" in text


def test_exported_labels_are_read_as_they_are_and_hold_no_formula(tmp_path):
    both = spans("speech", [9]) + spans("face", [0])
    server = Server(tmp_path, [row("a", 9, uri='/é, "a"', spans=both), row("b", 2), row("c", 1), row("d", 0)])
    server.decide("a", "forged", note=' =1+1;@x\n"two"', untouched=["face"])
    server.decide("b", "genuine", in_sample=True)
    server.decide("c", "unsure")
    server.decide("d", "forged")
    server.decide("d", None)
    run("review", server.output, "--export", labels := tmp_path / "labels.csv")
    assert labels.read_bytes() == server.get("/labels.csv").data
    assert [(e.uri, e.is_fake, e.untouched, e.sampling, e.content_sha256) for e in read_labels([labels])] == [
        ('/é, "a"', True, ("face",), "queue", "a"),
        ("/uploads/b", False, (), "random", "b"),
    ]
    assert next(csv.DictReader(io.StringIO(labels.read_text("utf-8-sig"))))["note"] == "' =1+1;'@x\n\"two\""


def test_it_refuses_other_sites_other_files_and_bad_decisions(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("secret")
    server = Server(tmp_path, [row("a", 9), row_of(secret, 0, status="failed", error_message="not media")])
    for headers in ({"Host": "example.test"}, {"Origin": "http://localhost:1"}, {"Sec-Fetch-Site": "same-site"}):
        assert server.get("/items", headers=headers).status_code in (400, 403)
        assert server.decide("a", "forged", headers=headers).status_code in (400, 403)
    for path in ("secret.txt/original", f"{secret}/original", "unknown/still", "../static/../app.py"):
        assert server.get(f"/items/{path}", follow_redirects=True).status_code == 404
    assert server.decide("a", "maybe").status_code == server.decide("a", "forged", note="x" * 2001).status_code == 400
    assert server.decisions() == []


def test_a_damaged_result_file_is_named_and_the_rest_are_shown(tmp_path):
    write_records(str(tmp_path / "results"), [row("a", 9)])
    with open(damaged := result_files(str(tmp_path / "results"))[0], "wb") as file:
        file.write(b"nothing")
    server = Server(tmp_path, [row("b", 9)])
    assert server.keys() == ["b"] and damaged in server.get("/items").json["summary"]


@pytest.fixture(scope="module")
def uploads(tmp_path_factory):
    """Rows of a clip that no browser plays, whose brightness is its time, of a plain one, a still and a sound."""
    folder, sound = tmp_path_factory.mktemp("uploads"), np.concatenate([media.silence(16), media.tone(4)])
    frames = [np.full((48, 64, 3), 2 * number, np.uint8) for number in range(100)]
    old = media.write(folder / "old.avi", frames, sound, video="mpeg4", audio="mp2", fps=5)
    plain = media.write(folder / "plain.mp4", frames, sound, fps=5)
    Image.fromarray(media.portrait()).save(still := folder / "still.tiff")
    video = {"media_type": "video", "duration_seconds": 20, "width": 64, "height": 48, "content_sha256": None}
    video |= {"spans": spans("face", [0, 0, 0, 9, 30], 0), "faces": [FaceTrack(10, 20, Box(16, 12, 32, 24))]}
    return [
        row_of(old, 0, video_codec="mpeg4", audio_codec="mp2", **video),
        row_of(plain, 0, video_codec="h264", audio_codec="aac", **video),
        row_of(still, 0, media_type="image", width=256, height=256, spans=[]),
        row_of(
            media.write(folder / "voice.wmv", None, sound, audio="wmav2"), 0, audio_codec="wmav2", duration_seconds=20
        ),
    ]


def test_a_converted_part_keeps_the_scans_times(uploads, tmp_path):
    server = Server(tmp_path, uploads)
    with av.open(io.BytesIO(server.get("/items/old.avi/parts/0/1").data)) as part:
        frames = list(part.decode(video=0, audio=0))
    levels = {frame.time: frame.to_ndarray(format="rgb24").mean() for frame in frames if hasattr(frame, "width")}
    assert list(levels.values()) == pytest.approx([10 * (15 + seconds) for seconds in levels], abs=4)
    loud = [frame.time for frame in frames if hasattr(frame, "samples") and frame.to_ndarray().std() > 0.1]
    assert (len(levels), loud[0], loud[-1]) == pytest.approx((25, 1, 5), abs=0.1)
    assert server.get("/items/old.avi/parts/0/2").status_code == 404
    ranged = server.get("/items/plain.mp4/original", headers={"Range": "bytes=4-7"})
    assert (ranged.status_code, ranged.data) == (206, b"ftyp")


def test_a_lost_original_is_named_and_another_copy_stands_in(uploads, tmp_path):
    changed, copy = (tmp_path / name for name in ("changed.mp4", "copy.mp4"))
    rows = [row_of(shutil.copy(uploads[1].uri, path), 9, duration_seconds=20) for path in (changed, copy)]
    changed.write_text("something else")
    server = Server(tmp_path, [rows[0], row("gone", 9)])
    assert "has changed since the scan" in server.get("/items/changed.mp4").json["html"]
    assert "is gone" in server.get("/items/gone").json["html"]
    assert server.get("/items/changed.mp4/original").status_code == 410
    server.add(replace(rows[1], content_sha256="changed.mp4"))
    assert server.get("/items/changed.mp4/original").data == copy.read_bytes()


def test_results_and_uploads_in_a_bucket_are_reviewed_and_learnt_from(uploads, bucket, tmp_path):
    content = Path(uploads[1].uri).read_bytes()
    storage.write_atomically(uri := f"gs://{bucket}/plain.mp4", content)
    digest = hashlib.sha256(content).hexdigest()
    stored = replace(uploads[1], uri=uri, source_version=Upload.at(uri).version, content_sha256=digest)
    server = Server(f"gs://{bucket}", [stored])
    assert server.get(f"/items/{digest}/original", headers={"Range": "bytes=100-"}).data == content[100:]
    assert server.get(f"/items/{digest}/parts/0/0").mimetype == "video/mp4"
    server.decide(digest, "forged")
    (tmp_path / "labels.csv").write_bytes(server.get("/labels.csv").data)
    (example,), _ = with_originals(read_labels([tmp_path / "labels.csv"]), tmp_path / "downloads")
    assert example.is_fake and example.path.read_bytes() == content


@contextlib.contextmanager
def window(browser, server):  # noqa: F811
    listening, trouble = make_server("127.0.0.1", 0, server.app, threaded=True), []
    threading.Thread(target=listening.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://127.0.0.1:{listening.port}/"
    with browser.new_page() as page:
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: "409" in message.text or trouble.append(message.text))
        page.on("request", lambda request: address in request.url or trouble.append(request.url))
        page.goto(address)
        yield page
    listening.shutdown()
    assert trouble == []


def press(page, key, then_open):
    page.keyboard.press(key)
    expect(page.locator("#item[aria-busy=false] h2 bdi")).to_have_text(re.compile(f"{re.escape(then_open)}$"))


def test_deciding_by_keyboard_with_undo_and_beside_another_window(browser, tmp_path):  # noqa: F811
    marked = {"uri": f"/{MARKUP}", "attributes": [Attribute(MARKUP, MARKUP)], "facts": [Fact("generator", MARKUP)]}
    server = Server(tmp_path, [row("a", 9, **marked), row("b", 8), row("c", 7)])
    with window(browser, server) as page:
        press(page, "Escape", MARKUP)
        assert page.text_content("#item").count(MARKUP) == 4 and MARKUP in page.text_content("#list")
        page.keyboard.type(f"nfug</textarea>{MARKUP}")
        press(page, "Escape", MARKUP)
        press(page, "f", "/b")
        press(page, "g", "/c")
        expect(page.locator("#summary")).to_contain_text("Precision so far: 50% (1 of 2)")
        press(page, "z", "/b")
        assert server.decisions() == [(f"/{MARKUP}", "forged"), ("/uploads/b", "genuine"), ("/uploads/b", None)]

        server.decide("b", "unsure")
        page.keyboard.press("f")
        expect(page.locator("#message")).to_contain_text("Another window")
        expect(page.locator("#item [aria-pressed=true]")).to_contain_text("Unsure")

        server.add(row("new", 20))
        expect(page.locator("#list button").first).to_contain_text("new")
        page.select_option("[name=state]", "forged")
        expect(page.locator("#note")).to_have_value(f"fug</textarea>{MARKUP}")
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360 and page.locator("img").count() == 0

        page.get_by_role("button", name="Random sample").click()
        expect(page.locator("#list button")).to_have_count(4)
        page.locator("#item[aria-busy=false] [data-decision=genuine]").click()
        expect(page.locator("#summary")).to_contain_text("1 are done")


def test_uploads_play_from_their_worst_moment(browser, uploads, tmp_path):  # noqa: F811
    def show(name):
        page.locator("#list button", has_text=name).click()
        expect(page.locator("#item[aria-busy=false] h2")).to_contain_text(name)

    with window(browser, Server(tmp_path, uploads)) as page:
        clock = page.locator("#clock")
        for name, source in (("old.avi", "blob:"), ("plain.mp4", "/original")):
            show(name)
            expect(page.locator(".face.suspect")).to_be_hidden()
            page.get_by_role("button", name="Worst moment").click()
            expect(clock).to_have_text(re.compile(r"^(16\.[1-9]|1[7-9]\.\d) of 20"))
            assert source in page.get_attribute("video", "src") and page.locator(".seek .flagged").count() == 1
            face, video = (page.locator(part).bounding_box() for part in (".face.suspect", "video"))
            assert (face["x"] - video["x"], face["width"] / 2) == pytest.approx([video["width"] / 4] * 2, abs=1)
        show("voice.wmv")
        page.fill("[name=position]", "14.8")
        page.get_by_role("button", name="Play").click()
        expect(clock).to_have_text(re.compile(r"^(15\.[2-9]|1[6-9]\.\d) of 20"))  # into the next part
        expect(page.locator("#evidence img")).to_be_visible()
        show("still.tiff")
        expect(page.get_by_alt_text("The upload")).to_have_js_property("naturalWidth", 256)


def test_the_command_listens_on_loopback_follows_a_stream_and_stops(tmp_path):
    assert "holds no results" in run("review", tmp_path / "missing", status=2).stderr
    with running("review", tmp_path, "--port", 0) as process:
        address, port = re.search(r"(http://127.0.0.1:(\d+)/)", process.stdout.readline()).groups()
        sockets = psutil.Process(process.pid).net_connections()
        assert {connection.laddr for connection in sockets} == {("127.0.0.1", int(port))}
        write_records(str(tmp_path), [row("arrived", 9)])
        wait_until(lambda: b"arrived" in urllib.request.urlopen(f"{address}items").read())
        assert "pass another --port" in run("review", tmp_path, "--port", port, status=2).stderr
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
