"""Erasing uploads: what goes, what stays out afterwards, and what the folder then gives away."""

import hashlib
import itertools
import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from deepsift.transforms.common.record import Attribute, to_table
from deepsift.transforms.results import leases, tombstones
from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.decisions import Decision, add_decisions, read_decisions
from deepsift.transforms.results.delivery import Notify
from deepsift.transforms.results.erasure import forget
from deepsift.transforms.results.files import ResultsError, write_file
from deepsift.transforms.results.later_attributes import LaterAttributes
from deepsift.transforms.results.layout import new_file, partition
from deepsift.transforms.results.query import run_query
from deepsift.transforms.results.receivers import Topic
from deepsift.transforms.results.rescoring import rescore
from deepsift.transforms.results.set_aside import keep_deferred, keep_rejected
from deepsift.transforms.results.writer import ResultWriter, write_records
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload
from tests.commands import stored_rows
from tests.records import NOON, bundle_with, judged, record
from tests.traces import everything_in

ALICE, NOTIFY = [("user", "alice")], Notify(Topic("never reached"), from_workers=False)


@pytest.fixture
def output(tmp_path):
    return str(tmp_path / "results")


def of(user, name=None, **columns):
    return record(name or user, attributes=[Attribute("user", user)], **columns)


def now(seconds=0):
    return datetime.now(UTC) + timedelta(seconds=seconds)


def names(output):
    return {row["scan_id"] for row in stored_rows(output)}


def decide(output, row, decision="forged", **more):
    upload = {"uri": row.uri, "source_version": row.source_version, "content_sha256": row.content_sha256}
    decided_at = max(now(), row.scanned_at)
    return add_decisions(
        output, [Decision(**upload, decision=decision, decided_at=decided_at, **more)], [row.scanned_at]
    )


def list_again(output, *uploads):
    later = LaterAttributes(output)
    for upload in uploads:
        later.add(upload)
    later.commit()


def fill(output, user):
    uri, metadata = f"gs://uploads/{user}.mp4", {"user": user}
    row = of(user, user[0], uri=uri, verdict="flagged")
    write_records(output, [row, record(f"{user[0]} before it had attributes", uri=uri), record(user[0] + "2")], NOTIFY)
    keep_deferred(output, Upload(f"{uri}.later", "1", attributes=metadata), "an outage")
    keep_rejected(output, {}, json.dumps({"metadata": metadata}).encode(), "no event type")
    list_again(output, Upload(uri, "1", uploaded_at=row.uploaded_at, attributes={"email": f"{user}@example.com"}))
    decide(output, row, note=f"about {user}")


def test_an_attribute_goes_from_every_kind_of_file_and_stays_out(output):
    fill(output, "alice")
    fill(output, "bob")
    abandoned = next(Path(output).glob("scan_date=*")) / ".0.unfinished"
    abandoned.write_text("a killed compaction's copy of alice")
    bobs = everything_in(output).count("bob")
    kinds = ["decision", "unsent event", "deferred upload", "rejected notice", "attribute set"]
    assert forget(output, attributes=ALICE) == {"row": 2} | dict.fromkeys(kinds, 1)
    assert "alice" not in everything_in(output) and everything_in(output).count("bob") == bobs
    assert "a2" in names(output)
    fill(output, "alice")
    assert "alice" not in everything_in(output)


def test_an_attribute_is_found_in_any_case_among_several_values_and_from_a_later_list(output):
    shared = [Attribute("user", "bob"), Attribute("user", "alice")]
    rows = [record("a", attributes=[Attribute("USER", "alice")]), record("b", attributes=shared), record("c")]
    write_records(output, [*rows, of("Alice", "d")])
    list_again(output, Upload("/uploads/c", "1", attributes={"User": "alice"}))
    assert forget(output, attributes=ALICE)["row"] == 3 and names(output) == {"d"}
    assert write_records(output, [record("e", attributes=[Attribute("uSer", "alice")])]) == []


def test_a_list_that_says_nothing_new_stores_nothing(output):
    write_records(output, [of("a"), of("b")])
    uploads = [Upload("/uploads/a", "1", attributes={"user": "a"}), Upload("/uploads/b", "1", attributes={"user": "c"})]
    list_again(output, *uploads)
    stored = everything_in(output)
    list_again(output, *uploads)
    assert everything_in(output) == stored and (stored.count("/uploads/a"), stored.count("/uploads/b")) == (1, 2)


def test_a_row_that_awaits_its_commit_is_not_stored(output):
    writer = ResultWriter(output, 3600, NOTIFY)
    assert writer.add(of("bob")) and writer.add(of("alice", verdict="flagged")) and writer.add(of("carol"))
    forget(output, attributes=ALICE)
    writer.commit()
    assert names(output) == {"bob", "carol"} and "alice" not in everything_in(output)
    assert not ResultWriter(output, 3600).add(of("alice"))


