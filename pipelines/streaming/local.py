"""The subscription pipeline on this machine, acknowledging a notice only when its work is stored.

Beam's local runner acknowledges as it reads, so a crash would lose whatever is in flight. Its reader
is replaced here by one that holds each notice on lease until the pipeline reports it settled.
"""

import queue
import threading
import time
from collections.abc import Callable
from typing import Any

import apache_beam as beam
from apache_beam.io.gcp.pubsub import PubsubMessage
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner, _DirectReadFromPubSub
from apache_beam.runners.direct.transform_evaluator import TransformEvaluatorRegistry, _PubSubReadEvaluator
from apache_beam.utils.timestamp import Timestamp
from cachetools import TTLCache
from google.cloud import pubsub_v1

from deepsift.pipelines.job import Job
from deepsift.pipelines.streaming.graph import REMEMBER_SECONDS, key_of, scan_notices

_LEASED_AT_ONCE = 200
_LEASE_SECONDS = 24 * 3600
_RENEWAL_SECONDS = 15  # also how long the notices of a killed process wait to be sent again
_IDLE_SECONDS = 0.5


class _Leases:
    def __init__(self) -> None:
        self.arrived: queue.SimpleQueue[PubsubMessage] = queue.SimpleQueue()
        self.stopping = threading.Event()
        self._held: dict[str, list[Any]] = {}
        # Outlasts the pipeline's memory of repeats, since a repeat that it drops is never reported.
        self._settled: TTLCache[str, bool] = TTLCache(maxsize=float("inf"), ttl=2 * REMEMBER_SECONDS)
        self._changed = threading.Condition()
        self._in_pipeline: set[str] = set()

    def receive(self, message: Any, output: str) -> None:
        notice = PubsubMessage(message.data, dict(message.attributes), message.message_id)
        key = key_of(notice, output)
        with self._changed:
            if key is None or key in self._settled:
                message.ack()
                return
            if key not in self._held:
                self.arrived.put(notice)
            self._held.setdefault(key, []).append(message)

    def take(self, output: str) -> list[PubsubMessage]:
        try:
            notice = self.arrived.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            return []
        with self._changed:
            if self.stopping.is_set():
                return []
            self._in_pipeline.add(key_of(notice, output) or "")
        return [notice]

    def settle(self, key: str) -> None:
        with self._changed:
            self._settled[key] = True
            self._in_pipeline.discard(key)
            for message in self._held.pop(key, []):
                message.ack()
            self._changed.notify_all()

    def drain(self, seconds: float) -> None:
        """Let what is in the pipeline settle, and hand the rest back to the subscription."""
        with self._changed:
            self.stopping.set()
            self._changed.wait_for(lambda: not self._in_pipeline, seconds)
            for messages in self._held.values():
                for message in messages:
                    message.nack()
        time.sleep(1)  # the client sends acknowledgements in the background


_leases = _Leases()  # the runner pickles its steps, so they can reach this only by name


def start_subscription(
    job: Job, subscription: str, start: Callable[[Callable[[], object]], None]
) -> Callable[[float], None]:
    """Hand the subscriber and the pipeline to `start`, and give the function that drains them."""

    class LeasingReader(_PubSubReadEvaluator):
        def _read_from_pubsub(self, _timestamp_attribute: str | None) -> list[tuple[Timestamp, PubsubMessage]]:
            return [(Timestamp.now(), notice) for notice in _leases.take(job.output)]

    TransformEvaluatorRegistry._test_evaluators_overrides[_DirectReadFromPubSub] = LeasingReader
    pipeline = beam.Pipeline(BundleBasedDirectRunner(), job.options)
    notices = pipeline | beam.io.ReadFromPubSub(subscription=subscription, with_attributes=True)
    scan_notices(notices, job) | "Acknowledge" >> beam.Map(_settle)
    flow = pubsub_v1.types.FlowControl(
        max_messages=_LEASED_AT_ONCE,
        max_lease_duration=_LEASE_SECONDS,
        max_duration_per_lease_extension=_RENEWAL_SECONDS,
    )
    pull = pubsub_v1.SubscriberClient().subscribe(
        subscription, lambda message: _leases.receive(message, job.output), flow
    )
    start(pull.result)
    start(lambda: pipeline.run().wait_until_finish())
    return _leases.drain


def _settle(key: str) -> None:
    _leases.settle(key)
