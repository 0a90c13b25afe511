"""The review page: its server, through requests."""

import hashlib
import io
import os
import re
import shutil
import signal
import urllib.request
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import av
import psutil
import pytest

from deepsift.training.labels import read_labels
from deepsift.training.metrics import measure, slices
from deepsift.training.originals import with_originals
from deepsift.transforms.common.record import Attribute, Fact
from deepsift.transforms.results import decisions, files
from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.decisions import decision_files
from deepsift.transforms.results.layout import result_files
from deepsift.transforms.results.query import run_query
from deepsift.transforms.results.rescoring import rescore
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload
from tests.commands import run, running, wait_until
from tests.records import NOON, record, spans
from tests.records import judged as row
from tests.reviewing import BUNDLE, Server, row_of, uploads  # noqa: F401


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
    assert server.keys(attribute="OWN=A=B") == server.keys(attribute="A=B") == server.keys(attribute="B") == ["high"]
    for query, name in ({}, "high"), ({"attribute": "owner"}, "again"):
        title, *_, copies = server.get("/items/high", query_string=query).json["html"].split("</h2>")
        assert f"/uploads/{name}<" in title and all(part in copies for part in ("/high<", "/again<", "a=b"))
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
    assert restarted.get("/items/a").json["notes"] == ["seen before"] and sorted(restarted.keys()) == [*"bcde"]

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
    for key, decision in zip("abcd", ["genuine", "genuine", "forged", "unsure"], strict=True):
        assert server.next(view="sample", outcome="flagged") == key and server.keys(view="sample") == []
        assert "lagged" not in server.get(f"/items/{key}?view=sample").json["html"]
        server.decide(key, decision, in_sample=True)
        assert "lagged" in server.get(f"/items/{key}?view=sample").json["html"]
    text = server.figures()
    for words in ("1 of 3 flags were right", "1 of 2 genuine uploads were flagged", "0 of 1 forgeries were caught"):
        assert words in text
    assert "0.9 2 0 1 of 2 1 0 of 2" in text


def test_a_sample_counts_only_as_far_as_none_was_passed_by(tmp_path):
    server = Server(tmp_path, [row(name, logit) for name, logit in zip("bcde", [0, 0, 9, 9], strict=True)])
    for key in "bde":
        server.decide(key, "forged", in_sample=True)
    assert "0 of 1 forgeries were caught" in server.figures() and "still undecided: 2" in server.figures()
    assert [line["sampling"] for line in server.lines("labels")] == ["queue", "queue", "random"]
    server.decide("c", "forged", in_sample=True)
    server.add(row("a", 0, scanned_at=datetime.now(UTC)))  # it was not there to be drawn
    assert "2 of 4 forgeries were caught" in server.figures() and server.next(view="sample") == "a"


def test_the_intervals_are_those_of_evaluate(tmp_path):
    rows = [row(f"{number:02}", 9 * (number % 3 == 0)) for number in range(14)]
    server = Server(tmp_path, rows)
    for number in range(14):
        server.decide(f"{number:02}", "forged" if number % 2 else "genuine", in_sample=True)
    (tmp_path / "labels.csv").write_bytes(server.get("/labels.csv").data)
    scanned = [(example, rows[int(example.content_sha256)]) for example in read_labels([tmp_path / "labels.csv"])]
    figures = measure(next(part for part in slices(scanned) if part.value == "random").judged)
    intervals = [figures[f"{name}_interval"] for name in ("false_alarm_rate", "recall")]
    assert re.findall(r"between (\S+ and \S+%)", server.figures()) == [f"{a:.1%} and {b:.1%}" for a, b in intervals]


def test_exported_labels_are_read_as_they_are_and_hold_no_formula(tmp_path):
    both = spans("speech", [9]) + spans("face", [0])
    server = Server(tmp_path, [row("z", 9, uri='/é, "a"', spans=both), row("b", 2), row("c", 1), row("d", 0)])
    server.decide("z", "forged", note=' =1+1;@x\n"two"', untouched=["face"])
    server.decide("b", "genuine", in_sample=True)
    server.decide("c", "unsure", note="ask the lead")
    server.decide("d", "forged")
    server.decide("d", None)
    run("review", server.output, "--export", labels := tmp_path / "labels.csv")
    assert labels.read_bytes() == server.get("/labels.csv").data
    assert [(e.uri, e.is_fake, e.untouched, e.sampling, e.content_sha256) for e in read_labels([labels])] == [
        ('/é, "a"', True, ("face",), "queue", "z"),
        ("/uploads/b", False, (), "random", "b"),
    ]
    said = [(line["decision"], line["note"]) for line in server.lines("decisions")]
    assert said == [("forged", "' =1+1;'@x\n\"two\""), ("genuine", ""), ("unsure", "ask the lead")]


def test_it_refuses_other_sites_other_files_and_bad_decisions(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("secret")
    server = Server(tmp_path, [row("a", 9), row_of(secret, 0, status="failed", error_message="not media")])
    for headers in ({"Host": "example.test"}, {"Origin": "http://localhost:1"}, {"Sec-Fetch-Site": "same-site"}):
        assert server.get("/items", headers=headers).status_code in (400, 403)
        assert server.decide("a", "forged", headers=headers).status_code in (400, 403)
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert [server.get(path, headers=link).status_code for path in ("/?upload=a", "/labels.csv")] == [200, 403]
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


def test_a_converted_part_keeps_the_scans_times(uploads, tmp_path):  # noqa: F811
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


def test_a_lost_original_is_named_and_another_copy_stands_in(uploads, tmp_path):  # noqa: F811
    changed, copy = (tmp_path / name for name in ("changed.mp4", "copy.mp4"))
    rows = [row_of(shutil.copy(uploads[1].uri, path), 9, duration_seconds=20) for path in (changed, copy)]
    changed.write_text("something else")
    server = Server(tmp_path, [rows[0], row("gone", 9)])
    assert "has changed since the scan" in server.get("/items/changed.mp4").json["html"]
    assert "is gone" in server.get("/items/gone").json["html"]
    assert server.get("/items/changed.mp4/original").status_code == 410
    server.add(replace(rows[1], content_sha256="changed.mp4"))
    assert server.get("/items/changed.mp4/original").data == copy.read_bytes()


def test_a_touched_original_plays_unless_its_bytes_differ(uploads, tmp_path):  # noqa: F811
    content = (path := Path(shutil.copy(uploads[1].uri, tmp_path))).read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    server = Server(tmp_path, [row_of(path, 9, size_bytes=len(content), content_sha256=digest)])
    os.utime(path, (1, 1))
    assert server.get(f"/items/{digest}/original").data == content
    path.write_bytes(content[::-1])
    assert server.get(f"/items/{digest}/original").status_code == 410


def test_an_upload_that_the_service_kept_plays(uploads, tmp_path):  # noqa: F811
    content = Path(uploads[1].uri).read_bytes()
    kept = row("kept", 9, uri="upload:1f/clip.mp4", size_bytes=len(content), facts=[Fact("kept_copy", uploads[1].uri)])
    server = Server(tmp_path, [replace(kept, duration_seconds=20), row("other", 9, uri="upload:2f/clip.mp4")])
    assert server.get("/items/kept/original").data == content
    assert server.get("/items/kept/parts/0/0").mimetype == "video/mp4"
    assert "did not keep this upload" in server.get("/items/other").json["html"]


def test_results_and_uploads_in_a_bucket_are_reviewed_and_learnt_from(uploads, bucket, tmp_path):  # noqa: F811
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
