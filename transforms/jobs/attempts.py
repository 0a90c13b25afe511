"""From an upload to its outcome, whatever goes wrong on the way. Beam's steps and a local stream both call this."""

import contextlib
import logging
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from deepsift.serving.errors import ModelError, ModelUnavailableError
from deepsift.transforms.common.errors import DecoderError, ErrorCode, UploadError
from deepsift.transforms.common.record import Record
from deepsift.transforms.common.timing import StageTimes
from deepsift.transforms.jobs.keyed import with_keys_of
from deepsift.transforms.jobs.pool import Pool, WorkerLostError
from deepsift.transforms.media.sandbox.process import SandboxError
from deepsift.transforms.results.known import known_in
from deepsift.transforms.results.recognition import may_hide_a_copy, recognised
from deepsift.transforms.scanner import Scanner, shared_scanner
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.work import ScanSettings, Work

Result = TypeVar("Result")

_ATTEMPTS = 3
_STEP_SECONDS = 600
_CAUSE_LETTERS = 200

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Deferred:
    """An upload that has no row yet, through no fault of its own."""

    upload: Upload
    reason: str


Outcome = Record | Deferred


class Attempt(NamedTuple):
    outcome: Outcome
    seconds: dict[str, float]  # by stage
    retries: int  # of requests to the model server


@dataclass(frozen=True)
class Scan:
    """Scans an upload and judges its signals. A fault of the models or of the decoder's code is raised."""

    settings: ScanSettings
    work: Work
    output: str | None = None  # the results folder whose decisions are matched
    outlast_outages: bool = False  # an unreachable model server defers the upload instead
    in_pool: bool = True  # where a step that hangs may end the process

    def __call__(self, upload: Upload, blame: UploadError | None = None) -> Attempt:
        """With `blame`, the upload fails unread, provided that the models load without it."""
        patience = self.settings.triton.patience_seconds if self.settings.triton else 0
        times, scanner = _TimesWithAlarm(_STEP_SECONDS + 2 * patience) if self.in_pool else StageTimes(), None
        try:
            scanner = self._scanner()
            if blame:
                scanner.warm_up()
            record = self._judged(scanner.failed(upload, blame) if blame else scanner.signals(upload, times), times)
            if self.output and may_hide_a_copy(record, known_in(self.output)):
                record = self._judged(scanner.thorough().signals(upload, times), times)
            outcome: Outcome = with_keys_of(upload, record)
        except Exception as error:
            is_outage = self.outlast_outages and isinstance(error, ModelUnavailableError)
            if isinstance(error, ModelError | DecoderError) and not is_outage:
                raise
            _log.warning("deferring %s", upload.uri, exc_info=True)
            outcome = Deferred(upload, f"{type(error).__name__}: {error}")
        return Attempt(outcome, times.seconds, scanner.models.take_retries() if scanner else 0)

    def load(self) -> None:
        self._scanner().warm_up()

    def warm_up(self) -> None:
        with contextlib.suppress(Exception):  # a fault that lasts is met again by the first upload
            self.load()
            if self.output:
                known_in(self.output)

    def _judged(self, record: Record, times: StageTimes) -> Record:
        record = apply_policy(record, self.work.policy)
        if not self.output:
            return record
        with times.of("match"):
            return recognised(record, known_in(self.output))

    def _scanner(self) -> Scanner:
        return shared_scanner(self.settings, self.work.model_version)


def scan_in_pool(
    pool: Pool, scan: Callable[..., Result], upload: Upload, warn: Callable[[str], object] = _log.warning
) -> Result:
    """`scan` takes the arguments of a `Scan`. An upload is blamed if every attempt breaks its worker or decoder."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            return pool.run(scan, upload)
        except SandboxError:  # it has not seen the upload
            if not attempts_left:
                raise
        except DecoderError as error:
            _log.warning("the decoder failed on %s", upload.uri, exc_info=True)
            last_line = str(error).strip().rpartition("\n")[2][-_CAUSE_LETTERS:]
            blame = UploadError(ErrorCode.DECODER_CRASHED, f"the decoder failed ({last_line})")
        except WorkerLostError as error:
            blame = UploadError(ErrorCode.WORKER_LOST, f"its worker process died or froze ({error})")
            warn(f"{upload.uri!r}: {blame}")
    try:
        return pool.run(scan, upload, blame)
    except WorkerLostError as error:
        raise RuntimeError(f"a worker process dies even without an upload ({error})") from None


class _TimesWithAlarm(StageTimes):
    """The kernel ends a process that stays too long in one step, even in native code.

    Decoding is exempt, since it waits for storage and has limits of its own.
    """

    def __init__(self, step_seconds: float) -> None:
        super().__init__()
        self._step_seconds = round(min(step_seconds, 2**30))

    @contextlib.contextmanager
    def of(self, stage: str) -> Iterator[None]:
        was_set = signal.alarm(0 if stage == "decode" else self._step_seconds)
        try:
            with super().of(stage):
                yield
        finally:
            signal.alarm(self._step_seconds if was_set else 0)
