"""Decisions as labels for `evaluate`, `calibrate` and `train`."""

import csv
import io
import re
from collections.abc import Mapping

from deepsift.pipelines.review.index import Snapshot
from deepsift.pipelines.review.queue import rows_of_items
from deepsift.training.labels import Sampling
from deepsift.transforms.results.decisions import Choice, Decision

# Where a spreadsheet may start a cell, whichever separator it expects, and would take what follows for a formula.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@])""")


def labels_csv(snapshot: Snapshot, decisions: Mapping[int, Decision]) -> bytes:
    """A line for each item that is forged or genuine. A uri starts with a slash or a scheme, so it is no formula."""
    labelled = (item for item, found in decisions.items() if found.decision in (Choice.FORGED, Choice.GENUINE))
    rows = snapshot.leading_rows(rows_of_items(snapshot, labelled))
    text = io.StringIO()
    lines = csv.writer(text)
    lines.writerow(["uri", "label", "untouched", "sampling", "content_sha256", "decided_at", "note"])
    uploads = snapshot.rows.select(["uri", "content_sha256"]).take(rows).to_pylist()
    for upload, item in zip(uploads, snapshot.items[rows], strict=True):
        found = decisions[item]
        lines.writerow(
            [
                upload["uri"],
                found.decision,
                " ".join(found.untouched),
                Sampling.RANDOM if found.in_sample else Sampling.QUEUE,
                upload["content_sha256"],
                found.decided_at.isoformat(timespec="seconds"),
                _FORMULA.sub(r"\1'", found.note),
            ]
        )
    return text.getvalue().encode("utf-8-sig")
