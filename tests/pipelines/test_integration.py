"""`check`, `scan` with a platform's storage and alerts, `query` and `forget`, run as a user runs them."""

import base64
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from deepsift.transforms import read_results
from deepsift.transforms.bundles import load_bundle, save_bundle
from deepsift.transforms.common.record import SCHEMA, Attribute
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources import links, storage
from deepsift.transforms.work import model_version
from tests import media
from tests.commands import by_name, run, running, totals, wait_until
from tests.records import bundle_with, judged, record
from tests.servers import web_server
from tests.traces import everything_in
from tests.transforms.test_provenance import FILES

CHEAP = ["--detectors", "provenance"]
DECLARED = FILES["aigc mp4"][0]


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("DEEPSIFT_WEBHOOK_SECRET", base64.b64encode(bytes(32)).decode())
    events = []
    with web_server(lambda request: events.append(json.loads(request.body)) or (200, {}, b"")) as url:
        yield url, events


def test_check_explains_each_file_and_stores_nothing(tmp_path):
    (tmp_path / "made\x1b[2J.mp4").write_bytes(DECLARED)
    (tmp_path / "text.mp4").write_text("text")
    with web_server(lambda _: (403, {}, b"")) as url:
        done = run("check", ".", "text.mp4", f"{url}/a.mp4?sig=SECRET", *CHEAP, cwd=tmp_path, status=1)
    assert "made\\x1b[2J.mp4: flagged" in done.stdout and "Flagged because" in done.stdout
    assert done.stdout.count("text.mp4: failed\n  It could not be checked: a text file") == 1
    assert done.stderr.startswith(f"deepsift: not checked: {url}/a.mp4: the server answered 403")
    assert len(list(tmp_path.iterdir())) == 2


def test_check_prints_records_without_beam():
    code = "import sys; from deepsift.pipelines.cli import main; main(); assert 'apache_beam' not in sys.modules"
    line = subprocess.check_output([sys.executable, "-c", code, "check", media.SAMPLE, "--json", *CHEAP])
    assert [*json.loads(line), "fingerprint"] == SCHEMA.names


def test_a_platform_from_its_list_to_an_erasure(tmp_path, s3_bucket, hook):
    output, (url, events) = f"{s3_bucket}/results", hook
    save_bundle(load_bundle(), f"{s3_bucket}/bundle")
    for name, content in {"made.mp4": DECLARED, "signed.mp4": media.SAMPLE.read_bytes()}.items():
        storage.write_atomically(f"{s3_bucket}/{name}", content)
    signed = storage.filesystem(s3_bucket).url(f"{s3_bucket}/signed.mp4")
    options = ["--output", output, "--models", f"{s3_bucket}/bundle", "--notify", url, "--workers", 1, *CHEAP]
    with web_server(lambda request: (200, {}, DECLARED) if "fresh" in request.path else (403, {}, b"")) as site:

        def scan(signature, *more, status):
            rows = f"uri,user\n{s3_bucket}/made.mp4,7\n{signed},8\n{site}/late.mp4?Signature={signature},9\n"
            (tmp_path / "uploads.csv").write_text(rows)
            return run("scan", f"@{tmp_path}/uploads.csv", *options, *more, status=status)

        first = scan("stale", "--verbose", status=1)
        assert totals(first.stdout)["remaining"] == 1 and "Signature" not in first.stdout + first.stderr
        assert f"{s3_bucket}/made.mp4  (declares ai)\nNext" in first.stdout
        plan = totals(scan("fresh", "--dry-run", status=0).stdout)
        assert plan == {"due": 1, "skipped": 2, "bytes due": len(DECLARED)}
        assert totals(scan("fresh", status=0).stdout)["skipped"] == 2

    rows = by_name(read_results(output).to_pylist())
    assert [(event["scan_id"], event["attributes"]) for event in events] == [
        (rows[name]["scan_id"], [{"key": "user", "value": user}])
        for name, user in (("made.mp4", "7"), ("late.mp4", "9"))
    ]
    assert "Signature" not in f"{rows} {events}"
    assert json.loads(run("query", output, "reuploads", "--json").stdout)["flagged"] == 2
    assert run("forget", output, "--attribute", "user=7", "--uri", signed).stdout == "Removed 2 rows.\n"
    assert read_results(output)["uri"].to_pylist() == [f"{site}/late.mp4"]


def test_a_watched_folder_sends_events(tmp_path, hook):
    url, events = hook
    (tmp_path / "made.mp4").write_bytes(DECLARED)
    with running("watch", tmp_path, "--output", tmp_path, "--settle-seconds", 0.1, "--notify", url, *CHEAP):
        wait_until(lambda: events)
    assert events[0]["scan_id"] == read_results(tmp_path)["scan_id"][0].as_py()


@pytest.fixture
def results(tmp_path):
    folder = tmp_path / "it's [1]"
    write_records(str(folder), [record("a\nb", verdict="flagged", score=0.75)])
    return folder


