"""One upload in, one record out, with no pipeline involved."""

import contextlib
import copy
import functools
import hashlib
import hmac
import os
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import IO, Any

import cv2

from deepsift.serving.backend import Backend, InProcessBackend
from deepsift.serving.bundle import STARTER, Bundle
from deepsift.serving.errors import ModelError
from deepsift.serving.locators import load_locators
from deepsift.serving.pretrained import converted
from deepsift.serving.triton.address import TritonServer
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.errors import ErrorCode, UploadError
from deepsift.transforms.common.record import Attribute, Record, Status
from deepsift.transforms.common.timing import StageTimes
from deepsift.transforms.detectors.analysis import Analysis, analyse, media_type_of, not_run
from deepsift.transforms.detectors.attention import Attention, UnsettledError
from deepsift.transforms.detectors.interface import detector_named
from deepsift.transforms.fingerprints.fingerprinter import Fingerprinter
from deepsift.transforms.media.decoder import Decoder, Media
from deepsift.transforms.sources.content import Content, HeldUpload
from deepsift.transforms.sources.upload import MISSING, Upload, as_text
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.work import ScanSettings, Work, switched_on

_HASHED_BYTES = 2**22  # at a time
_SEEDING_BYTES = 2**16


def fetch_models(bundle: Bundle, settings: ScanSettings, work: Work) -> None:
    """Fetch what the workers will need, or ask Triton for it."""
    if settings.triton:
        _backend(bundle, settings.triton)
    else:
        for name in bundle.pretrained.keys() & _networks(work):
            converted(bundle.pretrained[name])


class Scanner:
    """Models and their decoders. Threads may share one."""

    def __init__(self, settings: ScanSettings) -> None:
        cv2.setNumThreads(1)
        bundle = load_bundle(settings.models)
        self.work = Work.of(settings, bundle)
        self._detectors = [detector_named(name) for name in self.work.detectors]
        self._not_run = not_run(self.work)
        self._bundle_settings = switched_on(bundle, settings.switches).settings
        self._limits, self.models = settings.limits, _backend(bundle, settings.triton)
        self._look_key = settings.look_key.encode(errors="surrogateescape")
        self._decoders: queue.LifoQueue[Decoder] = queue.LifoQueue()
        for _ in range(settings.concurrent_scans):
            self._decoders.put(Decoder())

    def warm_up(self) -> None:
        """Load now what the first upload would otherwise wait for."""
        load_locators(
            faces=any(detector.looks_at_faces for detector in self._detectors),
            speech=any(detector.overrides("on_speech") for detector in self._detectors),
        )
        self.models.load(_networks(self.work))

    def limited_to(self, max_seconds: float) -> "Scanner":
        """One that reads at most so much of each upload, with the same models and decoders."""
        if not max_seconds > 0:
            raise ValueError(f"max_seconds must be above zero, not {max_seconds}")
        limited = copy.copy(self)
        limited.work = replace(self.work, max_seconds=max_seconds)
        limited._limits = replace(self._limits, duration_seconds=max_seconds)
        return limited

    def thorough(self) -> "Scanner":
        """One that looks closely at everything, with the same models and decoders."""
        thorough = copy.copy(self)
        thorough.work = replace(self.work, thorough=True)
        return thorough

    def scan(self, upload: Upload) -> Record:
        return apply_policy(self.signals(upload), self.work.policy)

    def signals(self, upload: Upload, times: StageTimes | None = None) -> Record:
        """The upload's record before any policy, `failed` if it is at fault. Faults of storage or models are raised."""
        attributes = upload.all_attribute_pairs()
        with self._decoder() as decoder:
            started = time.monotonic()
            outcome = self._outcome(upload, decoder, times or StageTimes())
        if outcome.get("error_code") == ErrorCode.ARCHIVED:  # so that the row hides no verdict, and a rerun tries again
            upload = replace(upload, version=MISSING)
        return self._record(upload, attributes, time.monotonic() - started, outcome)

    def failed(self, upload: Upload, error: UploadError) -> Record:
        """The record of an upload that cannot be read safely."""
        return self._record(upload, upload.all_attribute_pairs(), 0.0, _columns_of(Status.FAILED, error))

    def _record(
        self, upload: Upload, attributes: Sequence[tuple[str, str]], seconds: float, outcome: dict[str, Any]
    ) -> Record:
        scope = self.work.scope(was_cut=outcome.get("error_code") == ErrorCode.DURATION_LIMIT)
        return Record(
            scan_id=self.work.scan_id(upload, scope),
            uri=as_text(upload.uri),
            source_version=upload.version,
            uploaded_at=upload.uploaded_at,
            size_bytes=upload.size_bytes,
            attributes=[Attribute(as_text(key), as_text(value)) for key, value in attributes],
            model_version=self.work.model_version,
            policy_version=self.work.policy.version,
            scanned_at=datetime.now(UTC),
            processing_seconds=seconds,
            scope=scope,
            **outcome,
        )

    def _outcome(self, upload: Upload, decoder: Decoder, times: StageTimes) -> dict[str, Any]:
        try:
            with upload.open(self._limits) as file:
                try:
                    columns = dict(vars(self._analysis(file, decoder, times)))
                    problem = columns.pop("problem")
                    columns["abstentions"] += self._not_run
                    # A look at the start of a huge upload must not fetch the rest of it.
                    if problem is None or problem.code != ErrorCode.DURATION_LIMIT:
                        columns["content_sha256"] = _sha256(file)
                finally:
                    upload.check_unchanged()
        except UploadError as error:
            return _columns_of(Status.FAILED, error)
        if problem:
            return _columns_of(Status.PARTIAL, problem) | columns
        return {"status": Status.OK, **columns}

    def _analysis(self, file: IO[bytes], decoder: Decoder, times: StageTimes) -> Analysis:
        """An upload that first looks leave in doubt is read again, thoroughly. So every flag is a thorough scan's."""

        def run_detectors(media: Media, seed: bytes | None = None) -> Analysis:
            detectors = [detector(self.models, self._bundle_settings) for detector in self._detectors]
            for detector in detectors if seed else ():
                rules = self.work.policy.detectors[detector.branch].for_media(media_type_of(media.header))
                detector.attention = Attention(rules, detector.costly_signals, seed or b"")
            is_narrowed = len(detectors) < len(self.work.policy.detectors)  # and so may read only a part
            return analyse(media, detectors, self.models, self._limits, times, None if is_narrowed else Fingerprinter())

        if not self.work.thorough:
            file.seek(0)
            seed = hmac.digest(self._look_key, file.read(_SEEDING_BYTES), "sha256")
            with contextlib.suppress(UnsettledError):
                return decoder.run(file, functools.partial(run_detectors, seed=seed), self._limits)
        return decoder.run(file, run_detectors, self._limits)

    @contextlib.contextmanager
    def _decoder(self) -> Iterator[Decoder]:
        decoder = self._decoders.get()
        try:
            yield decoder
        finally:
            self._decoders.put(decoder)


