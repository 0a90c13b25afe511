"""A batch pipeline over one upload, which is how a local stream scans.

Beam's local runners have no unbounded file source, scan a stream on one core, and acknowledge notices as they read.
"""

import contextlib

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import EmbeddedPythonEnvironment

from deepsift.pipelines.exits import cause_of
from deepsift.pipelines.job import Job
from deepsift.pipelines.private_names import local_pipeline
from deepsift.serving.errors import ModelError, ModelUnavailableError
from deepsift.transforms.detectors.interface import detector_named
from deepsift.transforms.results.record import Record
from deepsift.transforms.scanner import shared_scanner
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.steps import Deferred, ScanUploads, WriteRecords

Outcome = Record | Deferred

# The runner pickles its steps, so they can reach these only by name.
_due: list[Upload] = []
_outcomes: list[Outcome] = []


class SinglePipeline:
    """Built once and run for each upload, by one thread of a process."""

    def __init__(self, job: Job) -> None:
        pipeline = local_pipeline(FnApiRunner(), PipelineOptions([]))
        uploads = pipeline | beam.Impulse() | beam.FlatMap(_take)
        scanned = uploads | ScanUploads(job.settings, job.work, outlast_outages=True)
        scanned.records | WriteRecords(job.output, job.commit_seconds, job.notify) | "Stored" >> beam.Map(_report)
        scanned.deferred | "Deferred" >> beam.Map(_report)
        self._graph = pipeline.to_runner_api(default_environment=EmbeddedPythonEnvironment.default())
        self._options = pipeline.options
        if any(detector_named(name).overrides("on_speech", "on_frame") for name in job.work.detectors):
            with contextlib.suppress(Exception):  # a fault that lasts is met again by the first upload
                shared_scanner(job.settings, job.work.model_version).warm_up()

    def scan(self, upload: Upload) -> Outcome:
        """A record is stored by the time that it is returned. Only a fault that would strike every upload is raised."""
        _due[:] = [upload]
        try:
            FnApiRunner().run_via_runner_api(self._graph, self._options)
            return _outcomes[-1]
        except Exception as error:
            if isinstance(error, ModelError) and not isinstance(error, ModelUnavailableError):
                raise
            return Deferred(upload, f"its row cannot be stored: {cause_of(error)}")
        finally:
            _outcomes.clear()


def _take(_impulse: bytes) -> list[Upload]:
    return _due


def _report(outcome: Outcome) -> None:
    _outcomes.append(outcome)
