"""The report, and one upload's case, each as one HTML file that loads nothing."""

import base64
import hashlib
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from deepsift.pipelines.report.appeal import own_history, own_part
from deepsift.pipelines.report.overview import survey, whole_records
from deepsift.pipelines.report.templates import FOLDER, environment
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.record import OUTCOMES, Record

if TYPE_CHECKING:
    from deepsift.pipelines.report.evidence import Evidence


def render_report(output: str, models: str, top: int, *, images: bool) -> str:
    overview = survey(output)
    records = whole_records(output, [row for row in overview.queue if row["score"] is not None][:top])
    script = (FOLDER / "queue.js").read_text(encoding="utf-8")
    return _render(
        "report.html",
        overview=overview,
        records=records,
        evidence=_evidence(records, models) if images and records else {},
        detectors=overview.detectors,
        outcomes=OUTCOMES,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def render_case(output: str, record: Record, models: str, *, images: bool) -> str:
    evidence = _evidence([record], models)[record.scan_id] if images and record.scores else None
    return _render("appeal.html", record=own_part(record), evidence=evidence, history=own_history(output, record))


def _evidence(records: list[Record], models: str) -> dict[str, "Evidence"]:
    from deepsift.pipelines.report.evidence import Illustrator

    illustrator = Illustrator(load_bundle(models))
    return {record.scan_id: illustrator.illustrate(record, with_still=True) for record in records}


def _render(template: str, **values: object) -> str:
    return environment().get_template(template).render(made_at=datetime.now(UTC), **values)
