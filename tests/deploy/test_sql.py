"""The dashboards' queries, on real result files with duplicate rows in them."""

import json
import shutil
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
import sqlglot

from deepsift.pipelines.report.overview import survey
from deepsift.transforms.common.record import SCHEMA, DetectorScore
from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.reader import read_files, read_results
from deepsift.transforms.results.writer import write_records
from tests.records import NOON, record

SQL = Path(__file__).parents[2] / "deploy" / "sql"
FORGED = {"scores": [DetectorScore("toy", 0.9, 4)], "reasons": ["toy_seen", "declares_ai"], "content_sha256": "ab"}


def with_views(output, dialect="duckdb"):
    """BigQuery's views run too, as sqlglot translates them."""
    database = duckdb.connect()
    database.execute("SET VARIABLE results = ?", [str(output)])
    views = (SQL / f"uploads.{dialect}.sql").read_text()
    if dialect == "bigquery":
        database.register("stored", pa.concat_tables(table for _, table in read_files(str(output), None)))
        database.execute("CREATE SCHEMA deepsift; CREATE TABLE deepsift.results AS FROM stored; USE deepsift")
        views = ";".join(sqlglot.transpile(views, "bigquery", "duckdb"))
    return database.execute(views)


@pytest.fixture(scope="module")
def query(tmp_path_factory):
    output = tmp_path_factory.mktemp("it's results")
    rows = [
        record("forged", verdict="flagged", score=0.9, face_score=0.9, **FORGED),
        record("genuine", verdict="not_flagged", score=0.1, face_score=0.1, content_sha256="ab"),
        record("cleared", verdict="flagged", score=0.6),
        record("cut", status="partial", error_code="truncated", verdict="not_flagged", score=0.2),
        record("blank", verdict="inconclusive"),
        record("text", status="failed", error_code="not_media"),
    ]
    write_records(str(output), rows)
    write_records(str(output), rows[:2])  # an overlapping job
    write_records(
        str(output), [record("cleared", scan_id="other", hours=24, model_version="n", verdict="not_flagged", score=0.3)]
    )
    database = with_views(output)
    return lambda name: database.execute((SQL / f"{name}.sql").read_text()).fetchall()


def test_each_upload_counts_once_and_a_partial_one_not_as_checked(query):
    assert query("daily_flag_rate") == [(date(2026, 3, 1), 6, 1, 2, 1, 1, 1, pytest.approx(1 / 3))]


def test_the_queue_and_the_failures(query):
    assert [row[0] for row in query("review_queue")] == ["/uploads/forged", "/uploads/cut"]
    assert [row[:3] for row in query("failure_causes")] == [("failed", "not_media", 1), ("partial", "truncated", 1)]


def test_a_rescan_is_not_latency(query):
    assert query("latency") == [(date(2026, 3, 1), 6, 60, 60, 60)]


def test_drift_is_by_version(query):
    assert [(row[0], *row[3:6]) for row in query("drift")] == [("m", 2, 0.5, 0.5), ("n", 1, 0, None)]


def test_reasons_reuploads_and_drift_name_no_detector(query):
    assert [row[:3] for row in query("reasons")] == [("declares_ai", 1, 0), ("toy_seen", 1, 1)]
    assert [row[:4] for row in query("reuploads")] == [("ab", 2, 1, 0.9)]
    assert [row[3:] for row in query("branch_drift")] == [("toy", 1, 1, 0.9)]


def test_the_queue_and_drift_leave_out_no_detector(query):
    assert [row[-1] for row in query("drift")] == ["toy=0.9", None]
    assert [{"branch": "toy", "score": 0.9, "judged_seconds": 4}] in query("review_queue")[0]
    for name in "drift", "review_queue":
        sql = (SQL / f"{name}.sql").read_text()
        assert [column for column in SCHEMA.names if column.endswith("_score") and column not in sql] == []


