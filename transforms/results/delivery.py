"""Sending the outbox's events at least once, on a thread of their own, so that no receiver holds up a scan."""

import collections
import functools
import json
import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cachetools import TTLCache

from deepsift.transforms.results.outbox import (
    ROW_EVENTS,
    THIS_PROCESS,
    Event,
    Outbox,
    event_notes,
    is_for_this_process,
    read_event,
)
from deepsift.transforms.results.receivers import DeliveryError, Receiver
from deepsift.transforms.results.tombstones import obeying_erasures
from deepsift.transforms.sources import storage

_POLL_SECONDS = {False: 0.5, True: 5}  # by whether the outbox is in a bucket
_LONGEST_PAUSE_SECONDS, _LONGEST_RETRY_AFTER_SECONDS = 300, 3600
_FAILURES_IN_A_ROW = 3  # then the events that have failed before wait for the next round
_PROMPT_SECONDS = 1  # a refusal that comes sooner costs no patience
_PATIENCE_SECONDS = 5  # of a job that has nothing else left to do
_ADOPTION_SECONDS = {False: 60, True: 600}  # another's events are left alone for so long, by whether on a cluster
_WRITING, _ABANDONED = timedelta(minutes=1), timedelta(hours=1)  # from keeping an event to storing its row

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Notify:
    receiver: Receiver
    from_workers: bool  # on a cluster, whose launcher may be gone; a local job sends from its launcher
    of_all_rows: bool = False  # and not only of the flagged ones
    launcher: str = THIS_PROCESS

    @property
    def sender(self) -> str:
        return THIS_PROCESS if self.from_workers else self.launcher


