"""A request from its acceptance to its row. Its note in the spool is deleted only after that is stored."""

import contextlib
import functools
import json
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import NoReturn

from deepsift.pipelines import metrics
from deepsift.pipelines.exits import cause_of
from deepsift.pipelines.job import Job
from deepsift.pipelines.service.rows import Rows
from deepsift.pipelines.supervise import Start
from deepsift.pipelines.terminal import announce, warn
from deepsift.pipelines.workers import RETRY_SECONDS, Workers
from deepsift.transforms.common.output_names import DEFERRED
from deepsift.transforms.common.record import Record
from deepsift.transforms.jobs.attempts import Deferred, Outcome
from deepsift.transforms.jobs.costs import claims_of
from deepsift.transforms.media.decoder import Decoder
from deepsift.transforms.results.known import known_in
from deepsift.transforms.results.later_attributes import LaterAttributes
from deepsift.transforms.results.recognition import recognised
from deepsift.transforms.results.set_aside import keep_deferred
from deepsift.transforms.results.spool import Request, Spool
from deepsift.transforms.results.writer import rewrite_records
from deepsift.transforms.sources import allowed, storage
from deepsift.transforms.sources.received import ReceivedUpload
from deepsift.transforms.sources.upload import Upload

_QUICK_SECONDS = 20  # of a clip that may use the spare worker
_QUICK_BYTES = 4 * 2**20  # if its header gives no length
_FETCHES = 20  # of a URI that gives no file, such as an expired link
_PRESENCE_SECONDS, _ADOPTION_SECONDS, _REFRESH_SECONDS = 10, 5, 300
_LOCKS = 64


@dataclass(frozen=True)
class Due:
    id: str
    problem: str | None = None  # why the latest try gave no row
    end: "Future[State] | None" = None  # unless another replica has the request


@dataclass(frozen=True)
class Abandoned:
    reason: str


State = Record | Due | Abandoned | None  # None if it is erased or unknown


@dataclass
class _Taken:
    end: Future[State] = field(default_factory=Future)
    since: float = field(default_factory=time.monotonic)
    tries: int = 0
    problem: str | None = None


