"""One upload in, one record out, with no pipeline involved."""

import contextlib
import os
import queue
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import cv2
import numpy as np

from deepsift.serving.backend import Backend, InProcessBackend
from deepsift.serving.bundle import STARTER, Bundle, short_digest
from deepsift.serving.errors import ModelError
from deepsift.serving.locators import load_locators
from deepsift.serving.pretrained import converted
from deepsift.serving.triton.address import TritonServer
from deepsift.transforms.analysis import analyse
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.detectors.speech.spectrogram import spectrogram_image
from deepsift.transforms.errors import UploadError
from deepsift.transforms.limits import Limits
from deepsift.transforms.media.decoder import Decoder
from deepsift.transforms.media.values import SAMPLE_RATE
from deepsift.transforms.results.record import Attribute, Branch, Record, Status
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.timing import StageTimes
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import Policy

# Raise this with any change to decoding, sampling or cropping that moves a signal.
_PREPROCESSING_VERSION = 1


@dataclass(frozen=True)
class ScanSettings:
    models: str = STARTER
    triton: TritonServer | None = None
    augment: bool = False  # score each face track five times, shifted and flipped
    limits: Limits = field(default_factory=Limits)
    concurrent_scans: int = 2  # in one process, however many threads ask


def model_version(bundle: Bundle) -> str:
    checksums = {name: bundle.checksum(name) for name in bundle.model_names}
    return short_digest([_PREPROCESSING_VERSION, checksums, bundle.settings])


def check_models(settings: ScanSettings, *, load: bool) -> str:
    """The model version. With `load`, first fetch what the workers will need, or ask Triton for it."""
    bundle = _bundle_for(settings)
    if load and settings.triton:
        _backend(bundle, settings.triton)
    elif load:
        for source in bundle.pretrained.values():
            converted(source)
    return model_version(bundle)


def model_versions(bundle: Bundle) -> list[str]:
    """Every version that this bundle's weights can give a row."""
    return [model_version(bundle), model_version(_augmented(bundle))]


def load_complete_bundle(location: str) -> Bundle:
    bundle = load_bundle(location)
    if missing := [branch for branch in Branch if branch not in Policy.from_json(bundle.policy).branches]:
        raise ModelError(f"the bundle {location} has no trained {missing[0]} branch")
    return bundle


class Scanner:
    """Loaded models and their decoders. Threads may share one."""

    def __init__(self, settings: ScanSettings) -> None:
        cv2.setNumThreads(1)
        bundle = _bundle_for(settings)
        self.model_version = model_version(bundle)
        self._policy = Policy.from_json(bundle.policy)
        self._bundle_settings, self._limits = bundle.settings, settings.limits
        self._models = _backend(bundle, settings.triton)
        load_locators()
        self._decoders: queue.LifoQueue[Decoder] = queue.LifoQueue()
        for _ in range(settings.concurrent_scans):
            self._decoders.put(Decoder(settings.limits))

    def warm_up(self) -> None:
        """Pay now for the imports that the first speech would otherwise wait for."""
        spectrogram_image(np.zeros(SAMPLE_RATE, np.float32))

    def scan(self, upload: Upload, times: StageTimes | None = None) -> Record:
        """The upload's record, `failed` if it is at fault. Faults of storage or models are raised."""
        with self._decoder() as decoder:
            started = time.monotonic()
            outcome = self._outcome(upload, decoder, times or StageTimes())
        record = Record(
            scan_id=upload.scan_id(self.model_version),
            uri=_as_text(upload.uri),
            source_version=upload.version,
            uploaded_at=upload.uploaded_at,
            size_bytes=upload.size_bytes,
            attributes=[Attribute(_as_text(key), _as_text(value)) for key, value in sorted(upload.attributes.items())],
            model_version=self.model_version,
            policy_version=self._policy.version,
            scanned_at=datetime.now(UTC),
            processing_seconds=time.monotonic() - started,
            **outcome,
        )
        return apply_policy(record, self._policy)

    def _outcome(self, upload: Upload, decoder: Decoder, times: StageTimes) -> dict[str, Any]:
        try:
            with upload.open() as file:
                try:
                    with decoder.open(file) as media:
                        findings = analyse(media, self._models, self._bundle_settings, self._limits, times)
                finally:
                    upload.check_unchanged()
        except UploadError as error:
            return {"status": Status.FAILED, **_error_columns(error)}
        columns = {name: value for name, value in vars(findings).items() if name != "problem"}
        if findings.problem:
            return {"status": Status.PARTIAL, **_error_columns(findings.problem), **columns}
        return {"status": Status.OK, **columns}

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
        if scanner is None or expected_version not in (None, scanner.model_version):
            scanner = _scanners[settings] = Scanner(settings)
    if expected_version not in (None, scanner.model_version):
        raise ModelError(f"the bundle {settings.models} was replaced after the job began")
    return scanner


def score_file(location: str | os.PathLike[str], models: str = STARTER, triton: TritonServer | None = None) -> Record:
    """Score one local file or gs:// object. The models stay loaded for the next call."""
    return shared_scanner(ScanSettings(models, triton)).scan(Upload.at(os.fspath(location)))


def _bundle_for(settings: ScanSettings) -> Bundle:
    bundle = load_complete_bundle(settings.models)
    return _augmented(bundle) if settings.augment else bundle


def _augmented(bundle: Bundle) -> Bundle:
    return replace(bundle, settings={**bundle.settings, "augment": True})


def _backend(bundle: Bundle, triton: TritonServer | None) -> Backend:
    if triton is None:
        return InProcessBackend(bundle)
    from deepsift.serving.triton.client import TritonBackend

    return TritonBackend(bundle, triton)


def _error_columns(error: UploadError) -> dict[str, str]:
    return {"error_code": error.code, "error_message": _as_text(error.message)}


def _as_text(name: str) -> str:
    """Parquet holds UTF-8, so a byte of a file name that is not becomes an escape such as \\xe9."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
