"""Erasing uploads, also when it is killed or other work runs beside it."""

import base64
import contextlib
import itertools
import json
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepsift.transforms.results import erasure
from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.decisions import Decision, add_decisions, read_decisions
from deepsift.transforms.results.erasure import forget
from deepsift.transforms.results.outbox import keep_events
from deepsift.transforms.results.record import Attribute
from deepsift.transforms.results.set_aside import keep_deferred, keep_rejected
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload
from tests.commands import stored_rows
from tests.records import NOON, record


def fill(output):
    for user in "alice", "bob":
        uri, metadata = f"gs://uploads/{user}.mp4", {"user": user}
        row = record(user[0], uri=uri, verdict="flagged", attributes=[Attribute("user", user)])
        keep_events(output, "file", [row])
        keep_deferred(output, Upload(f"{uri}.later", "1", attributes=metadata), "an outage")
        keep_rejected(output, {}, json.dumps({"metadata": metadata}).encode(), "no event type")
        write_records(output, [row, record(f"{user[0]} before it had attributes", uri=uri), record(user[0] + "2")])
        add_decisions(output, [Decision(uri=uri, source_version="1", decision="forged", decided_at=NOON)])


def everything_in(output):
    notes = [json.loads(file.read_text()) for file in Path(output).rglob("*.json")]
    payloads = [base64.b64decode(note.get("data_base64", "")) for note in notes]
    return str([stored_rows(output), read_decisions(str(output)).to_pylist(), notes, payloads])


def names(output):
    return {row["scan_id"] for row in stored_rows(output)}


def test_an_attribute_goes_from_every_kind_of_file(tmp_path):
    fill(str(tmp_path))
    abandoned = next(tmp_path.glob("scan_date=*")) / ".0.unfinished"
    abandoned.write_text("a killed compaction's copy")
    bobs = everything_in(tmp_path).count("bob")
    removed = forget(str(tmp_path), attributes=[("user", "alice")])
    assert removed == {"row": 2, "decision": 1, "unsent event": 1, "deferred upload": 1, "rejected notice": 1}
    assert "alice" not in everything_in(tmp_path) and everything_in(tmp_path).count("bob") == bobs
    assert "a2" in names(tmp_path) and not abandoned.exists()


def test_an_age(tmp_path):
    write_records(str(tmp_path), [record("old"), record("new", hours=2)])
    assert forget(str(tmp_path), before=NOON + timedelta(hours=1)) == {"row": 1}
    assert names(tmp_path) == {"new"}


def test_a_tombstone_takes_a_late_commit_spares_a_new_scan_and_expires(tmp_path, monkeypatch):
    forget(str(tmp_path), ["/uploads/a"])
    tomorrow = datetime.now(UTC) + timedelta(days=1, seconds=1)
    write_records(str(tmp_path), [record("a"), record("again", uri="/uploads/a", scanned_at=tomorrow)])
    monkeypatch.setattr(erasure, "_now", tomorrow.timestamp)
    compact(str(tmp_path))
    assert names(tmp_path) == {"again"} and not list(tmp_path.rglob("*.json"))


def test_a_file_that_is_being_written_is_not_abandoned(tmp_path, monkeypatch):
    monkeypatch.setattr(storage.os, "fsync", lambda _: storage.delete_abandoned_writes(str(tmp_path)))
    storage.write_atomically(str(tmp_path / "file"), b"whole")
    assert (tmp_path / "file").read_bytes() == b"whole"


class KilledError(BaseException):
    pass


def kill(_):
    raise KilledError


WORK = {
    "forget a": lambda output: forget(output, attributes=[("user", "a")]),
    "forget b": lambda output: forget(output, ["/uploads/b"]),
    "compact": compact,
    "kill": kill,
}


@given(
    st.sampled_from([("forget a", "kill"), *itertools.permutations(["forget a", "forget b", "compact"], 2)]),
    st.integers(0, 5),
)
def test_nothing_erased_comes_back_and_nothing_else_goes(pair, at_step):
    with tempfile.TemporaryDirectory() as output, pytest.MonkeyPatch.context() as patch:
        for batch in "abc", "abd", "e":
            write_records(output, [record(name, attributes=[Attribute("user", name)]) for name in batch])
        steps, done = itertools.count(), [pair[0]]

        def interrupted(step):
            def run(*arguments):
                if next(steps) == at_step:
                    done.append(pair[1])
                    WORK[pair[1]](output)
                step(*arguments)

            return run

        for name in ("write_atomically", "delete"):
            patch.setattr(storage, name, interrupted(getattr(storage, name)))
        with contextlib.suppress(KilledError):
            WORK[pair[0]](output)
        if "kill" in done:
            assert names(output) >= set("bcde")
            WORK[pair[0]](output)
        assert names(output) == set("abcde") - {work[-1] for work in done if work.startswith("forget")}
