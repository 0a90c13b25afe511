"""The report as one HTML file that loads nothing."""

import base64
import hashlib
from datetime import UTC, datetime
from pathlib import Path

import jinja2
import numpy as np

from deepsift.pipelines.report import wording
from deepsift.pipelines.report.overview import survey, whole_records
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.results.record import OUTCOMES, Record, Segment, Span

_FOLDER = Path(__file__).parent
_TIMELINE_SLOTS = 300


def render_report(output: str, models: str, top: int, *, images: bool) -> str:
    overview = survey(output)
    records = whole_records(output, [row for row in overview.queue if row["score"] is not None][:top])
    evidence = {}
    if images and records:
        from deepsift.pipelines.report.evidence import Illustrator

        illustrator = Illustrator(load_bundle(models))
        evidence = {record.scan_id: illustrator.illustrate(record) for record in records}
    script = (_FOLDER / "queue.js").read_text(encoding="utf-8")
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {
        "words": lambda code: code.replace("_", " "),
        "number": "{:,}".format,
        "score": lambda score: "" if score is None else f"{score:.2f}",
    }
    return pages.get_template("report.html").render(
        overview=overview,
        records=records,
        evidence=evidence,
        wording=wording,
        stretches=stretches,
        branches=overview.branches,
        outcomes=OUTCOMES,
        made_at=datetime.now(UTC),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def stretches(record: Record, parts: list[Span] | list[Segment]) -> list[tuple[float, float]]:
    """The start and width, in percent, of what `parts` cover. However many they are, these are few."""
    covered = np.zeros(_TIMELINE_SLOTS + 2, bool)
    per_second = _TIMELINE_SLOTS / max(
        [record.duration_seconds or 0.0, 1e-3, *(span.end_seconds for span in record.spans)]
    )
    for part in parts:
        start, end = np.clip(
            [part.start_seconds * per_second, part.end_seconds * per_second], 0, _TIMELINE_SLOTS - 1
        ).astype(int)
        covered[1 + start : 2 + end] = True
    edges = np.flatnonzero(np.diff(covered)) * 100 / _TIMELINE_SLOTS
    return [(round(start, 2), round(end - start, 2)) for start, end in edges.reshape(-1, 2).tolist()]
