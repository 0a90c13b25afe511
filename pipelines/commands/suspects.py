"""The last lines of a scan: its most suspect uploads, and what to run next."""

import shlex
from datetime import datetime
from typing import Any

import pyarrow.compute as pc

from deepsift.pipelines.report.near_copies import with_ranks
from deepsift.pipelines.terminal import printable, score_text
from deepsift.transforms.common.record import Verdict
from deepsift.transforms.results.layout import result_files
from deepsift.transforms.results.reader import read_files
from deepsift.transforms.sources import storage

_MOST_FLAGGED, _MOST_UNFLAGGED = 10, 3


def print_suspects(output: str, since: datetime) -> None:
    folder = storage.absolute(output)
    top: dict[str, dict[str, Any]] = {}
    columns = ["uri", "score", "verdict", "reasons", "facts", "scanned_at"]
    for _, table in read_files(folder, columns, since_ns=int(since.timestamp() * 1e9)):
        scored = with_ranks(table).filter((pc.field("scanned_at") >= since) & (pc.field("rank") >= 0))
        top |= {row["uri"]: row for row in scored.sort_by([("rank", "descending")])[:_MOST_FLAGGED].to_pylist()}
        top = dict(sorted(top.items(), key=lambda item: (-item[1]["rank"], item[0]))[:_MOST_FLAGGED])
    flagged = [row for row in top.values() if row["verdict"] == Verdict.FLAGGED]
    if top:
        print("\nMost suspect:" if flagged else "\nNothing was flagged. The highest scores:")
    for row in flagged or list(top.values())[:_MOST_UNFLAGGED]:
        reasons = f"  ({', '.join(row['reasons']).replace('_', ' ')})" * bool(row["reasons"])
        print(f"  {score_text(row['score']):4}  {printable(row['uri'])}{reasons}")
    if top or result_files(folder):
        print(f"Next, to see the evidence: deepsift review {printable(shlex.quote(output))}")
