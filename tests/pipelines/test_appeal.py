"""`report --uri`: one upload's case, and nothing of anyone else's."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest

from deepsift.pipelines.arguments import build_parser
from deepsift.pipelines.commands.results import report
from deepsift.pipelines.exits import UsageError
from deepsift.transforms.common.record import Attribute, Fact
from deepsift.transforms.results.decisions import Decision, add_decisions
from deepsift.transforms.results.writer import write_records
from tests.records import NOON, judged, record

OURS = replace(judged("ours", 9, attributes=[Attribute("account", "appellant")]), reasons=["vocoder_comb"])
COPY = judged("stranger.mp4", 9, content_sha256="ours", attributes=[Attribute("account", "stranger")])


def decide(folder, minute, rows, **said):
    at = NOON + timedelta(minutes=minute)
    keys = [{name: getattr(row, name) for name in ("uri", "source_version", "content_sha256")} for row in rows]
    add_decisions(str(folder), [Decision(**key, **said, decided_at=at) for key in keys], [NOON] * len(rows))


def case_of(folder, uri):
    report(build_parser().parse_args(["report", str(folder), "--uri", uri, "--output", str(folder / "case.html")]))
    return (folder / "case.html").read_text()


def test_a_case_has_explanations_versions_and_the_history_in_order(tmp_path):
    write_records(str(tmp_path), [OURS])
    decide(tmp_path, 1, [OURS], decision="forged", reviewer="<b>Ana</b>", note="robotic <i>")
    decide(tmp_path, 2, [OURS], decision=None, reviewer="Ben", note="asked for the source", is_note=True)
    decide(tmp_path, 3, [OURS], decision=None)
    decide(tmp_path, 4, [OURS], decision="genuine", reviewer="Ben")
    page = case_of(tmp_path, OURS.uri)
    assert re.findall(r"<b>(.*?)</b>\s+by <bdi.*?>(.*?)<", page) == [
        ("Marked forged", "&lt;b&gt;Ana&lt;/b&gt;"),
        ("Note", "Ben"),
        ("Decision withdrawn", "an unnamed reviewer"),
        ("Marked genuine", "Ben"),
    ]
    expected = "robotic &lt;i&gt;", "in a real voice", "appellant", OURS.model_version, OURS.policy_version
    assert [text for text in expected if text not in page] == []


def test_a_case_says_nothing_of_other_uploads(tmp_path):
    earlier = replace(OURS, scan_id="old", source_version="0", content_sha256="old", scanned_at=NOON - timedelta(1))
    ours = replace(OURS, facts=[Fact("copy_of", COPY.uri)])
    write_records(str(tmp_path), [ours, COPY, earlier, judged("stranger.png", 20)])
    decide(tmp_path, 0, [earlier], decision="unsure", reviewer="stranger's reviewer")
    decide(tmp_path, 1, [COPY], decision="genuine", note="the stranger filmed it")
    decide(tmp_path, 2, [COPY, ours], decision="forged", note="the stranger posted it too")
    page = case_of(tmp_path, OURS.uri)
    assert "stranger" not in page and page.count("withheld") == 2 and "Marked forged" in page


def test_a_file_listed_for_two_users_shows_neither(tmp_path):
    write_records(str(tmp_path), [replace(OURS, attributes=OURS.attributes + COPY.attributes)])
    decide(tmp_path, 1, [OURS], decision="forged", note="the stranger posted it too")
    assert not re.search("stranger|appellant", case_of(tmp_path, OURS.uri))


def test_an_upload_is_named_as_it_was_for_the_scan(tmp_path, monkeypatch):
    failed = record("failed", uri=f"{tmp_path}/a.mp4", status="failed", error_code="empty", error_message="no bytes")
    write_records(str(tmp_path), [failed, judged("sent", 1, uri="upload:0a1b/clip.mp4")])
    monkeypatch.chdir(tmp_path)
    report(build_parser().parse_args(["report", ".", "--uri", "a.mp4"]))
    assert "could not be checked" in (tmp_path / "case-failed.html").read_text()
    assert "Nobody has decided" in case_of(tmp_path, "upload:0a1b/clip.mp4")
    with pytest.raises(UsageError, match=r"no upload is stored as b\.mp4"):
        case_of(tmp_path, "b.mp4")
    with pytest.raises(UsageError, match="--output"):
        report(build_parser().parse_args(["report", "."]))
