"""Bucket, notice, streaming pipeline, Triton and Parquet, on the emulators and a real server."""

import json
import os
import signal
import time
from datetime import UTC, datetime

import apache_beam as beam
import pytest
from apache_beam.io.gcp.pubsub import PubsubMessage
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from deepsift.pipelines.job import Job
from deepsift.pipelines.streaming.graph import scan_notices
from deepsift.transforms import read_results
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.results.reader import read_files
from deepsift.transforms.results.set_aside import keep_deferred
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.work import ScanSettings, Work
from tests import media
from tests.commands import by_name, run, running, stored_rows, totals, wait_until, workers_of
from tests.records import record


def upload(gcs, bucket, name, content):
    """Store an object, and give the notice that Cloud Storage would send."""
    gcs.pipe_file(f"{bucket}/{name}", content)
    info = gcs.info(f"{bucket}/{name}")
    described = {"size": str(info["size"]), "timeCreated": info["timeCreated"], "metadata": {"owner": "team-7"}}
    attributes = {
        "eventType": "OBJECT_FINALIZE",
        "bucketId": bucket,
        "objectId": name,
        "objectGeneration": str(info["generation"]),
    }
    return {"data": json.dumps(described).encode(), **attributes}


def rows_in(output):
    return [row for _, table in read_files(output, None) for row in table.to_pylist()]


def kept(gcs, folder):
    return [json.loads(gcs.cat_file(name)) for name in gcs.find(folder)]


def unacknowledged(path):
    from google.api_core.exceptions import DeadlineExceeded
    from google.cloud import pubsub_v1

    try:
        return list(
            pubsub_v1.SubscriberClient()
            .pull(subscription=path, max_messages=99, timeout=2, retry=None)
            .received_messages
        )
    except DeadlineExceeded:
        return []


def send_again(path):
    """Redeliver what was never acknowledged. The emulator often hands a redelivery to the killed subscriber."""
    from google.cloud import pubsub_v1

    pubsub_v1.SubscriberClient().seek({"subscription": path, "time": {"seconds": 1}})
    time.sleep(0.3)


def test_the_whole_chain(gcs, bucket, subscription, triton, talking_clip, scan):
    (path, publish), output = subscription, f"gs://{bucket}/results"
    clip = upload(gcs, bucket, "in/talking #1 [a].mp4", talking_clip.read_bytes())
    with running(
        "watch", "--subscription", path, "--output", output, "--triton", triton.address, "--workers", 1
    ) as watcher:
        publish(**clip)
        publish(**clip)
        publish(b"\xff not a notice", eventType="OBJECT_FINALIZE", bucketId=bucket)
        publish(**upload(gcs, bucket, "in/corrupt.mp4", talking_clip.read_bytes()[:5000]))
        publish(**clip | {"eventType": "OBJECT_DELETE", "objectId": "in/deleted.mp4"})
        publish(**clip | {"objectId": "results/scan_date=2026-01-01/1.parquet"})
        publish(**clip | {"objectId": "in/gone.mp4"})
        wait_until(lambda: len(rows_in(output)) >= 3 or watcher.poll() is not None)
        publish(**clip)
        time.sleep(3)
        watcher.send_signal(signal.SIGTERM)
        assert watcher.wait(40) == 0, watcher.stdout.read()

    rows = by_name(rows_in(output))
    assert {name: row["error_code"] for name, row in rows.items()} == {
        "talking #1 [a].mp4": None,
        "corrupt.mp4": "truncated",
        "gone.mp4": "not_found",
    }
    row, local = rows["talking #1 [a].mp4"], scan(talking_clip, thorough=False)
    assert row["source_version"] == clip["objectGeneration"] and row["attributes"] == [
        {"key": "owner", "value": "team-7"}
    ]
    assert {s["name"]: s["score"] for s in row["signals"]} == pytest.approx(
        {s.name: s.score for s in local.signals}, abs=1e-3
    )
    assert row["score"] == pytest.approx(local.score, abs=1e-3)
    assert [note["reason"] for note in kept(gcs, f"{output}/_rejected")] == ["the attribute objectId is missing"]
    assert unacknowledged(path) == []


