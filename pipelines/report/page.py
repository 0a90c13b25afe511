"""The report as one HTML file that loads nothing."""

import base64
import hashlib
from datetime import UTC, datetime

from deepsift.pipelines.report.overview import survey, whole_records
from deepsift.pipelines.report.templates import FOLDER, environment
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.results.record import OUTCOMES


def render_report(output: str, models: str, top: int, *, images: bool) -> str:
    overview = survey(output)
    records = whole_records(output, [row for row in overview.queue if row["score"] is not None][:top])
    evidence = {}
    if images and records:
        from deepsift.pipelines.report.evidence import Illustrator

        illustrator = Illustrator(load_bundle(models))
        evidence = {record.scan_id: illustrator.illustrate(record) for record in records}
    script = (FOLDER / "queue.js").read_text(encoding="utf-8")
    return (
        environment()
        .get_template("report.html")
        .render(
            overview=overview,
            records=records,
            evidence=evidence,
            branches=overview.branches,
            outcomes=OUTCOMES,
            made_at=datetime.now(UTC),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
