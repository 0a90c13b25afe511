"""An SQS queue with S3's event notifications. A replica takes a message only when it has a process free for it."""

import contextlib
import re
import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import botocore.config
import botocore.session

from deepsift.pipelines.exits import UsageError, cause_of
from deepsift.pipelines.streaming.dispatch import Dispatcher
from deepsift.pipelines.streaming.listener import LAST_ANSWERS_SECONDS, Listener
from deepsift.pipelines.supervise import Start
from deepsift.pipelines.terminal import warn
from deepsift.pipelines.workers import RETRY_SECONDS
from deepsift.transforms.jobs.attempts import Deferred
from deepsift.transforms.results.set_aside import keep_rejected
from deepsift.transforms.sources.s3_events import Announced, Malformed, look_up, parse_message
from deepsift.transforms.sources.upload import Upload

_URL = re.compile(r"https?://[^/@\s]+(/[\w.-]+)+")
_REGION = re.compile(r"(?:^|\.)([a-z]{2,4}(?:-[a-z]+)+-\d+)\.")
_POLL_SECONDS = 20  # the most that SQS allows
_SHORTEST_LEASE_SECONDS, _LONGEST_LEASE_SECONDS = 6, 120  # also how long the messages of a killed replica wait
_LONGEST_RETRY_SECONDS = 900
_PAUSE_SECONDS = 5

Message = dict[str, Any]


class Sqs:
    """The requests to one queue."""

    def __init__(self, url: str, connections: int) -> None:
        if not _URL.fullmatch(url):
            raise UsageError(f"--queue takes https://sqs.REGION.amazonaws.com/ACCOUNT/NAME, not {url}")
        self._url, self._client = url, _client(url, connections)
        try:
            found = self._client.get_queue_attributes(QueueUrl=url, AttributeNames=["VisibilityTimeout"])
        except self._client.exceptions.QueueDoesNotExist:
            raise UsageError(f"{url}: no such queue, or no permission to see it") from None
        seconds = int(found["Attributes"]["VisibilityTimeout"])
        self.lease_seconds = min(max(seconds, _SHORTEST_LEASE_SECONDS), _LONGEST_LEASE_SECONDS)

    def receive(self) -> list[Message]:
        answer = self._client.receive_message(
            QueueUrl=self._url,
            WaitTimeSeconds=_POLL_SECONDS,
            VisibilityTimeout=self.lease_seconds,
            MessageSystemAttributeNames=["ApproximateReceiveCount"],
        )
        return list(answer.get("Messages", []))

    def hide(self, message: Message, seconds: int) -> None:
        """From now on. SQS refuses once that would end over 12 hours after the message was received."""
        handle = message["ReceiptHandle"]
        self._client.change_message_visibility(QueueUrl=self._url, ReceiptHandle=handle, VisibilityTimeout=seconds)

    def delete(self, message: Message) -> None:
        self._client.delete_message(QueueUrl=self._url, ReceiptHandle=message["ReceiptHandle"])


class Queue(Listener):
    def __init__(self, sqs: Sqs, output: str, dispatcher: Dispatcher) -> None:
        super().__init__(output, dispatcher)
        self._sqs = sqs
        self._unanswered, self._answered = 0, threading.Condition()

    def start(self, start: Start) -> None:
        for _ in range(self._dispatcher.processes):
            start(self._receive_regularly)

    def stop(self, seconds: float) -> None:
        self._stopping.set()
        self._dispatcher.close(seconds)
        with self._answered:
            self._answered.wait_for(lambda: not self._unanswered, LAST_ANSWERS_SECONDS)

    def _receive_regularly(self) -> None:
        while not self._stopping.is_set():
            try:
                for message in self._sqs.receive():
                    self._answer(message)
            except Exception as error:  # a message without an answer comes back by itself
                warn(f"cannot use the queue now: {cause_of(error)}")
                self._stopping.wait(_PAUSE_SECONDS)

    def _answer(self, message: Message) -> None:
        with self._answered:
            self._unanswered += 1
        try:
            with self._kept_hidden(message):
                is_done = self._is_done_with(message)
            if is_done:
                self._sqs.delete(message)
            else:
                self._sqs.hide(message, 0 if self._stopping.is_set() else _retry_seconds(message))
        finally:
            with self._answered:
                self._unanswered -= 1
                self._answered.notify()

    @contextlib.contextmanager
    def _kept_hidden(self, message: Message) -> Iterator[None]:
        def renew() -> None:
            has_warned = False
            while not ended.wait(self._sqs.lease_seconds / 3):
                try:
                    self._sqs.hide(message, self._sqs.lease_seconds)
                except Exception as error:
                    if not has_warned:
                        warn(f"cannot keep a message hidden, so its upload may be scanned twice: {cause_of(error)}")
                    has_warned = True

        ended, renewing = threading.Event(), threading.Thread(target=renew, daemon=True)
        renewing.start()
        try:
            yield
        finally:
            ended.set()
            renewing.join()

    def _store_outcome(self, message: Message) -> None:
        uploads = []
        for entry in parse_message(message["Body"], self._output):
            if isinstance(entry, Malformed):
                keep_rejected(self._output, {}, *entry)
            else:
                uploads += look_up(entry) or self._gone(entry)
        for outcome in [self._outcome(upload, is_quick=True) for upload in uploads]:  # so the spare process takes any
            if isinstance(outcome, Deferred):
                raise OSError(f"{outcome.upload.uri!r}: {outcome.reason}")

    def _gone(self, announced: Announced) -> list[Upload]:
        """It gets a `not_found` row, unless it was scanned before it went."""
        self._dispatcher.catch_up()
        was_scanned = any(self._dispatcher.has_row(Upload(uri, announced.tag)) for uri in announced.uris)
        return [] if was_scanned else [Upload.missing(announced.uris[0])]


def _retry_seconds(message: Message) -> int:
    """They grow, so that an outage does not use up the few deliveries that a dead-letter queue allows."""
    return int(
        min(RETRY_SECONDS * 2 ** (int(message["Attributes"]["ApproximateReceiveCount"]) - 1), _LONGEST_RETRY_SECONDS)
    )


def _client(url: str, connections: int) -> Any:
    """The library sends to its own region's endpoint, whatever the queue's URL says."""
    session, parts = botocore.session.get_session(), urlsplit(url)
    named = _REGION.search(parts.netloc)
    region = named[1] if named else session.get_config_variable("region") or "us-east-1"
    is_standard = parts.netloc.startswith(f"sqs.{region}.amazonaws.com")
    return session.create_client(
        "sqs",
        region,
        endpoint_url=None if is_standard else f"{parts.scheme}://{parts.netloc}",
        config=botocore.config.Config(
            connect_timeout=5, read_timeout=_POLL_SECONDS + 10, max_pool_connections=connections
        ),
    )
