"""Scanning labelled files, and setting out how the scores compare with the labels."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow.compute as pc

from deepsift.pipelines.batch.run import run_batch
from deepsift.pipelines.job import Job
from deepsift.pipelines.report.overview import whole_records
from deepsift.training.calibration import Scanned
from deepsift.training.labels import Example
from deepsift.training.metrics import ALL, OVERALL, detectors_in, measure, slices
from deepsift.training.plots import plots
from deepsift.transforms.common.record import Record
from deepsift.transforms.results.current import SCAN_KEYS
from deepsift.transforms.results.reader import read_scans
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import Policy
from deepsift.transforms.work import Work


def scan_examples(job: Job, examples: Sequence[Example], policy: Policy, results: str | None) -> list[Scanned]:
    """Each example with its record under `policy`. Rows already in `results` or in the job's output are reused."""
    uploads = {example: Upload.at(example.location) for example in examples}
    records = _settled(results, uploads, job.work) if results and results != job.output else {}
    if due := {example: upload for example, upload in uploads.items() if example not in records}:
        if run_batch(job, list(due.values())):
            raise OSError("some of the labelled files were not scanned")
        records |= _settled(job.output, due, job.work)
    return [(example, apply_policy(records[example], policy)) for example in examples]


def _settled(results: str, uploads: Mapping[Example, Upload], work: Work) -> dict[Example, Record]:
    """The stored rows that a scan into that folder would not make again."""
    ids = {example: list(work.settling_ids(upload)) for example, upload in uploads.items()}
    rows = read_scans(results, SCAN_KEYS).filter(pc.field("scan_id").isin([i for some in ids.values() for i in some]))
    records = {record.scan_id: record for record in whole_records(results, rows.to_pylist())}
    return {e: record for e, some in ids.items() if (record := next(filter(None, map(records.get, some)), None))}


def write_evaluation(scanned: Sequence[Scanned], folder: str) -> list[dict[str, Any]]:
    """Write the figures and plots, and give the figures."""
    parts = list(slices(scanned))
    rows = [
        {
            "score": part.score,
            "by": part.by,
            "value": part.value,
            "abstained": part.abstained,
            "failed": part.failed,
            **measure(part.judged),
        }
        for part in parts
    ]
    versions = {name: getattr(scanned[0][1], name) for name in ("model_version", "policy_version")}
    storage.write_atomically(f"{folder}/metrics.json", json.dumps({**versions, "metrics": rows}, indent=2).encode())
    headline = [OVERALL, *detectors_in(scanned)]
    for name, png in plots({part.score: part.judged for part in parts if part.by == ALL and part.score in headline}):
        storage.write_atomically(f"{folder}/{name}", png)
    return rows
