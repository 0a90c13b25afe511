"""The report, and one upload's case, each as one HTML file that loads nothing."""

import base64
import contextlib
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from deepsift.pipelines.report.appeal import own_history, own_part
from deepsift.pipelines.report.original import original_of
from deepsift.pipelines.report.overview import survey, whole_records
from deepsift.pipelines.report.templates import FOLDER, environment
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.common.record import OUTCOMES, Record

if TYPE_CHECKING:
    from deepsift.pipelines.report.evidence import Evidence


def render_report(output: str, models: str, top: int, *, images: bool) -> str:
    overview = survey(output)
    rows = [row for row in overview.queue if row["rank"] >= 0][:top]
    same = [copy for row in rows for copy in row["copies"] if copy["content_sha256"] == row["content_sha256"]]
    found, ids = whole_records(output, [*rows, *same] if images else rows), {row["scan_id"] for row in rows}
    records = [record for record in found if record.scan_id in ids]
    script = (FOLDER / "queue.js").read_text(encoding="utf-8")
    return _render(
        "report.html",
        overview=overview,
        records=records,
        evidence=_evidence(records, models, found) if images and records else {},
        detectors=overview.detectors,
        outcomes=OUTCOMES,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def render_case(output: str, record: Record, models: str, *, images: bool) -> str:
    evidence = _evidence([record], models)[record.scan_id] if images and record.scores else None
    return _render("appeal.html", record=own_part(record), evidence=evidence, history=own_history(output, record))


def _evidence(records: list[Record], models: str, copies: Sequence[Record] = ()) -> dict[str, "Evidence"]:
    from deepsift.pipelines.report.evidence import Illustrator

    illustrator = Illustrator(load_bundle(models))
    return {record.scan_id: illustrator.illustrate(_still_there(record, copies), with_still=True) for record in records}


def _still_there(record: Record, copies: Sequence[Record]) -> Record:
    """If its original is gone, another upload of the same bytes gives the pictures."""
    for each in [record, *(copy for copy in copies if record.content_sha256 == (copy.content_sha256 or ""))]:
        with contextlib.suppress(OSError, UploadError):
            original_of(each)
            return each
    return record


def _render(template: str, **values: object) -> str:
    return environment().get_template(template).render(made_at=datetime.now(UTC), **values)
