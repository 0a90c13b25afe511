"""`deepsift query`."""

import argparse
import itertools
import json
import math
import signal
from collections.abc import Iterator
from datetime import date
from decimal import Decimal

import duckdb
import pyarrow as pa

from deepsift.pipelines.commands.results import results_folder
from deepsift.pipelines.exits import DONE, UsageError
from deepsift.pipelines.terminal import printable
from deepsift.transforms.results.query import run_query, shipped_queries

_MEASURED_ROWS = 1000  # set the columns' widths; the rest is streamed


def query(arguments: argparse.Namespace) -> int:
    shipped = shipped_queries()
    if arguments.sql not in shipped and len(arguments.sql.split()) < 2:
        raise UsageError(f"there is no query named {arguments.sql!r}; give SQL, or one of {', '.join(shipped)}")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python would not notice Ctrl-C until DuckDB gave a row
    try:
        with run_query(results_folder(arguments), shipped.get(arguments.sql, arguments.sql)) as answer:
            for line in _json_lines(answer) if arguments.json else _table(answer):
                print(line)
    except duckdb.Error as error:
        is_mistake = isinstance(error, duckdb.ParserException | duckdb.BinderException | duckdb.CatalogException)
        raise (UsageError if is_mistake else OSError)(" ".join(str(error).partition("\n\n")[0].split())) from error
    return DONE


def _json_lines(answer: pa.RecordBatchReader) -> Iterator[str]:
    names = _distinct(answer.schema.names)
    return (json.dumps(_plain(row)) for batch in answer for row in batch.rename_columns(names).to_pylist())


def _distinct(names: list[str]) -> list[str]:
    """A name that is repeated gets the first free number, as in `uri_1`."""
    distinct: list[str] = []
    for name in names:
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        distinct.append(next(new for new in numbered if new not in names + distinct) if name in distinct else name)
    return distinct


def _table(answer: pa.RecordBatchReader) -> Iterator[str]:
    columns = ([map(_cell, column.to_pylist()) for column in batch.columns] for batch in answer)
    rows = (row for batch in columns for row in zip(*batch, strict=True))
    top = [answer.schema.names, *itertools.islice(rows, _MEASURED_ROWS)]
    widths = [max(map(len, column)) for column in zip(*top, strict=True)]
    for row in itertools.chain(top, rows):
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _cell(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(_plain(value))
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float):
        return f"{min(value, 0.499999) if value < 0.5 else value:.6g}"  # rounding must not lift a score to a flag
    return "" if value is None else printable(str(value))


def _plain(value: object) -> object:
    """As JSON can hold it, which has no NaN and no infinity."""
    match value:
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_plain, value))
        case float():
            return value if math.isfinite(value) else None
        case Decimal():  # DuckDB's counts and sums
            return int(value) if value == int(value) else float(value)
        case bytes():
            return value.hex()
        case None | int() | str():
            return value
    return value.isoformat() if isinstance(value, date) else str(value)