class Sender:
    """Sends this process's events at once, and another's when they have waited. A launcher begins with all it finds."""

    def __init__(
        self,
        output: str,
        receiver: Receiver,
        on_problem: Callable[[str], object] = _log.warning,
        *,
        outbox: Outbox = ROW_EVENTS,
        is_worker: bool = False,
    ) -> None:
        self._output, self._receiver, self._on_problem, self._outbox = output, receiver, on_problem, outbox
        self._adoption_seconds, self._adopts_at_once = _ADOPTION_SECONDS[is_worker], not is_worker
        self.sent, self.problem = 0, ""
        self._due: dict[str, float] = {}  # when each note is tried next
        self._not_before: dict[str, float] = {}  # what the receiver asked for each note, which even finishing obeys
        self._resume_at = 0.0  # and for all of them
        self._failures: collections.Counter[str] = collections.Counter()
        self._rowless: dict[str, float] = {}  # until when a search of all rows need not be repeated
        self._reported: TTLCache[str, bool] = TTLCache(64, _LONGEST_PAUSE_SECONDS)
        self._started_at, self._deadline = datetime.now(UTC), float("inf")
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> "Sender":
        self._thread.start()
        return self

    def wake(self) -> None:
        self._wake.set()

    def finish(self) -> int:
        """Go on for as long as the receiver takes events, and give the number that still wait."""
        self._deadline = time.monotonic() + _PATIENCE_SECONDS
        self._wake.set()
        self._thread.join()
        return len(set(event_notes(self._output, self._outbox.folder)) - self._rowless.keys())

    @property
    def _is_finishing(self) -> bool:
        return self._deadline < float("inf")

    def _run(self) -> None:
        setbacks = 0
        while True:
            self._wake.clear()
            is_last, is_done = self._is_finishing, False
            try:
                if time.monotonic() >= self._resume_at:
                    is_done, setbacks = self._send_due(everything=is_last), 0
            except Exception as error:  # of the receiver or of the storage; either may recover
                self._report(error)
                setbacks += 1
            if is_last and (is_done or max(time.monotonic(), self._resume_at) > self._deadline):
                return
            pause = _POLL_SECONDS[storage.is_remote(self._output)] + min(2 ** min(setbacks, 9) - 1, 30)
            self._wake.wait(1 if is_last else pause)

    def _send_due(self, *, everything: bool) -> bool:
        """Whether all went well. Every event gets a first try, however many others the receiver refuses."""
        now, notes = time.monotonic(), event_notes(self._output, self._outbox.folder)
        self._due = {note: self._due.get(note, now + self._first_wait(note)) for note in notes}
        self._adopts_at_once = False
        due = [note for note in notes if everything or self._due[note] <= now]
        ready = [note for note in due if self._not_before.get(note, now) <= now]
        self._due |= dict.fromkeys(ready, now)
        random.shuffle(ready)  # or each rerun would spend its patience on the same few
        failures, in_a_row = self._failures.total(), 0
        for event in self._stored(sorted(ready, key=self._failures.__getitem__), everything):
            if in_a_row >= _FAILURES_IN_A_ROW and self._failures[event.note]:
                break
            began = time.monotonic()
            try:
                self._send(event)
                in_a_row = 0
            except Exception as error:
                self._postpone(event.note, error)
                in_a_row += 1
                if isinstance(error, DeliveryError) and error.is_unavailable:
                    self._resume_at = self._not_before[event.note]
                    raise
                if time.monotonic() > max(self._deadline, began + _PROMPT_SECONDS):
                    break
        return self._failures.total() == failures and len(ready) == len(due)

    def _first_wait(self, note: str) -> float:
        """Of uneven length, or the replicas that outlive one would all adopt its events at the same moment."""
        return 0 if self._adopts_at_once or is_for_this_process(note) else self._adoption_seconds * random.uniform(1, 2)

    def _send(self, event: Event) -> None:
        with obeying_erasures(self._output) as erasures:
            if not erasures.cover(event.keys).any() and storage.filesystem(event.note).isfile(event.note):
                self._receiver.send(event.id, json.dumps(event.row_after(erasures)).encode())
                self.sent += 1
                self._deadline = max(self._deadline, time.monotonic() + _PATIENCE_SECONDS)
        storage.delete(event.note)
        self._rowless.pop(event.note, None)
        self._not_before.pop(event.note, None)

    def _stored(self, notes: list[str], everything: bool) -> Iterator[Event]:
        """The events whose rows are stored. One that a kill left without a row is dropped in the end."""
        unsure, now = [], datetime.now(UTC)
        for note in notes:
            try:
                event = read_event(note)
            except FileNotFoundError:  # sent by another job, or erased
                continue
            except OSError as error:
                self._postpone(note, error)
                continue
            if storage.filesystem(self._output).isfile(f"{self._output}/{event.result_file}"):
                yield event
            elif self._rowless.get(note, 0) < time.monotonic() and (
                everything or event.kept_at < max(self._started_at, now - _WRITING)
            ):
                unsure.append(event)
        stored = {event.note: event for event in self._outbox.with_stored(self._output, unsure)} if unsure else {}
        for event in (event for event in unsure if event.note not in stored):
            self._rowless[event.note] = time.monotonic() + _ABANDONED.total_seconds()
            if event.kept_at < now - 24 * _ABANDONED:
                storage.delete(event.note)
        yield from stored.values()

    def _postpone(self, note: str, error: Exception) -> None:
        self._failures[note] += 1
        self._due[note] = time.monotonic() + min(2 ** min(self._failures[note] - 1, 9), _LONGEST_PAUSE_SECONDS)
        if isinstance(error, DeliveryError):
            self._not_before[note] = time.monotonic() + min(error.retry_after_seconds, _LONGEST_RETRY_AFTER_SECONDS)
        self._report(error)

    def _report(self, error: Exception) -> None:
        self.problem = " ".join(str(error).split())
        if self._reported.get(self.problem) is None:
            self._reported[self.problem] = True
            self._on_problem(f"cannot send an event, and will try again: {self.problem}")


@functools.cache
def sender_of_worker(output: str, receiver: Receiver) -> Sender:
    return Sender(output, receiver, is_worker=True).start()