_scanners: dict[ScanSettings, Scanner] = {}
_loading = threading.Lock()


def shared_scanner(settings: ScanSettings, expected_version: str | None = None) -> Scanner:
    """This process's scanner: its models are loaded once."""
    with _loading:
        scanner = _scanners.get(settings)
        if scanner is None or expected_version not in (None, scanner.work.model_version):
            scanner = _scanners[settings] = Scanner(settings)
    if expected_version not in (None, scanner.work.model_version):
        raise ModelError(f"the bundle {settings.models} was replaced after the job began")
    return scanner


def score_file(
    location: str | os.PathLike[str] | Content,
    models: str = STARTER,
    triton: TritonServer | None = None,
    *,
    detectors: Sequence[str] | None = None,
    max_seconds: float | None = None,
    thorough: bool = False,
) -> Record:
    """Score one file, by its name or link or from its bytes. The models stay loaded for the next call."""
    settings = ScanSettings(models, triton, detectors=detector_names(detectors))
    upload = Upload.at(os.fspath(location)) if isinstance(location, str | os.PathLike) else HeldUpload.of(location)
    scanner = shared_scanner(settings)
    scanner = scanner if max_seconds is None else scanner.limited_to(max_seconds)
    return (scanner.thorough() if thorough else scanner).scan(upload)


def detector_names(given: Sequence[str] | None) -> tuple[str, ...] | None:
    """From a list of names, or from one string with commas."""
    names = given.split(",") if isinstance(given, str) else given
    return None if names is None else tuple(sorted({name.strip() for name in names}))


def _networks(work: Work) -> set[str]:
    return {network for name in work.detectors for network in detector_named(name).networks}


def _backend(bundle: Bundle, triton: TritonServer | None) -> Backend:
    if triton is None:
        return InProcessBackend(bundle)
    from deepsift.serving.triton.client import TritonBackend

    return TritonBackend(bundle, triton)


def _sha256(file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    file.seek(0)
    while block := file.read(_HASHED_BYTES):
        digest.update(block)
    return digest.hexdigest()


def _columns_of(status: Status, error: UploadError) -> dict[str, Any]:
    return {"status": status, "error_code": error.code, "error_message": as_text(error.message)}