class Scans:
    """Any number of threads may call it."""

    def __init__(self, job: Job, prefixes: Sequence[str], keep_in: str | None) -> None:
        self.output, self.prefixes, self._work, self._notify = job.output, tuple(prefixes), job.work, job.notify
        self.rows_stored, self.is_stopping, self.is_closed = 0, False, False
        self._workers, self._decoder = Workers(job, by_size=False, keep_in=keep_in), Decoder(job.settings.limits)
        self.spool, self._rows, self._later = Spool(job.output), Rows(job.output), LaterAttributes(job.output)
        self._taken: dict[str, _Taken] = {}
        self._locks = [threading.RLock() for _ in range(_LOCKS)]
        metrics.follow_backlog(lambda: [taken.since for taken in self._taken.copy().values()])

    def __len__(self) -> int:
        return len(self._taken)

    def start(self, start: Start) -> None:
        start(functools.partial(_regularly, self.spool.show_presence, _PRESENCE_SECONDS))
        start(functools.partial(_regularly, self._adopt, _ADOPTION_SECONDS))
        start(functools.partial(_regularly, self._rows.refresh, _REFRESH_SECONDS))
        self._workers.start(start)

    def close(self, seconds: float) -> None:
        """Wait this long for the scans that have begun. The other requests stay in the spool."""
        self.is_stopping = True
        self._workers.close(seconds)
        self.is_closed = True
        for key, taken in self._taken.copy().items():
            with self._lock(key), contextlib.suppress(InvalidStateError):
                taken.end.set_result(Due(key))
        with contextlib.suppress(Exception):  # it also lapses by itself
            self.spool.leave()

    def accept(self, request: Request) -> State:
        """Once this returns, the request outlasts a kill. Its bytes are deleted unless they are still needed."""
        upload, key = request.upload, request.upload.key
        is_new = False
        try:
            with self._lock(key), self.spool.exclusively():
                earlier = self.spool.get(key)  # before the rows, since a row is stored before its note goes
                record = None if earlier else self._settling_row(upload)
                is_new = not (earlier or record) and self.spool.add(request)
                must_submit = is_new and self._take(key)
                state = self._due(key) if earlier or is_new else record
        finally:
            if not is_new:
                self.spool.release(request)
        if must_submit:
            self._submit(request)
        if record and request.media:
            state = self._sent_again(record)
        if state and not (is_new or request.media):  # perhaps for another user, by whom `forget` must find it too
            known = [(each.key, each.value) for each in record.attributes] if record else []
            if not set(upload.attribute_pairs) <= {*known, *(earlier.upload.attribute_pairs if earlier else ())}:
                self._later.add(upload)
                self._later.commit()
        return state

    def find(self, wanted: str) -> State:
        if self.spool.get(wanted):
            return self._due(wanted)
        if records := self._rows.find(wanted):
            return records[0]
        with contextlib.suppress(FileNotFoundError):
            return Abandoned(json.loads(storage.read_bytes(f"{self.output}/{DEFERRED}/{wanted}.json"))["reason"])
        return None

    def _sent_again(self, record: Record) -> Record:
        """Moderators may have decided since, and on this very upload."""
        latest = recognised(record, known_in(self.output), is_repeat=True)
        if latest == record:
            return record
        latest = replace(latest, scanned_at=record.scanned_at + timedelta(microseconds=1))
        announced = [record.scan_id] * (latest.verdict != record.verdict)
        return next(iter(rewrite_records(self.output, [latest], self._notify, announced)), record)

    def _lock(self, key: str) -> threading.RLock:
        return self._locks[hash(key) % _LOCKS]

    def _due(self, key: str) -> Due:
        return Due(key, taken.problem, taken.end) if (taken := self._taken.get(key)) else Due(key)

    def _settling_row(self, upload: Upload) -> Record | None:
        settling = set(self._work.settling_ids(upload))
        return next((record for record in self._rows.find(upload.key) if record.scan_id in settling), None)

    def _take(self, key: str) -> bool:
        """False if an erased request for the same upload is still with the workers. Its end starts this one."""
        taken = _Taken()
        return self._taken.setdefault(key, taken) is taken

    def _adopt(self) -> None:
        for request in () if self.is_stopping else self.spool.adopt(self._taken):
            with self._lock(request.upload.key):
                must_submit = self._take(request.upload.key)
            if must_submit:
                self._try(request.upload.key)

    def _try(self, key: str) -> None:
        """Go on from the note. An earlier try may have stored the row, and `forget` may have taken the note."""
        try:
            with self._lock(key):
                request = self.spool.get(key)
                record = self._settling_row(request.upload) if request else None
                if record or not request:
                    return self._end(key, request, record)
            self._submit(request)
        except Exception as error:
            self._try_later(key, cause_of(error))

    def _try_later(self, key: str, problem: str) -> None:
        self._taken[key].problem = problem
        warn(f"will try request {key} again: {problem}")
        timer = threading.Timer(RETRY_SECONDS, self._try, [key])
        timer.daemon = True
        timer.start()

    def _submit(self, request: Request) -> None:
        if request.media:
            upload: Upload = ReceivedUpload(**vars(request.upload), media=request.media)
        else:
            upload = allowed.AllowedUpload(**vars(request.upload), prefixes=self.prefixes)
        outcome = self._workers.submit(upload, is_quick=self._workers.are_busy and self._is_quick(upload))
        outcome.add_done_callback(functools.partial(self._on_outcome, request))

    def _is_quick(self, upload: Upload) -> bool:
        """By its header, since a photo can have more bytes than a long video."""
        with contextlib.suppress(Exception), allowed.only_under(self.prefixes):  # the scan will meet the fault again
            claims = claims_of(upload, self._decoder)
            return claims.seconds <= _QUICK_SECONDS if claims else (upload.size_bytes or 0) <= _QUICK_BYTES
        return False

    def _on_outcome(self, request: Request, future: Future[Outcome | None]) -> None:
        if future.cancelled():
            return
        key, outcome = request.upload.key, future.result()
        try:
            with self._lock(key):
                noted = self.spool.release(request)
                if isinstance(outcome, Record):
                    self._on_row(request.upload, outcome)
                    self._end(key, noted, outcome)
                elif noted and (noted.upload, noted.media) != (request.upload, request.media):  # erased, and sent anew
                    self._submit(noted)
                elif noted and outcome:
                    self._on_deferred(noted, outcome)
                else:
                    self._end(key, noted, None)
        except Exception as error:
            self._try_later(key, cause_of(error))

    def _on_row(self, upload: Upload, record: Record) -> None:
        self.rows_stored += 1
        announce(record)
        if record.source_version != upload.version:  # an archived object's row has no version, so no id leads to it
            keep_deferred(self.output, upload, str(record.error_message))

    def _on_deferred(self, request: Request, outcome: Deferred) -> None:
        """Bytes are tried for as long as they are there. A URI ends among the deferred uploads."""
        key = request.upload.key
        self._taken[key].tries += 1
        if (
            storage.filesystem(request.media).exists(request.media)
            if request.media
            else self._taken[key].tries < _FETCHES
        ):
            return self._try_later(key, outcome.reason)
        warn(f"giving up request {key}: {outcome.reason}")
        if not request.media:
            keep_deferred(self.output, request.upload, outcome.reason)
        return self._end(key, request, None if request.media else Abandoned(outcome.reason))

    def _end(self, key: str, request: Request | None, state: State) -> None:
        if request:
            self.spool.remove(request)
        with contextlib.suppress(InvalidStateError):  # the service has closed
            self._taken.pop(key).end.set_result(state)


def _regularly(work: Callable[[], object], seconds: float) -> NoReturn:
    while True:
        try:
            work()
        except Exception as error:
            warn(f"cannot use the results folder now: {cause_of(error)}")
        time.sleep(seconds)
