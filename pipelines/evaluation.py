"""Scanning labelled files, and setting out how the scores compare with the labels."""

import json
from collections.abc import Sequence
from typing import Any

from deepsift.pipelines.batch.run import run_batch
from deepsift.pipelines.job import Job
from deepsift.training.calibration import Scanned
from deepsift.training.labels import Example
from deepsift.training.metrics import ALL, OVERALL, detectors_in, measure, slices
from deepsift.training.plots import plots
from deepsift.transforms.common.record import from_table
from deepsift.transforms.results.reader import read_scans
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import Policy


def scan_examples(job: Job, examples: Sequence[Example], policy: Policy) -> list[Scanned]:
    """Each example with its record under `policy`. Rows already in the job's output are reused."""
    uploads = [Upload.at(example.location) for example in examples]
    if run_batch(job, uploads):
        raise OSError("some of the labelled files were not scanned")
    records = {record.scan_id: record for record in from_table(read_scans(job.output))}
    ids = [next(filter(records.__contains__, job.work.settling_ids(upload))) for upload in uploads]
    return [(example, apply_policy(records[scan_id], policy)) for example, scan_id in zip(examples, ids, strict=True)]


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