def test_query_prints_a_table(results):
    table = run("query", results, "SELECT uri, score, upload_date FROM uploads").stdout
    assert table == "uri            score  upload_date\n/uploads/a\\nb  0.75   2026-03-01\n"


def test_query_prints_every_column_as_valid_json(results):
    sql = "SELECT uri, 1 AS uri, 2 AS uri_1, 'nan'::DOUBLE AS x, [{a: 'inf'::DOUBLE}] AS y, score FROM uploads"
    row = json.loads(run("query", results, sql, "--json").stdout)
    assert row == {"uri": "/uploads/a\nb", "uri_2": 1, "uri_1": 2, "x": None, "y": [{"a": None}], "score": 0.75}


def test_query_does_not_round_a_score_up_to_the_threshold(results):
    assert run("query", results, "SELECT 0.49999999::DOUBLE AS score").stdout == "score\n0.499999\n"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_a_query_that_is_ended_leaves_no_rows_behind(results, tmp_path, monkeypatch, ending):
    (spill := tmp_path / "spill").mkdir()
    monkeypatch.setenv("TMPDIR", str(spill))
    sql = "SET memory_limit = '60MB'; SELECT uri, range FROM uploads, range(200_000_000) ORDER BY hash(range)"
    with running("query", results, sql) as query:
        wait_until(lambda: list(spill.glob("*/*")))
        os.killpg(query.pid, ending)
        assert query.communicate(timeout=60)[0] == ""
    assert not list(spill.iterdir())


def test_forget_says_what_comes_close_and_finds_a_link_in_any_spelling(tmp_path):
    link = "https://b.example/a.mp4"
    presigned = f"{link}#query-6e9ec41c835cccf0"  # as 0.2.0 named it
    rows = [record(uri, uri=uri) for uri in (link, presigned, "/old/B.mov")]
    write_records(str(tmp_path), [*rows, record(attributes=[Attribute("user", "007"), Attribute("Owner", "9")])])
    wrong = ["--attribute", "user=7", "--attribute", "usr=8", "--uri", "/new/b.mp4"]
    done = run("forget", tmp_path, *wrong, "--uri", f"{link}?X-Amz-Signature=0&x-id=GetObject")
    assert done.stdout == "Removed 2 rows.\n" and done.stderr.splitlines() == [
        "deepsift: no upload is stored as /new/b.mp4; close to it: /old/B.mov",
        "deepsift: no upload has the attribute user=7; close to it: user=007",
        "deepsift: no upload has the attribute usr=8; the keys are: Owner, user",
    ]
    assert run("forget", tmp_path, "--attribute", "OWNER=9").stderr == "" and len(read_results(tmp_path)) == 1


def test_forget_erases_one_version_of_a_link_by_its_stored_name_and_all_by_the_link(tmp_path):
    link = "https://b.example/a.mp4?token=A"
    names = [links.name_of_file(link, version) for version in "123"]
    write_records(str(tmp_path), [record(name, uri=name) for name in names])
    assert [run("forget", tmp_path, "--uri", name).stdout for name in (names[0], link)] == [
        "Removed 1 row.\n",
        "Removed 2 rows.\n",
    ]


def test_forget_finds_an_upload_by_what_a_later_list_said_of_it(tmp_path):
    (tmp_path / "a.mp4").write_bytes(DECLARED)
    (tmp_path / "list.csv").write_text("uri,USER\na.mp4,7\n./a.mp4,8\n")
    for given in "a.mp4", "@list.csv":
        run("scan", given, "--output", "results", "--workers", 1, *CHEAP, cwd=tmp_path)
    assert run("forget", tmp_path / "results", "--attribute", "user=8").stdout.startswith("Removed 1 row, ")
    assert "a.mp4" not in everything_in(tmp_path / "results")


def test_rescore_sends_events(tmp_path, hook):
    (url, events), starter = hook, load_bundle()
    save_bundle(replace(starter, policy=starter.policy | bundle_with(1).policy), str(tmp_path / "strict"))
    write_records(str(tmp_path / "results"), [judged("a", 2, model_version=model_version(starter))])
    done = run("rescore", tmp_path / "results", "--models", tmp_path / "strict", "--notify", url)
    assert done.stdout.endswith("Sent 1 event.\n") and [event["verdict"] for event in events] == ["flagged"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["query", "queue"], "one of branch_drift"),
        (["query", "SELECT nothing FROM uploads"], '"nothing" not found'),
        (["forget"], "say what to erase"),
        (["forget", "--attribute", "user=7", "--older-than", "1"], "either"),
        (["forget", "--attribute", "user"], "KEY=VALUE"),
    ],
)
def test_wrong_use_gets_one_line_and_loses_nothing(results, arguments, words):
    (line,) = run(arguments[0], results, *arguments[1:], status=2).stderr.splitlines()
    assert words in line and len(read_results(results)) == 1
