"""Decisions as files for a spreadsheet. A uri starts with a slash or a scheme, so it is no formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

import numpy as np

from deepsift.pipelines.review.decided import Decided
from deepsift.pipelines.review.queue import rows_of_items
from deepsift.pipelines.review.sample import fair_sample
from deepsift.training.labels import Sampling
from deepsift.transforms.results.decisions import Choice

# Where a spreadsheet may start a cell, whichever separator it expects, and would take what follows for a formula.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@])""")


def labels_csv(decided: Decided) -> bytes:
    """The forged and the genuine items, for `evaluate`, `calibrate` and `train`."""
    return _csv(decided, "label", (item for item, d in decided.decisions.items() if d.decision != Choice.UNSURE))


def decisions_csv(decided: Decided) -> bytes:
    """Every item that has a decision or a note."""
    noted = (item for item, history in decided.histories.items() if any(entry.note for entry in history))
    return _csv(decided, "decision", {*decided.decisions, *noted})


def _csv(decided: Decided, title: str, items: Iterable[int]) -> bytes:
    text = io.StringIO()
    header = ["uri", title, "untouched", "sampling", "content_sha256", "decided_at", "note", "reviewer", "group"]
    lines = csv.DictWriter(text, header)
    lines.writeheader()
    lines.writerows(_lines(decided, title, items))
    return text.getvalue().encode("utf-8-sig")


def _lines(decided: Decided, title: str, items: Iterable[int]) -> Iterator[dict[str, str]]:
    snapshot, fair = decided.snapshot, fair_sample(decided)
    rows = rows_of_items(snapshot, items)
    followers = np.flatnonzero((decided.leaders != np.arange(len(snapshot.keys))) & ~decided.is_undecided)
    grouped = {*followers.tolist(), *decided.leaders[followers].tolist()}
    uploads = snapshot.rows.select(["uri", "content_sha256"]).take(rows).to_pylist()
    for line, item in zip(uploads, snapshot.items[rows], strict=True):
        notes = dict.fromkeys(entry.note for entry in decided.histories[item] if entry.note)
        line["note"] = _FORMULA.sub(r"\1'", "\n".join(notes))
        if item in grouped:  # near copies must stay on one side of a split
            line["group"] = snapshot.keys[decided.leaders[item]].as_py()
        if found := decided.decisions.get(item):
            line |= {
                title: found.decision,
                "untouched": " ".join(found.untouched),
                "sampling": Sampling.RANDOM if item in fair else Sampling.QUEUE,
                "decided_at": found.decided_at.isoformat(timespec="seconds"),
                "reviewer": _FORMULA.sub(r"\1'", found.reviewer or ""),
            }
        yield line
