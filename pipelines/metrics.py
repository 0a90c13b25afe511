"""The Prometheus metrics of `serve` and `watch`. They are counted in the main process, and name no upload."""

import math
import threading
import time
from collections.abc import Callable, Collection, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from deepsift.transforms.common.record import OUTCOMES
from deepsift.transforms.jobs.attempts import Deferred, Outcome
from deepsift.transforms.results.outbox import event_notes

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 15, 60, 300, 1800, 7200)

READY = threading.Event()  # the models are loaded, and the process is not stopping
REGISTRY = CollectorRegistry()

disable_created_metrics()
ProcessCollector(registry=REGISTRY)

RESPONSES = Counter("deepsift_responses", "The service's answers.", ["method", "status"], registry=REGISTRY)
_uploads = Counter("deepsift_uploads", "Rows stored.", ["outcome"], registry=REGISTRY)
_reasons = Counter("deepsift_reasons", "Reasons of the rows stored.", ["reason"], registry=REGISTRY)
_errors = Counter("deepsift_upload_errors", "Failed and partial rows.", ["error_code"], registry=REGISTRY)
_deferrals = Counter("deepsift_deferrals", "Tries that a fault of storage, a link or a model ended.", registry=REGISTRY)
_stages = Histogram("deepsift_stage_seconds", "An upload's time.", ["stage"], buckets=_SECONDS, registry=REGISTRY)
_latency = Histogram("deepsift_latency_seconds", "From the queue to the row.", buckets=_SECONDS, registry=REGISTRY)
_waiting = Gauge("deepsift_waiting_uploads", "Uploads that were taken on and have no row yet.", registry=REGISTRY)
_oldest = Gauge("deepsift_oldest_waiting_seconds", "How long ago the oldest was taken on.", registry=REGISTRY)
_unsent = Gauge("deepsift_unsent_events", "Events in the results folder's outbox.", registry=REGISTRY)

Gauge("deepsift_ready", "1 once the models are loaded.", registry=REGISTRY).set_function(READY.is_set)
for _outcome in OUTCOMES:  # or a rate would miss the first of each
    _uploads.labels(_outcome)


def count(outcome: Outcome | None, seconds: Mapping[str, float]) -> None:
    if isinstance(outcome, Deferred):
        _deferrals.inc()
    elif outcome:
        _uploads.labels(outcome.outcome).inc()
        for reason in outcome.reasons:
            _reasons.labels(reason).inc()
        if outcome.error_code:
            _errors.labels(outcome.error_code).inc()
        for stage, spent in seconds.items():
            _stages.labels(stage).observe(spent)
        _latency.observe(seconds["queue"] + outcome.processing_seconds + seconds["commit"])


def follow_backlog(waiting_since: Callable[[], Collection[float]]) -> None:
    """`waiting_since` gives a monotonic time for each upload that has no row yet."""
    _waiting.set_function(lambda: len(waiting_since()))
    _oldest.set_function(lambda: max((time.monotonic() - since for since in waiting_since()), default=0))


def follow_outbox(output: str) -> None:
    def unsent() -> float:
        try:
            return len(event_notes(output))
        except Exception:  # the other metrics matter most while storage is down
            return math.nan

    _unsent.set_function(unsent)
