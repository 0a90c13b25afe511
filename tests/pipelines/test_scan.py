"""`deepsift scan`, run as a user runs it."""

import os
import random
import shutil
import signal
import time
from pathlib import Path

import duckdb
import psutil
import pyarrow.parquet as pq
import pytest

from deepsift.transforms.bundles import load_bundle, save_bundle
from tests import media
from tests.commands import by_name, is_gone, run, running, stored_rows, totals, wait_until, workers_of


def test_a_backlog_of_five_kinds(tmp_path, talking_clip):
    uploads = tmp_path / "uploads"
    output = uploads / "results"  # inside the input
    (uploads / "deep").mkdir(parents=True)
    sound = media.speech(3)
    shutil.copy(talking_clip, uploads / "deep" / "talking.mp4")
    media.write(uploads / "mute.mp4", media.talking_face(sound))
    media.write(uploads / "sound.m4a", None, sound)
    media.write(uploads / "pattern.mp4", media.pattern(), media.silence())
    (uploads / "text.mp4").write_text("not a video\n")

    first = run("scan", uploads, uploads / "mute.mp4", "--output", output, "--workers", 2)
    rows = by_name(stored_rows(output))
    judged = {
        name: [branch for branch in ("face", "speech", "lip") if row[f"{branch}_score"] is not None]
        for name, row in rows.items()
    }
    assert judged == {
        "talking.mp4": ["face", "speech", "lip"],
        "mute.mp4": ["face"],
        "sound.m4a": ["speech"],
        "pattern.mp4": [],
        "text.mp4": [],
    }
    assert (rows["pattern.mp4"]["verdict"], rows["text.mp4"]["status"]) == ("inconclusive", "failed")
    counts = totals(first.stdout)
    assert (counts["flagged"] + counts["not flagged"], counts["inconclusive"], counts["failed"]) == (3, 1, 1)
    assert first.stderr == ""
    assert duckdb.sql(
        f"SELECT count(DISTINCT scan_id), max(faces[1].box.width) > 0 FROM '{output}/*/*.parquet'"
    ).fetchall() == [(5, True)]
    assert pq.read_table(output).num_rows == 5

    second = run("scan", uploads, "--output", output, "--workers", 1)
    assert totals(second.stdout)["skipped"] == 5 and len(stored_rows(output)) == 5


def test_what_is_scanned_again(tmp_path):
    from dataclasses import replace

    uploads, output = tmp_path / "uploads", tmp_path / "results"
    uploads.mkdir()
    for name in ("kept.wav", "replaced.wav"):
        media.write(uploads / name, None, media.silence(0.2), audio="pcm_s16le")
    (uploads / os.fsdecode(b"caf\xe9.mp4")).write_text("a name that is not UTF-8")
    (tmp_path / "list.txt").write_text("uploads\r\nmissing.mp4\r\n", encoding="utf-8-sig")

    def scan(*options):
        before = {(row["scan_id"], row["scanned_at"]) for row in stored_rows(output)}
        run("scan", f"@{tmp_path}/list.txt", "--output", output, "--workers", 1, *options)
        return by_name([row for row in stored_rows(output) if (row["scan_id"], row["scanned_at"]) not in before])

    assert scan()["missing.mp4"]["error_code"] == "not_found"
    media.write(uploads / "replaced.wav", None, media.silence(0.3), audio="pcm_s16le")
    assert set(scan("--retry-failed")) == {"replaced.wav", "caf\\xe9.mp4", "missing.mp4"}
    starter = load_bundle()
    save_bundle(replace(starter, settings={**starter.settings, "other": True}), str(tmp_path / "other"))
    assert len(scan("--models", tmp_path / "other")) == 4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere"], "nowhere: no such file"),
        (["nowhere/*.mp4"], "no match"),
        (["ftp://127.0.0.1/a.mp4"], "use a local path"),
        ([media.SAMPLE, "--retry-faild"], "--retry-faild"),
        ([media.SAMPLE, "--workers", "0"], "above zero"),
    ],
)
def test_wrong_use_exits_2(arguments, words, tmp_path):
    assert words in run("scan", *arguments, "--output", tmp_path / "results", status=2).stderr
    assert not (tmp_path / "results").exists()


