"""A subscription on this machine. A notice stays on lease until its outcome is stored."""

import contextlib
import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

from google.cloud import pubsub_v1

from deepsift.pipelines.exits import cause_of
from deepsift.pipelines.streaming.dispatch import Dispatcher
from deepsift.pipelines.streaming.listener import LAST_ANSWERS_SECONDS, Listener
from deepsift.pipelines.supervise import Start
from deepsift.pipelines.terminal import warn
from deepsift.pipelines.workers import RETRY_SECONDS
from deepsift.transforms.jobs.attempts import Deferred
from deepsift.transforms.results.set_aside import keep_deferred, keep_rejected, read_deferred
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.notices import MalformedNoticeError, parse_notice

_LEASED_AT_ONCE = 200
_LEASE_SECONDS = 24 * 3600
_RENEWAL_SECONDS = 15  # also how long the notices of a killed process wait to be sent again
_HAND_BACK_AFTER_SECONDS = 5


class Subscription(Listener):
    def __init__(self, name: str, output: str, dispatcher: Dispatcher) -> None:
        super().__init__(output, dispatcher)
        flow = pubsub_v1.types.FlowControl(
            max_messages=_LEASED_AT_ONCE,
            max_lease_duration=_LEASE_SECONDS,
            max_duration_per_lease_extension=_RENEWAL_SECONDS,
        )
        scheduler = pubsub_v1.subscriber.scheduler.ThreadScheduler(ThreadPoolExecutor(_LEASED_AT_ONCE))
        self._pull = pubsub_v1.SubscriberClient().subscribe(
            name, self._receive, flow, scheduler, await_callbacks_on_shutdown=True
        )

    def start(self, start: Start) -> None:
        start(self._pull.result)
        start(self._catch_up_regularly)

    def stop(self, seconds: float) -> None:
        self._stopping.set()
        self._pull.cancel()
        self._dispatcher.close(seconds)
        with contextlib.suppress(Exception):  # whatever stays unanswered is sent again
            self._pull.result(LAST_ANSWERS_SECONDS)

    def _receive(self, message: Any) -> None:
        if self._is_done_with(message):
            message.ack()
        else:
            self._stopping.wait(_HAND_BACK_AFTER_SECONDS)
            message.nack()

    def _store_outcome(self, message: Any) -> None:
        attributes, data = dict(message.attributes), message.data
        try:
            upload = parse_notice(attributes, data, self._output)
        except MalformedNoticeError as error:
            keep_rejected(self._output, attributes, data, str(error))
            return
        if upload and isinstance(outcome := self._outcome(upload), Deferred):
            warn(f"will try {upload.uri!r} again: {outcome.reason}")
            keep_deferred(self._output, upload, outcome.reason)

    def _catch_up_regularly(self) -> NoReturn:
        while True:
            try:
                deferred = list(read_deferred(self._output).items())
                random.shuffle(deferred)  # or replicas would scan the same uploads in step
                with ThreadPoolExecutor(self._dispatcher.processes) as threads:
                    outcomes = threads.map(self._outcome, [upload for _, upload in deferred])
                    for (note, _), outcome in zip(deferred, outcomes, strict=True):
                        if not isinstance(outcome, Deferred):
                            storage.delete(note)
            except Exception as error:
                if not self._stopping.is_set():
                    warn(f"cannot finish the deferred uploads now: {cause_of(error)}")
            time.sleep(RETRY_SECONDS)
