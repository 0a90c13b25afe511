"""The dashboards' queries, on real result files with duplicate rows in them."""

from datetime import date
from pathlib import Path

import duckdb
import pytest
import sqlglot

from deepsift.transforms.results.writer import write_records
from tests.records import record

SQL = Path(__file__).parents[2] / "deploy" / "sql"


@pytest.fixture(scope="module")
def query(tmp_path_factory):
    output = tmp_path_factory.mktemp("it's results")
    rows = [
        record("forged", verdict="flagged", score=0.9, face_score=0.9),
        record("genuine", verdict="not_flagged", score=0.1, face_score=0.1),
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
    database = duckdb.connect()
    database.execute("SET VARIABLE results = ?", [str(output)])
    database.execute((SQL / "uploads.duckdb.sql").read_text())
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


@pytest.mark.parametrize("path", sorted(set(SQL.iterdir()) - {SQL / "uploads.duckdb.sql"}), ids=lambda path: path.name)
def test_bigquery_syntax(path):
    assert isinstance(sqlglot.parse_one(path.read_text(), dialect="bigquery"), sqlglot.exp.Select | sqlglot.exp.Create)