def test_a_kill_and_an_outage_of_the_output_lose_nothing(gcs, bucket, subscription, tmp_path):
    (path, publish), output = subscription, tmp_path / "results"
    command = ["watch", "--subscription", path, "--output", output, "--workers", 1, "--detectors", "provenance"]
    with running(*command) as watcher:
        assert watcher.stdout.readline().startswith("Watching")
        for worker in workers_of(watcher):
            worker.suspend()
        publish(**upload(gcs, bucket, "killed.mp4", b"text"))
        publish(b"", note="malformed, to show when the stream has got this far")
        wait_until(lambda: list(output.glob("_rejected/*.json")))
        os.killpg(watcher.pid, signal.SIGKILL)
    assert stored_rows(output) == []

    upload(gcs, bucket, "deferred.mp4", b"text")
    keep_deferred(str(output), Upload.at(f"gs://{bucket}/deferred.mp4"), "an earlier outage")
    with running(*command) as watcher:
        wait_until(lambda: len(stored_rows(output)) == 2 or send_again(path), 180)
        wait_until(lambda: not list(output.glob("_deferred/*")))
        output.rename(tmp_path / "away")
        output.write_text("nothing can be stored under a file")
        publish(**upload(gcs, bucket, "outage.mp4", b"text"))
        assert any("goes back to the subscription" in line for line in watcher.stdout)
        output.unlink()
        (tmp_path / "away").rename(output)
        wait_until(lambda: len(stored_rows(output)) == 3 or send_again(path), 180)
    assert set(by_name(stored_rows(output))) == {"killed.mp4", "deferred.mp4", "outage.mp4"}


def test_the_graph_for_dataflow_drops_repeats_and_compacts(gcs, bucket, tmp_path):
    output, settings = str(tmp_path), ScanSettings(detectors=("provenance",))
    sent = [upload(gcs, bucket, name, b"text") for name in ("a.mp4", "b.mp4")]
    notices = [PubsubMessage(notice.pop("data"), notice) for notice in sent]
    for _ in range(2):
        write_records(output, [record("earlier", scanned_at=datetime(2026, 1, 1, tzinfo=UTC))])
    with beam.Pipeline(FnApiRunner()) as pipeline:
        read = pipeline | beam.Create([*notices, notices[0], PubsubMessage(b"", {})])
        timed = read | beam.Map(lambda notice: beam.window.TimestampedValue(notice, 0))
        scan_notices(timed, Job(output, settings, Work.of(settings, load_bundle()), 1, 0, pipeline.options), 900)
    assert set(by_name(stored_rows(output))) == {"a.mp4", "b.mp4", "earlier"}
    assert len(list(tmp_path.glob("_rejected/*"))) == 1


def test_an_outage_defers_and_a_command_finishes(gcs, bucket, subscription, triton):
    (path, publish), output = subscription, f"gs://{bucket}/results"
    options = ["--output", output, "--triton", triton.address, "--triton-patience", 1, "--workers", 1]
    with running("watch", "--subscription", path, *options) as watcher:
        assert watcher.stdout.readline().startswith("Watching")
        triton.stop()
        publish(**upload(gcs, bucket, "a.mp4", media.SAMPLE.read_bytes()))
        publish(**upload(gcs, bucket, "b.mp4", b"the stream goes on"))
        assert list(by_name(wait_until(lambda: rows_in(output)))) == ["b.mp4"]
        (note,) = wait_until(lambda: kept(gcs, f"{output}/_deferred"))
    assert "unavailable" in note["reason"]
    triton.start()
    run("scan", "--deferred", *options)
    assert by_name(rows_in(output))["a.mp4"]["attributes"] == [{"key": "owner", "value": "team-7"}]
    assert kept(gcs, f"{output}/_deferred") == []


def test_a_bucket_as_input_output_and_bundle(gcs, bucket):
    from deepsift.transforms.bundles import save_bundle

    save_bundle(load_bundle(), f"gs://{bucket}/bundle")
    for name in ("in/a [1].mp4", "in/deep/b.mp4", "other/c.mp4", "other/d.txt"):
        gcs.pipe_file(f"{bucket}/{name}", media.SAMPLE.read_bytes() if "[" in name else b"text")
    output = f"gs://{bucket}/in/results"
    command = [
        "scan",
        f"gs://{bucket}/in",
        f"gs://{bucket}/other/*.mp4",
        "--output",
        output,
        "--models",
        f"gs://{bucket}/bundle",
        "--workers",
        1,
    ]
    run(*command)
    assert totals(run(*command).stdout)["skipped"] == 3
    run("compact", output)
    rows = by_name(read_results(output).to_pylist())
    assert set(rows) == {"a [1].mp4", "b.mp4", "c.mp4"} and rows["a [1].mp4"]["face_score"] is not None
    assert len(gcs.find(output)) == 1