def test_a_damaged_bundle_is_our_fault(tmp_path):
    save_bundle(load_bundle(), str(tmp_path / "bundle"))
    (tmp_path / "bundle" / "speech_cnn.onnx").write_bytes(b"half a model")
    done = run("scan", media.SAMPLE, "--output", tmp_path / "results", "--models", tmp_path / "bundle", status=1)
    assert "speech_cnn.onnx" in done.stderr and "Traceback" not in done.stderr
    assert not stored_rows(tmp_path / "results")


def test_a_full_disk_leaves_the_work_for_the_next_run(tmp_path):
    import resource

    (tmp_path / "a.mp4").write_text("text")
    command = ["scan", tmp_path / "a.mp4", "--output", tmp_path / "results"]
    done = run(*command, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)))
    cause, _advice = done.stderr.splitlines()
    assert "too large" in cause and "OSError" not in cause
    assert not [path for path in (tmp_path / "results").rglob("*") if path.is_file()]
    run(*command)
    assert len(stored_rows(tmp_path / "results")) == 1


@pytest.fixture(scope="module")
def backlog(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backlog")
    content = media.write(folder / "0.mp4", media.pattern(0.2, size=(64, 48))).read_bytes()
    for number in range(1, 500):
        (folder / f"{number}.mp4").write_bytes(content if number % 3 else b"text")
    return folder


def files_in(output):
    return len(list(Path(output).glob("scan_date=*/*.parquet")))


def test_repeated_kills_lose_and_repeat_nothing(backlog, tmp_path):
    chance, output, kept = random.Random(4), tmp_path / "results", set()
    for kill in range(10):
        before = files_in(output)
        with running(
            "scan", backlog, "--output", output, "--commit-seconds", 0.02, "--workers", 1 + (kill % 5 == 0)
        ) as job:
            if kill % 4 == 3:
                time.sleep(chance.uniform(0.5, 3))
            else:
                wait_until(lambda: files_in(output) > before or job.poll() is not None)  # noqa: B023
                time.sleep(chance.uniform(0, 0.1))
            assert job.poll() is None, "the backlog ran out before the kills did"
            children = psutil.Process(job.pid).children(recursive=True)
            (os.kill if kill % 2 == 0 else os.killpg)(job.pid, signal.SIGKILL)
            wait_until(lambda: all(map(is_gone, children)), 20)  # noqa: B023
        rows = {(row["scan_id"], row["scanned_at"]) for row in stored_rows(output)}
        assert rows >= kept
        kept = rows
    assert totals(run("scan", backlog, "--output", output, "--workers", 1).stdout)["skipped"] == len(kept)
    rows = by_name(stored_rows(output))
    assert len(rows) == 500 and {row["error_code"] for row in rows.values()} == {None, "not_media"}


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_keeps_what_is_finished_and_leaves_nothing_behind(workers, backlog, tmp_path):
    with running("scan", backlog, "--output", tmp_path, "--workers", workers) as job:
        wait_until(lambda: files_in(tmp_path))
        begun = set()
        while len(begun) < 12:  # so that finished rows wait for their commit
            opened = (file.path for worker in workers_of(job) for file in worker.open_files())
            begun.update(path for path in opened if path.startswith(str(backlog)))
            time.sleep(0.02)
        family = psutil.Process(job.pid).children(recursive=True)
        listening = [link.laddr.ip for link in psutil.Process(job.pid).net_connections() if link.status == "LISTEN"]
        os.killpg(job.pid, signal.SIGINT)
        said, _ = job.communicate(timeout=30)
        wait_until(lambda: all(map(is_gone, family)), 5)
    counts = totals(said)
    assert job.returncode == 130 and "Traceback" not in said
    assert len(stored_rows(tmp_path)) >= counts["inconclusive"] + counts["failed"] - workers > workers
    assert listening == []


def test_a_dead_worker_is_replaced_and_costs_no_row(backlog, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(temporary := tmp_path_factory.mktemp("temporary")))
    with running("scan", f"{backlog}/1??.mp4", "--output", tmp_path, "--workers", 2) as job:
        wait_until(lambda: files_in(tmp_path))
        assert list(temporary.iterdir()) == []  # so a kill could leave nothing behind
        workers_of(job)[0].kill()
        said, _ = job.communicate(timeout=120)
    rows = by_name(stored_rows(tmp_path))
    assert job.returncode == 0, said
    assert len(rows) == 100 and {row["error_code"] for row in rows.values()} == {None, "not_media"}