def test_the_library_the_report_and_both_views_agree_on_the_current_row(tmp_path):
    long_ago, narrowed = NOON - timedelta(days=900), "detectors=speech"
    superseded_and_current = {
        "/touched": ({}, {"source_version": "2", "hours": 1}),
        "/replaced by an older file": ({}, {"source_version": "0", "uploaded_at": long_ago, "hours": 1}),
        "gs://b/announced out of order": ({"source_version": "9", "uploaded_at": long_ago, "hours": 1}, {}),
        "/found later": ({"source_version": "missing", "uploaded_at": None}, {"hours": 1}),
        "/deleted later": ({"source_version": "missing", "uploaded_at": None, "hours": 1}, {}),
        "/narrowed later": ({"scope": narrowed, "hours": 1}, {}),
        "/flagged by a narrowed scan": ({}, {"scope": narrowed, "verdict": "flagged", "hours": 1}),
        "/replaced, then narrowed": ({}, {"source_version": "2", "scope": narrowed, "hours": 1}),
        "/new weights": ({}, {"model_version": "n", "hours": 30}),
        "/at the same moment": ({}, {}),
    }
    for uri, (superseded, current) in superseded_and_current.items():
        rows = [record(f"wins {uri}", uri=uri, **current), record(f"loses {uri}", uri=uri, **superseded)]
        write_records(str(tmp_path), [replace(row, verdict=row.verdict or "not_flagged") for row in rows * 2])
    lifted = record("loses /narrowed later", uri="/narrowed later", scope=narrowed, verdict="flagged", hours=0.5)
    write_records(str(tmp_path), [lifted])
    expected = sorted(f"wins {uri}" for uri in superseded_and_current)
    for _ in "before", "after compaction":
        assert sorted(read_results(tmp_path)["scan_id"].to_pylist()) == expected
        assert sorted(row["scan_id"] for row in survey(str(tmp_path)).queue) == expected
        for dialect in "duckdb", "bigquery":
            rows = with_views(tmp_path, dialect).execute("SELECT scan_id FROM uploads ORDER BY 1").fetchall()
            assert [scan_id for (scan_id,) in rows] == expected
        compact(str(tmp_path))


@pytest.mark.parametrize(("dialect", "is_mixed"), [("duckdb", False), ("duckdb", True), ("bigquery", True)])
def test_rows_of_schema_1_read_as_in_the_library(tmp_path, dialect, is_mixed):
    shutil.copytree(Path(__file__).parents[1] / "transforms/format-1-scan", tmp_path, dirs_exist_ok=True)
    if is_mixed:
        write_records(str(tmp_path), [record(verdict="flagged", media_type="image", **FORGED)])
    database, columns = with_views(tmp_path, dialect), ["uri", "media_type", "scores", "reasons", "facts", "scope"]
    rows = database.sql(f"SELECT {', '.join(columns)} FROM uploads ORDER BY uri").to_arrow_table().to_pylist()
    assert rows == read_results(tmp_path, columns).sort_by("uri").to_pylist()
    assert [row["media_type"] for row in rows[-3:]] == [None, "video", "audio"]
    answers = {
        path.stem: database.execute(path.read_text()).fetchall() for path in SQL.glob("*.sql") if "." not in path.stem
    }
    assert "speech" in {row[3] for row in answers["branch_drift"]}
    assert len(answers["reasons"]) == 2 * is_mixed


def test_the_duckdb_view_has_the_columns_of_the_record(tmp_path):
    write_records(str(tmp_path), [record()])
    view = with_views(tmp_path).sql("SELECT * EXCLUDE (scan_date, upload_date, latency_seconds) FROM uploads")
    expected = duckdb.from_arrow(SCHEMA.empty_table().drop_columns("fingerprint"))
    assert (view.columns, view.types) == (expected.columns, expected.types)


def test_the_bigquery_table_has_the_columns_of_the_record():
    scalars = {
        "STRING": pa.string(),
        "BYTES": pa.binary(),
        "FLOAT": pa.float64(),
        "INTEGER": pa.int64(),
        "TIMESTAMP": pa.timestamp("us", "UTC"),
    }

    def as_arrow(column):
        kind = scalars.get(column["type"]) or pa.struct(map(as_arrow, column["fields"]))
        return pa.field(column["name"], pa.list_(kind) if column.get("mode") == "REPEATED" else kind)

    assert pa.schema(map(as_arrow, json.loads((SQL.parent / "terraform/results_schema.json").read_text()))) == SCHEMA


@pytest.mark.parametrize("path", sorted(set(SQL.iterdir()) - {SQL / "uploads.duckdb.sql"}), ids=lambda path: path.name)
def test_bigquery_syntax(path):
    assert {type(part) for part in sqlglot.parse(path.read_text(), "bigquery")} <= {
        sqlglot.exp.Select,
        sqlglot.exp.Create,
    }
