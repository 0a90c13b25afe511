"""`deepsift watch FOLDER`."""

import os
import shutil
import signal
import time

from tests import media
from tests.commands import by_name, running, stored_rows, wait_until


def test_arrivals_slow_writers_and_restarts(tmp_path, talking_clip):
    inbox, output = tmp_path / "inbox", tmp_path / "inbox" / "results"
    inbox.mkdir()
    content = media.write(tmp_path / "slow.mkv", media.pattern(1), media.tone(1)).read_bytes()
    command = ["watch", inbox, "--output", output, "--settle-seconds", 0.5]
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
    with running(*command) as watcher:
        wait_until(lambda: len(stored_rows(output)) == 4)
        time.sleep(2)
    rows = by_name(stored_rows(output))
    assert len(rows) == 4 and rows["slow.mkv"]["status"] == "ok" and rows["old.mp4"]["lip_score"] is not None
