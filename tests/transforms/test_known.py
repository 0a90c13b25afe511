"""What the moderators' decisions make of copies, and what an erasure leaves of that."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from deepsift.transforms.common.record import Fact, Look
from deepsift.transforms.fingerprints.comparison import Match
from deepsift.transforms.results import decided_fingerprints, erasure, known
from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.decided_fingerprints import fingerprint_files
from deepsift.transforms.results.delivery import Notify
from deepsift.transforms.results.erasure import forget
from deepsift.transforms.results.files import ResultsError
from deepsift.transforms.results.known import Known
from deepsift.transforms.results.outbox import event_notes, read_event
from deepsift.transforms.results.receivers import Topic
from deepsift.transforms.results.recognition import may_hide_a_copy, recognised
from deepsift.transforms.results.rescoring import rescore
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.verdicts.fusion import apply_policy
from tests.deciding import current, decide, matched, voice
from tests.records import POLICY, bundle_with
from tests.traces import everything_in

NOTIFY = Notify(Topic("never reached"), from_workers=False)


@pytest.fixture
def output(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPSIFT_ERASURE_KEY", "spares the slow hashes")
    monkeypatch.setattr(erasure, "SLACK_SECONDS", 0)
    return str(tmp_path)


def decided(output, decision, logit=0, **columns):
    write_records(output, [row := voice("first", logit, **columns)])
    decide(output, first=decision)
    return row


def told(row):
    return row.verdict, row.reasons, row.fact("copy_of"), row.fact("cleared"), row.fact("resembles")


FLAGGED = "flagged", ["known_forgery"], "/uploads/first", None, None
PLAIN = "not_flagged", [], None, None, None


def test_copies_of_a_forgery_are_flagged_with_their_own_scores(output):
    first = decided(output, "forged")
    near, exact = voice("near"), voice("exact", content_sha256="first", fingerprint=None)
    for copy in near, exact:
        found = matched(output, copy)
        assert told(found) == FLAGGED and (found.score, found.scores) == (copy.score, copy.scores)
        assert found.fact("match_seconds").startswith("0.") and matched(output, found) == found
        assert told(apply_policy(found, POLICY))[:2] == PLAIN[:2]  # as `evaluate` and `calibrate` see it
    assert matched(output, voice("loud", 9)).reasons == ["known_forgery", "only"]
    assert told(matched(output, voice("unrelated", other=True))) == told(matched(output, first)) == PLAIN
    assert told(recognised(first, Known(output).refresh(), is_repeat=True))[:3] == (*FLAGGED[:2], None)


def test_a_decision_stays_with_the_bytes_of_an_upload_that_is_overwritten(output):
    decided(output, "forged")
    new = voice("new", other=True, uri="/uploads/first", source_version="2")
    write_records(output, [new])
    assert (told(matched(output, new)), told(matched(output, voice("near")))) == (PLAIN, FLAGGED)


def test_only_a_whole_copy_with_no_new_finding_is_cleared(output):
    decided(output, "genuine", 9)
    assert told(matched(output, voice("copy", 9))) == ("flagged", ["only"], "/uploads/first", "true", None)
    face = voice("swap", spans=[replace(span, branch="face") for span in voice("x", 9).spans])
    face = replace(face, segments=[replace(segment, branch="face") for segment in voice("x", 9).segments])
    for row in face, voice("cut", status="partial"), voice("narrowed", scope="detectors=speech"):
        assert told(matched(output, row))[2:] == (None, None, "/uploads/first")


@pytest.mark.parametrize(
    ("forged", "genuine", "expected"),
    [
        ((False, False, 0.1), None, (None, None, "/uploads/first")),  # the source of a forgery
        ((False, False, 0.1), (True, True, 0.2), ("/uploads/source", "true", None)),
        ((True, True, 0.1), (False, False, 0.0), FLAGGED[2:]),
        ((True, True, 0.1), (True, True, 0.2), FLAGGED[2:]),
        ((True, True, 0.2), (True, True, 0.2), (None, None, "/uploads/first")),
    ],
)
def test_conflicting_matches_never_clear_and_flag_only_if_nearer(output, monkeypatch, forged, genuine, expected):
    write_records(output, [voice("first", 9), voice("source")])
    decide(output, first="forged", source="genuine")

    def compare(_query, _known, flagged, _untouched):
        return (found := forged if flagged else genuine) and Match(0, 5, 0, 5, *found)

    monkeypatch.setattr(known, "compare", compare)
    row = matched(output, voice("copy"))
    assert told(row)[2:] == expected and (row.verdict == "flagged") == (expected == FLAGGED[2:])
    skimmed = replace(row, media_type="video", looks=[Look("face", "first", 0, 5)])
    job = Known(output).refresh()
    assert (may_hide_a_copy(row, job), may_hide_a_copy(skimmed, job)) == (False, bool(expected[2]))


def test_rescore_finds_earlier_copies_and_lets_go_after_an_undo(output):
    old = {"content_sha256": "first", "fingerprint": None, "model_version": "older"}
    write_records(output, [voice("near"), voice("old", **old), voice("unrelated", other=True)])
    decided(output, "forged")
    assert [rescore(output, None, NOTIFY).rescored for _ in range(2)] == [2, 0]
    assert sorted(read_event(note).id for note in event_notes(output)) == ["near", "old"]
    assert "fingerprint" not in read_event(event_notes(output)[0]).row
    rescore(output, bundle_with(3))
    assert {name: told(row) for name, row in current(output).items()} == {
        **dict.fromkeys(["near", "old"], FLAGGED),
        **dict.fromkeys(["first", "unrelated"], PLAIN),
    }
    decide(output, near="forged")  # the first is no copy of its own copy
    rescore(output, None)
    assert (told(current(output)["near"]), told(current(output)["first"])) == (FLAGGED, PLAIN)
    decide(output, near="genuine")
    rescore(output, None)
    assert told(current(output)["near"]) == ("not_flagged", [], None, "true", "/uploads/first")
    decide(output, first=None, near="unsure")
    rescore(output, None)
    assert [(told(row), row.facts) for row in current(output).values()] == [(PLAIN, [])] * 4


def test_rescore_keeps_a_later_scan_current(output):
    write_records(output, [voice("a", policy_version="older"), voice("a", scan_id="thorough")])
    rescore(output, bundle_with(2.5))
    assert current(output)["a"].scan_id == "thorough"


def test_a_running_job_follows_decisions_through_merges_in_a_bucket(s3_bucket, monkeypatch):
    output = f"{s3_bucket}/results"
    monkeypatch.setattr(decided_fingerprints, "_MOST_SMALL_FILES", 1)
    job = Known(output).refresh()
    write_records(output, [voice("first"), voice("second", other=True)])
    decide(output, first="forged")
    assert told(recognised(voice("near"), job.refresh(at_once=True))) == FLAGGED
    monkeypatch.setattr(decided_fingerprints, "_FULL_BYTES", 2**12)
    decide(output, second="genuine")
    assert told(recognised(voice("near"), job)) == FLAGGED
    assert recognised(voice("copy", other=True), job.refresh(at_once=True)).fact("cleared")
    decide(output, first=None)
    assert told(recognised(voice("near"), job.refresh(at_once=True))) == PLAIN


def test_a_damaged_file_of_fingerprints_is_named_and_rescore_replaces_it(output, tmp_path):
    decided(output, "forged")
    (file := tmp_path / fingerprint_files(output)[0]).write_bytes(file.read_bytes()[:100])
    with pytest.raises(ResultsError, match=f"{file.name} is damaged"):
        Known(output).refresh()
    file.unlink()
    rescore(output, None)
    assert told(matched(output, voice("near"))) == FLAGGED


@pytest.mark.parametrize("by_age", [False, True])
def test_forget_leaves_neither_the_fingerprint_nor_the_name_in_other_rows_and_events(output, by_age):
    now = datetime.now(UTC)
    decided(output, "forged", scanned_at=now - timedelta(9), content_sha256="bytes")
    near, late = matched(output, voice("near", facts=[Fact("generator", "kept")])), matched(output, voice("late"))
    write_records(output, [near, matched(output, voice("cut", other=True))], NOTIFY)
    assert everything_in(output).count("/uploads/first") >= 5
    if by_age:
        forget(output, before=now - timedelta(1))
    else:
        forget(output, ["/uploads/first"])
    write_records(output, [late], NOTIFY)  # its worker had not heard of the erasure
    compact(output)
    assert "first" not in everything_in(output) and not fingerprint_files(output)
    assert told(row := current(output)["near"])[:3] == (*FLAGGED[:2], None) and row.fact("generator") == "kept"
    assert "known_forgery" in json.dumps(read_event(event_notes(output)[0]).row)
    assert told(matched(output, voice("next"))) == PLAIN


def test_a_decided_upload_that_has_expired_can_be_scanned_again(output):
    now = datetime.now(UTC)
    decided(output, "forged", scanned_at=now - timedelta(9), content_sha256="bytes")
    forget(output, before=now - timedelta(1))
    write_records(output, [matched(output, voice("first", content_sha256="bytes"))])
    compact(output)
    assert current(output)["first"].verdict == "flagged"


def test_another_users_exact_copy_keeps_the_matching_alive(output):
    decided(output, "forged")
    write_records(output, [matched(output, voice("heir", content_sha256="first"))])
    forget(output, ["/uploads/first"])
    assert "/uploads/first" not in everything_in(output)
    assert matched(output, voice("near")).fact("copy_of") == "/uploads/heir"
