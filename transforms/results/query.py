"""Running SQL on a results folder, with DuckDB."""

import contextlib
import glob
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from deepsift.transforms.results.decisions import decision_files
from deepsift.transforms.results.layout import result_files
from deepsift.transforms.sources import storage

_SQL = Path(__file__).parent / "sql"
_ROWS_AT_ONCE = 1000
_SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "memory_limit": "500MB", "threads": 2}


def shipped_queries() -> dict[str, str]:
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(_SQL.glob("*.sql")) if "." not in path.stem}


@contextlib.contextmanager
def run_query(output: str, sql: str) -> Iterator[pa.RecordBatchReader]:
    """The rows that `sql` gives on the shipped views. What exceeds the memory limit goes to a temporary folder."""
    with (
        _spill_folder() as spill,
        duckdb.connect(config=_SETTINGS | {"temp_directory": spill}) as database,
    ):
        if storage.is_remote(output):
            database.register_filesystem(storage.filesystem(output))
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        database.execute("SET VARIABLE results = ?", [glob.escape(output)])
        yield _rows(database, output, sql)


@contextlib.contextmanager
def _spill_folder() -> Iterator[str]:
    """It holds rows, which no erasure could reach. A shell removes it when its pipe closes, even after a kill."""
    folder, script = tempfile.mkdtemp(prefix="deepsift-"), 'trap "" HUP INT TERM; read _; rm -rf -- "$0"'
    with subprocess.Popen(["/bin/sh", "-c", script, folder], stdin=subprocess.PIPE, process_group=0):
        yield folder


def _rows(database: duckdb.DuckDBPyConnection, output: str, sql: str) -> pa.RecordBatchReader:
    while True:
        files = set(result_files(output))
        try:
            database.execute((_SQL / "uploads.duckdb.sql").read_text(encoding="utf-8"))
            if decision_files(output):
                database.execute((_SQL / "decisions.duckdb.sql").read_text(encoding="utf-8"))
            rows = database.sql(sql)
            return pa.table({}).to_reader() if rows is None else rows.to_arrow_reader(_ROWS_AT_ONCE)
        except (duckdb.Error, OSError):
            if files <= set(result_files(output)):  # else a compaction took a file from under the query
                raise