@pytest.mark.parametrize("named", [{"attributes": ALICE}, {"uris": ["s3://b/a"]}], ids=["attribute", "uri"])
@pytest.mark.parametrize(
    ("columns", "listed", "is_stored"),
    [
        ({"uploaded_at": -600}, None, False),
        ({"uploaded_at": 5}, None, True),
        ({"uploaded_at": 5, "source_version": "1"}, None, True),  # the same bytes, uploaded again
        ({"uploaded_at": 9999}, -600, False),  # a wrong date
        ({}, -600, False),
        ({}, 5, True),
        ({"processing_seconds": 600}, None, False),
        ({"source_version": "1"}, 5, False),
        ({"source_version": "missing"}, 5, False),
    ],
    ids=str,
)
def test_only_an_upload_that_came_after_the_erasure_is_stored(output, named, columns, listed, is_stored):
    write_records(output, [of("alice", uri="s3://b/a")])
    forget(output, **named)
    dated = {"uploaded_at": now(columns["uploaded_at"]) if "uploaded_at" in columns else None}
    row = of("alice", uri="s3://b/a", scanned_at=now(10), **{"source_version": "2"} | columns | dated)
    write_records(output, [row], listed_at=listed and now(listed))
    compact(output)
    assert bool(names(output)) == is_stored and (not is_stored or decide(output, row))


def test_an_old_file_that_is_moved_in_after_the_erasure_is_new(output, tmp_path):
    (tmp_path / "before").touch()
    forget(output, attributes=ALICE)
    (tmp_path / "after").touch()
    os.utime(tmp_path / "after", (0, 0))
    rows = [of("alice", name, uri=f"{tmp_path}/{name}", scanned_at=now(9)) for name in ("before", "after")]
    assert write_records(output, rows) == rows[1:]


def test_after_a_week_no_hash_is_left_and_an_old_list_still_brings_no_attributes_back(output, monkeypatch):
    write_records(output, [of("alice")])
    forget(output, attributes=ALICE)
    monkeypatch.setattr(time, "time", now(7 * 86400 + 1).timestamp)
    write_records(output, [of("alice", "gone", source_version="missing"), of("bob")])
    list_again(output, Upload("/uploads/gone", "missing", attributes=dict(ALICE)))
    assert names(output) == {"gone", "bob"} and not list(Path(output).rglob("*.json"))
    assert "alice" not in everything_in(output) and "'value': 'bob'" in everything_in(output)


def digests(output):
    return {digest for file in Path(output).glob("_erasures/*") for digest in json.loads(file.read_text())["digests"]}


def test_a_name_is_hashed_slowly_and_differently_in_each_folder(tmp_path):
    for folder in "ab":
        forget(f"{tmp_path}/{folder}", attributes=ALICE)
    (stone,) = tombstones.read_erasures(f"{tmp_path}/a").tombstones
    slow = hashlib.scrypt(b"user\0alice", salt=stone.salt.encode(), n=2**15, r=8, p=1, maxmem=2**26, dklen=16).hex()
    assert digests(tmp_path / "a") == {slow} != digests(tmp_path / "b")


def test_with_a_key_the_folder_confirms_no_guess_and_a_job_without_it_stops(output, monkeypatch):
    forget(output, attributes=ALICE)
    monkeypatch.setenv("DEEPSIFT_ERASURE_KEY", "held elsewhere")
    forget(output, attributes=[*ALICE, ("user", "bob")])
    assert len(digests(output)) == 3 and "elsewhere" not in everything_in(output)
    assert write_records(output, [of("bob"), of("carol")]) == [of("carol")]
    for key in "", "another":
        monkeypatch.setenv("DEEPSIFT_ERASURE_KEY", key)
        with pytest.raises(ResultsError, match="DEEPSIFT_ERASURE_KEY"):
            write_records(output, [of("bob")])


@pytest.mark.parametrize(("age_seconds", "files_left"), [(60, 1), (86401, 0)])
def test_a_tombstone_of_release_0_2_is_obeyed_and_then_expires(output, age_seconds, files_left):
    """That release stored these hashes for `--attribute user=alice --uri /uploads/b`, and let late rows in."""
    hashes = ["15d82131ee33b66c200cedb8", "61e53a32f777fee6b9ea6130"]
    stone = {"made_at": time.time() - age_seconds, "before": None, "digests": hashes}
    storage.write_atomically(f"{output}/_erasures/0f.json", json.dumps(stone).encode())
    late = [of("alice"), record("b"), record("c"), of("alice", "new", scanned_at=now())]
    write_file(new_file(partition(output, NOON.date())), to_table(late))
    assert write_records(output, [of("alice", "in flight"), record("b")]) == []
    compact(output)
    assert names(output) == {"c", "new"} and len(list(Path(output).rglob("*.json"))) == files_left


