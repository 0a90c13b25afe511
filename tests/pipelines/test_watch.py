"""`deepsift watch FOLDER`."""

import os
import shutil
import signal
import time
from pathlib import Path

import psutil

from tests import media
from tests.commands import by_name, is_gone, running, stored_rows, wait_until, workers_of


def test_arrivals_slow_writers_and_restarts(tmp_path, talking_clip):
    inbox, output = tmp_path / "inbox", tmp_path / "inbox" / "results"
    inbox.mkdir()
    content = media.write(tmp_path / "slow.mkv", media.pattern(1), media.tone(1)).read_bytes()
    command = ["watch", inbox, "--output", output, "--settle-seconds", 0.5, "--workers", 1]
    (inbox / "before.txt").write_text("here first")

    with running(*command) as watcher, (inbox / "slow.mkv").open("wb", buffering=0) as slow:
        assert watcher.stdout.readline().startswith("Watching")
        slow.write(content[: len(content) // 2])
        os.utime(shutil.copy(talking_clip, tmp_path / "old.mp4"), (1e9, 1e9))
        (tmp_path / "old.mp4").rename(inbox / "old.mp4")
        wait_until(lambda: len(stored_rows(output)) == 2)
        time.sleep(2)
        assert set(by_name(stored_rows(output))) == {"before.txt", "old.mp4"}
        slow.write(content[len(content) // 2 :])
        slow.close()
        wait_until(lambda: len(stored_rows(output)) == 3)
        watcher.send_signal(signal.SIGTERM)
        assert watcher.wait(30) == 0

    (inbox / "meanwhile.txt").write_text("while it was down")
    with running(*command, "--compact-seconds", 0.5) as watcher:
        assert any("meanwhile.txt" in line for line in watcher.stdout)
        wait_until(lambda: all(len(list(day.iterdir())) == 1 for day in output.glob("scan_date=*")))
    rows = by_name(stored_rows(output))
    assert len(rows) == 4 and rows["slow.mkv"]["status"] == "ok" and rows["old.mp4"]["lip_score"] is not None


def test_workers_overlap_let_a_short_upload_pass_and_are_replaced(tmp_path):
    inbox, output = tmp_path / "inbox", tmp_path / "results"
    inbox.mkdir()
    clip = media.write(tmp_path / "clip.mp4", media.still_face(4))

    def reading_workers():
        return [w for w in workers if any(file.path.startswith(str(inbox)) for file in w.open_files())]

    with running("watch", inbox, "--output", output, "--settle-seconds", 0.1, "--workers", 2) as watcher:
        assert watcher.stdout.readline().startswith("Watching")
        workers, held = workers_of(watcher), set()
        for name in ("a.mp4", "b.mp4"):
            shutil.copy(clip, inbox / name)
        while len(held) < 2:  # both are held in mid-upload, which makes the two clips as long as the test needs
            for worker in wait_until(lambda: set(reading_workers()) - held):
                worker.suspend()
                held.add(worker)
        (inbox / "short.txt").write_text("short")
        assert "short.txt" in watcher.stdout.readline()
        for worker in held:
            worker.resume()
        assert {Path(watcher.stdout.readline().split("'")[1]).name for _ in held} == {"a.mp4", "b.mp4"}

        for worker in workers:
            worker.kill()
        wait_until(lambda: all(map(is_gone, workers)))
        (inbox / "later.txt").write_text("later")
        assert "later.txt" in watcher.stdout.readline()
        family = psutil.Process(watcher.pid).children(recursive=True)
        watcher.kill()
        wait_until(lambda: all(map(is_gone, family)))
    assert len(by_name(stored_rows(output))) == 4
