"""What scanning would cost, estimated from the headers of a sample of uploads."""

import contextlib
import heapq
import random
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from deepsift.transforms.common.errors import InspectionError, UploadError
from deepsift.transforms.detectors.interface import Cost, Detector, detector_named
from deepsift.transforms.media.claims import Claims, read_claims
from deepsift.transforms.media.decoder import Decoder
from deepsift.transforms.sources import http
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.work import Work

_SAMPLE_SIZE = 64
_LEAST_WEIGHT_BYTES = 2**19

# With the detectors' own costs, these fit the speeds in docs/performance.md.
_PER_UPLOAD = 0.05
_FINDING_SPEECH = Cost(sound_second=0.004)
_DECODING_PICTURES = Cost(video_second=0.01, megapixel_second=0.085, still=0.03)
_FINDING_FACES = Cost(video_second=0.04, megapixel_second=0.015, still=0.11)
_FIRST_LOOK_SHARES = (10, 180), (0.55, 0.3)  # by seconds: of those costs, with the close looks that first ones bring


@dataclass
class Estimate:
    uploads: int = 0
    size_bytes: int = 0
    headers_read: int = 0
    media_seconds: float = 0.0
    core_seconds: float = 0.0


def estimate(uploads: Iterable[Upload], work: Work) -> Estimate:
    """Large uploads hold most of the work, so they are sampled more often and count for less (priority sampling)."""
    total, chance = Estimate(), random.Random(0)

    def priority(upload: Upload) -> tuple[float, Upload]:
        total.uploads += 1
        total.size_bytes += upload.size_bytes or 0
        return _weight(upload) / (1 - chance.random()), upload

    sample = heapq.nlargest(_SAMPLE_SIZE + 1, map(priority, uploads), key=lambda entry: entry[0])
    threshold = sample.pop()[0] if len(sample) > _SAMPLE_SIZE else 0
    all_weight = read_weight = 0.0
    with contextlib.closing(Decoder()) as decoder:
        for _, upload in sample:
            stands_for = max(1, threshold / _weight(upload))
            all_weight += stands_for * _weight(upload)
            if claims := claims_of(upload, decoder):
                seconds = min(claims.seconds, work.max_seconds)
                read_weight += stands_for * _weight(upload)
                total.headers_read += 1
                total.media_seconds += stands_for * seconds
                total.core_seconds += stands_for * _core_seconds(claims, seconds, work)
    if read_weight:
        total.media_seconds *= all_weight / read_weight
        total.core_seconds *= all_weight / read_weight
    return total


def _weight(upload: Upload) -> int:
    return (upload.size_bytes or 0) + _LEAST_WEIGHT_BYTES


def claims_of(upload: Upload, decoder: Decoder) -> Claims | None:
    """None if they cannot be had, and the other uploads must stand in."""
    try:
        opening = http.read_in_parts(upload.link, upload.size_bytes or 0) if upload.link else upload.open()
        with opening as file, decoder.open(file) as media:
            return Claims(is_still=True) if media.header.is_still else media.inspect(read_claims)
    except UploadError:
        return Claims()  # a scan refuses it as quickly
    except (OSError, InspectionError):
        return None


def _core_seconds(claims: Claims, seconds: float, work: Work) -> float:
    detectors = [detector_named(name) for name in work.detectors]
    parts = [(detector.cost, [detector]) for detector in detectors]  # each with the detectors that need it
    parts.append((_FINDING_SPEECH, [detector for detector in detectors if detector.overrides("on_speech")]))
    parts.append((_DECODING_PICTURES, [detector for detector in detectors if detector.overrides("on_frame")]))
    parts.append((_FINDING_FACES, [detector for detector in detectors if detector.looks_at_faces]))

    def share(detector: type[Detector]) -> float:
        if work.thorough or claims.is_still or not (detector.overrides("first_look") or detector.costly_signals):
            return 1.0
        return float(np.interp(seconds, *_FIRST_LOOK_SHARES))

    video_seconds, megapixel_seconds = seconds * len(claims.megapixels), seconds * sum(claims.megapixels)
    amounts = (seconds * claims.sound_tracks, video_seconds, megapixel_seconds, claims.is_still)
    return _PER_UPLOAD + sum(max(map(share, users)) * float(np.dot(rates, amounts)) for rates, users in parts if users)
