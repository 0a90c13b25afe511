"""Decisions and copies in the commands, the review and the report."""

import re
import time

import pytest

from deepsift.pipelines.cli import main
from deepsift.pipelines.report import near_copies
from deepsift.pipelines.report.appeal import records_named
from deepsift.pipelines.report.page import render_case, render_report
from deepsift.transforms.common.record import Attribute
from deepsift.transforms.fingerprints.comparison import Match
from deepsift.transforms.results.decisions import read_decisions
from deepsift.transforms.results.writer import write_records
from tests.commands import wait_until
from tests.deciding import current, decide, matched, voice
from tests.pipelines.test_integration import hook  # noqa: F401
from tests.pipelines.test_serve import photo, serving
from tests.reviewing import Server


@pytest.fixture
def import_table(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("deepsift.pipelines.cli._configure_libraries", lambda _: None)

    def run(text, status=0):
        (tmp_path / "decisions.csv").write_text(text, encoding="utf-8-sig")
        assert main(["decide", f"{tmp_path}/results", f"{tmp_path}/decisions.csv"]) == status
        return "".join(capsys.readouterr())

    return run


def test_decide_reads_a_spreadsheet_once(tmp_path, import_table):
    output = f"{tmp_path}/results"
    write_records(output, [voice("a"), voice("b", uri=f"{tmp_path}/in/b", other=True), voice("c")])
    table = 'Week 9\r\nURI;Decision;Note;Untouched\r\n/uploads/a;Forged;"x; y";speech\r\nin\\b;real\r\n/uploads/c\r\n'
    assert "Stored 2 decisions and 1 note.\nPassed over 1 line" in import_table(table)
    assert "Stored 0 decisions and 0 notes; 2 held already" in import_table(table)
    log = read_decisions(output).select(["decision", "note", "untouched"]).to_pydict()
    assert log == {"decision": ["forged", "genuine"], "note": ["x; y", ""], "untouched": [["speech"], []]}
    write_records(output, [voice("new", uri="/uploads/a", source_version="2")])
    assert "/uploads/a was replaced" in import_table(table) and len(read_decisions(output)) == 2
    assert "Stored 1 decision" in import_table("uri,decision,content_sha256\n/uploads/a,withdrawn,a")
    assert read_decisions(output).to_pylist()[-1]["source_version"] == "1"


def test_decide_names_every_bad_line_and_stores_nothing(tmp_path, import_table):
    write_records(f"{tmp_path}/results", [voice("a"), voice("b", content_sha256="a"), voice("c")])
    lines = "/uploads/a,forged", "/x,forged", "gs://y/z,genuine", "/uploads/c,yes", "/uploads/b,genuine"
    said = import_table("\n".join(["uri,decision", *lines]), status=2)
    assert re.findall(r"line (\d): (.{13})", said) == [
        ("3", "no upload is "),
        ("4", "no upload is "),
        ("5", "the decision "),
        ("6", "line 2 decide"),
    ]
    assert "/x" in said and "gs://y/z" in said and not len(read_decisions(f"{tmp_path}/results"))
    assert "needs the columns" in import_table("uri,label\n/uploads/a,forged", status=2)


def test_near_copies_take_one_slot_and_follow_its_decision_and_its_undo(tmp_path):
    server = Server(tmp_path, [voice("a", 9), voice("other", 8, other=True), voice("b", 7), voice("c", 0)])
    assert (server.keys(), server.keys(name="/b")) == (["a", "other"], ["b"])
    assert "also holds for 2 edited copies" in server.get("/items/a").json["html"]
    server.decide("a", "forged", note="about a")
    assert (server.keys(), server.keys(state="forged")) == (["other"], ["a"])
    assert [(line["label"], line["group"], line["note"]) for line in server.lines("labels")] == [
        ("forged", "a", note) for note in ("about a", "", "")
    ]
    assert matched(server.output, voice("c")).fact("copy_of") == "/uploads/a"
    server.decide("c", "genuine")
    server.decide("a", None)
    assert (server.keys(), server.keys(state="forged"), server.keys(state="genuine")) == (["a", "other"], [], ["c"])
    server.decide("a", "genuine", in_sample=True)
    assert server.keys() == ["other", "b"]


@pytest.mark.parametrize(("is_copy", "is_covered"), [(False, False), (True, False), (False, True)])
def test_what_only_resembles_a_forgery_is_not_decided_along_with_it(tmp_path, monkeypatch, is_copy, is_covered):
    monkeypatch.setattr(near_copies, "compare", lambda *_: Match(0, 5, 0, 5, is_copy, is_covered, 0.1))
    server = Server(tmp_path, [voice("forgery", 9), voice("source")])
    server.decide("forgery", "forged")
    assert (server.decisions(), server.keys()) == ([("/uploads/forgery", "forged")], ["source"])


def test_known_forgeries_top_the_queue_and_the_report_whatever_their_score(tmp_path):
    server = Server(tmp_path, [voice("first"), voice("high", 9, other=True)])
    server.decide("first", "forged")
    copies = [voice("exact", -1, content_sha256="first"), voice("b", -2), voice("c", attributes=[Attribute("u", "7")])]
    server.add(*(matched(server.output, copy) for copy in copies))
    assert (
        server.keys() == ["c", "first", "high"] and "Flagged and undecided: 4." in server.get("/items").json["summary"]
    )
    assert "a moderator confirmed as forged (0." in server.get("/items/c").json["html"]
    page = render_report(server.output, "starter", 5, images=False)
    assert re.findall(r'upload-\w+"><bdi>/uploads/(\w+)', page) == ["c", "high"] and "and 3 copies" in page
    case = render_case(server.output, records_named(server.output, ["/uploads/b"])[0], "starter", images=False)
    assert "confirmed as forged" in case and "/uploads/first" not in case
    server.decide("first", "forged")
    server.decide("c", "genuine")  # which says nothing of the other copy
    assert server.keys() == ["b", "high"]


def test_a_cleared_copy_ranks_below_the_flags(tmp_path):
    server = Server(tmp_path, [voice("first", 9), voice("low", 3, other=True)])
    decide(server.output, first="genuine")
    server.add(matched(server.output, voice("copy", 9)))
    assert server.keys() == ["low", "copy"] and "Cleared: it is a copy" in server.get("/items/copy").json["html"]


def test_a_running_service_flags_copies_and_repeats(tmp_path, import_table, hook):  # noqa: F811
    with serving(f"{tmp_path}/results", "--notify", hook[0]) as service:
        first = service.scan(photo(1), name="first")
        import_table(f"uri,decision\n{first['uri']},forged")
        again = wait_until(lambda: (row := service.scan(photo(1), name="first"))["verdict"] == "flagged" and row)
        time.sleep(0.5)  # each worker keeps what it last read of the decisions for a moment
        copy = service.scan(photo(1), name="copy")
        assert copy["reasons"] == again["reasons"] == ["known_forgery"] and copy["score"] == first["score"]
        assert {"name": "copy_of", "value": first["uri"]} in copy["facts"] and "fingerprint" not in copy
        assert "fingerprint" not in service.get("/openapi.json").text
        wait_until(lambda: {event["uri"] for event in hook[1]} == {first["uri"], copy["uri"]})
    assert current(f"{tmp_path}/results")["first"].verdict == "flagged"
