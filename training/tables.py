"""Figures as tables for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from deepsift.training.calibration import Scanned
from deepsift.training.metrics import ALL, OVERALL, with_interval
from deepsift.transforms.common.record import Verdict

_MOST_ROWS = 16  # with the header and the notes, one screen
_LONGEST_NAME = 22
_COLUMNS = {
    "real": "real",
    "fake": "fake",
    "unjudged_fake": "unjudged",
    "auc": "AUC",
    "recall": "recall",
    "false_alarm_rate": "false alarms",
}

Figures = Mapping[str, Any]  # a row of metrics.json


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


def summary_table(rows: Sequence[Figures], detectors: Sequence[str]) -> str:
    """The verdict and each detector, then as much of the verdict's breakdown as fits."""
    named = [(name, row) for name in (OVERALL, *detectors) if (row := _headline(rows, name))]
    named += [(f"{row['by']} {row['value']}", row) for row in rows if row["score"] == OVERALL and row["by"] != ALL]
    left_out = len(named[_MOST_ROWS:])
    return _table(named[:_MOST_ROWS]) + f"\nand {left_out:,} more in metrics.json" * bool(left_out)


def comparison_table(first: Sequence[Figures], second: Sequence[Figures], detectors: Sequence[str]) -> str:
    return _table(
        [
            (f"{name} {letter}", row)
            for name in (OVERALL, *detectors)
            for letter, rows in (("A", first), ("B", second))
            if (row := _headline(rows, name))
        ]
    )


def disagreements(first: Sequence[Scanned], second: Sequence[Scanned]) -> str:
    """On the same uploads, these counts say more than two intervals that overlap."""
    flags = [
        (example.is_fake, a.verdict == Verdict.FLAGGED, b.verdict == Verdict.FLAGGED)
        for (example, a), (_, b) in zip(first, second, strict=True)
    ]
    return " ".join(
        f"Only {letter} flags {flags.count((True, *only)):,} forged and {flags.count((False, *only)):,} genuine."
        for letter, only in (("A", (True, False)), ("B", (False, True)))
    )


def _headline(rows: Sequence[Figures], name: str) -> Figures | None:
    return next((row for row in rows if (row["score"], row["by"]) == (name, ALL) and row["real"] + row["fake"]), None)


def _table(named: Sequence[tuple[str, Figures]]) -> str:
    cells = [[name[:_LONGEST_NAME], *(with_interval(row, column) for column in _COLUMNS)] for name, row in named]
    return aligned([["", *_COLUMNS.values()], *cells])