def test_an_age_counts_from_the_scan_however_often_it_is_rescored(output):
    write_records(output, [judged("old", 3), judged("new", 3, hours=2)])
    assert [rescore(output, bundle_with(threshold)).rescored for threshold in (5, 1)] == [2, 2]
    assert forget(output, before=NOON + timedelta(hours=1)) == {"row": 3}
    assert names(output) == {"new"}


def test_a_decision_that_outlives_its_rows_names_nobody_and_holds_for_a_later_copy(output):
    rows = [of("alice", content_sha256="same"), of("bob", hours=2), of("carol")]
    write_records(output, rows)
    for row in rows:
        decide(output, row, note=f"about {row.scan_id}")
    forget(output, before=NOON + timedelta(hours=1))
    assert "alice" not in everything_in(output) and "carol" not in everything_in(output)
    write_records(output, [of("dave", content_sha256="same", hours=3)])
    assert decisions_by_name(output) == {"bob": ["forged", "about bob"], "dave": ["forged", ""]}


def decisions_by_name(output):
    with run_query(output, "SELECT uri[10:], [decision, note] FROM decisions") as rows:
        return dict(zip(*rows.read_all().to_pydict().values(), strict=True))


def test_a_decision_stays_with_the_other_users_copies_but_its_note_does_not(output):
    rows = [of(user, content_sha256="same") for user in ("alice", "bob", "carol")]
    write_records(output, rows)
    decide(output, rows[1], "genuine")
    decide(output, rows[0], note="alice again")
    forget(output, attributes=ALICE)
    assert decisions_by_name(output) == {"bob": ["forged", ""], "carol": ["forged", ""]}
    forget(output, ["/uploads/bob"])
    assert decisions_by_name(output) == {"carol": ["forged", ""]}
    forget(output, ["/uploads/carol"])
    assert not len(read_decisions(output))


def test_it_does_not_claim_success_beside_a_stuck_job_and_does_not_wait_for_a_killed_one(output, monkeypatch):
    write_records(output, [of("alice")])
    code = f"from {leases.__name__} import lease\nwith lease({output!r}): input('held')"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdout.read(4) == b"held"
        with monkeypatch.context() as patch, pytest.raises(OSError, match="run the same command again"):
            patch.setattr(leases, "_LONGEST_SECONDS", 0)
            forget(output, attributes=ALICE)
        job.kill()
    assert not forget(output, attributes=ALICE) and not names(output)


def test_in_a_bucket_a_killed_jobs_lease_runs_out(s3_bucket, monkeypatch):
    monkeypatch.setattr(leases, "_LONGEST_SECONDS", 2)
    write_records(s3_bucket, [of("alice")])
    with monkeypatch.context() as patch:
        patch.setattr(storage, "delete", lambda _: None)
        with leases.lease(s3_bucket):
            pass
    assert forget(s3_bucket, attributes=ALICE) == {"row": 1} and ".lease" not in everything_in(s3_bucket)


def test_a_file_that_is_being_written_is_not_abandoned(tmp_path, monkeypatch):
    monkeypatch.setattr(storage.os, "fsync", lambda _: storage.delete_abandoned_writes(str(tmp_path)))
    storage.write_atomically(str(tmp_path / "file"), b"whole")
    assert (tmp_path / "file").read_bytes() == b"whole"


class KilledError(BaseException):
    pass


@pytest.mark.parametrize("at_step", range(12))
def test_a_killed_erasure_loses_nothing_else_and_the_same_command_finishes_it(output, monkeypatch, at_step):
    for batch in ["alice", "b", "c"], ["alice", "b", "d"], ["e"]:
        write_records(output, [of(name, content_sha256="same") for name in batch])
    write_records(output, [record("alice without attributes", uri="/uploads/alice", source_version="0")])
    decide(output, of("alice", content_sha256="same"))
    steps = itertools.count()

    def interrupted(step):
        def run(*arguments):
            if next(steps) == at_step:
                raise KilledError
            step(*arguments)

        return run

    with monkeypatch.context() as patch, pytest.raises(KilledError):
        for name in ("write_atomically", "delete"):
            patch.setattr(storage, name, interrupted(getattr(storage, name)))
        forget(output, attributes=ALICE)
    forget(output, attributes=ALICE)
    assert names(output) == set("bcde") and "alice" not in everything_in(output)
    assert sorted(read_decisions(output)["uri"].to_pylist()) == [f"/uploads/{name}" for name in "bcde"]


def test_an_upload_that_is_sent_again_at_once_outlasts_the_next_erasure(output):
    write_records(output, [of("alice"), of("bob")])
    forget(output, attributes=ALICE)
    now = datetime.now(UTC)
    write_records(output, [of("alice", uploaded_at=now, scanned_at=now)])
    assert forget(output, attributes=[("user", "bob")]) == {"row": 1}
    assert [row["scan_id"] for row in stored_rows(output)] == ["alice"]
