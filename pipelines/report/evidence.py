"""Pictures for a reviewer, made from the original upload: a scan stores none."""

import base64
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import torch

from deepsift.serving.bundle import Bundle
from deepsift.serving.networks.catalogue import to_main_network
from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.detectors.lip.mouth import mouth_crop
from deepsift.transforms.detectors.speech.spectrogram import RANGE_DB, decibels
from deepsift.transforms.errors import UploadError
from deepsift.transforms.limits import Limits
from deepsift.transforms.media.decoder import Decoder, Media
from deepsift.transforms.media.values import SAMPLE_RATE
from deepsift.transforms.perception.faces.boxes import bounds, overlap
from deepsift.transforms.perception.faces.crops import face_crop
from deepsift.transforms.perception.faces.locate import locate_faces
from deepsift.transforms.perception.faces.sampling import FrameSampler
from deepsift.transforms.results.record import Branch, Record, Span
from deepsift.transforms.scanner import model_versions
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.verdicts.policy import Policy

_CROPS = 3
_SHOWN_PIXELS = 160
_HOT_LOGIT = 10.0


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str  # a data: URI
    heat: str | None = None


@dataclass
class Evidence:
    pictures: dict[str, list[Picture]] = field(default_factory=dict)  # by branch
    note: str | None = None


class Illustrator:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._decoder = bundle, Decoder()
        self._policy, self._versions = Policy.from_json(bundle.policy), model_versions(bundle)

    def illustrate(self, record: Record) -> Evidence:
        try:
            upload = Upload.at(record.uri)
            if upload.version != record.source_version:
                fate = "is gone" if upload.size_bytes is None else "has changed since the scan"
                return Evidence(note=f"The original {fate}, so there are no pictures.")
            has_weights = record.model_version in self._versions
            with upload.open() as file, self._decoder.open(file) as media:
                pictures = self._pictures(record, media, has_weights)
        except (UploadError, OSError) as error:
            return Evidence(note=f"The original cannot be read, so there are no pictures: {error}")
        return Evidence(
            pictures,
            None if has_weights else "Other weights scored this upload. Pass their bundle as --models for heat maps.",
        )

    def _pictures(self, record: Record, media: Media, has_weights: bool) -> dict[str, list[Picture]]:
        strongest = {
            str(branch): max(spans, key=lambda span: self._policy.branches[span.branch].evidence(span) or -np.inf)
            for branch in Branch
            if (spans := [span for span in record.spans if span.branch == branch])
        }
        pictures: dict[str, list[Picture]] = {branch: [] for branch in strongest}
        if spoken := strongest.pop(Branch.SPEECH, None):
            pictures[Branch.SPEECH] = [_spectrogram(media, spoken)]
        sampler = FrameSampler(media.header.claimed_frame_rate)
        for frame in media.frames() if strongest else ():
            due = {
                b: span
                for b, span in strongest.items()
                if len(pictures[b]) < _CROPS and frame.seconds <= span.end_seconds
            }
            if not due:
                break
            for branch, span in due.items() if sampler.takes(frame.seconds) else ():
                next_at = span.start_seconds + (span.end_seconds - span.start_seconds) * len(pictures[branch]) / _CROPS
                if frame.seconds >= next_at and (crop := _crop(media.pixels(), record, span)) is not None:
                    heat = _data_uri(_overlay(crop, self._grad_cam(branch, crop))) if has_weights else None
                    pictures[branch].append(Picture(f"{frame.seconds:.1f} s", _data_uri(crop), heat))
        return pictures

    @cached_property
    def _networks(self) -> dict[str, Any]:
        return {
            name: to_main_network(self._bundle.weights[name]).requires_grad_(False)
            for name in ("face_encoder", "face_track", "mouth_encoder", "lip_sub_models")
        }

    def _grad_cam(self, branch: str, crop: Image) -> Array:
        """How much each place adds to the crop's logit (Selvaraju et al., 2017), where it adds."""
        is_face = branch == Branch.FACE
        feature_map = (
            self._networks["face_encoder" if is_face else "mouth_encoder"]
            .feature_map(torch.tensor(crop[None]))
            .requires_grad_()
        )
        features = feature_map.mean(dim=(2, 3))
        logit = (
            self._networks["face_track"].logit(features)
            if is_face
            else self._networks["lip_sub_models"](features.expand(1, 2, -1))[0]
        )
        (gradient,) = torch.autograd.grad(logit.mean(), feature_map)
        return np.asarray((gradient.sum(dim=(2, 3), keepdim=True) * feature_map).sum(dim=1)[0].relu().detach())


def _crop(image: Image, record: Record, span: Span) -> Image | None:
    """Of the face that is where the span's track was; of the only face, if it has moved away."""
    faces = locate_faces(image, most=Limits().faces)
    if len(faces) > 1 and span.track is not None:
        box, scale = record.faces[span.track].box, image.shape[1] / (record.width or image.shape[1])
        shared = overlap(
            scale * np.array([box.x, box.y, box.x + box.width, box.y + box.height]),
            np.array([bounds(face) for face in faces]),
        )
        faces = [faces[shared.argmax()]] if shared.max() > 0.3 else []
    if len(faces) != 1:
        return None
    return (face_crop if span.branch == Branch.FACE else mouth_crop)(image, faces[0])


def _spectrogram(media: Media, span: Span) -> Picture:
    parts = []
    for sound in media.sounds():
        start, end = (
            max(0, round((seconds - sound.start_seconds) * SAMPLE_RATE))
            for seconds in (span.start_seconds, span.end_seconds)
        )
        parts.append(sound.samples[start:end])
        if sound.end_seconds >= span.end_seconds:
            break
    grey = (255 * (decibels(np.concatenate(parts))[::-1] / RANGE_DB + 1)).astype(np.uint8)
    image = cv2.resize(
        cv2.applyColorMap(grey, cv2.COLORMAP_MAGMA)[..., ::-1],
        (3 * _SHOWN_PIXELS, _SHOWN_PIXELS),
        interpolation=cv2.INTER_AREA,
    )
    return Picture(f"{span.start_seconds:.1f} to {span.end_seconds:.1f} s, 0 to 8 kHz", _data_uri(image))


def _overlay(crop: Image, logits: Array) -> Image:
    """Never scaled up, so that a face with nothing suspect stays cold."""
    heat = cv2.resize(logits / max(_HOT_LOGIT, logits.max()), crop.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(
        0, 1
    )[..., None]
    return np.asarray(crop.mean(axis=2, keepdims=True) * (1 - 0.75 * heat) + 0.75 * heat * [255, 60, 0], np.uint8)


def _data_uri(image: Image) -> str:
    return (
        "data:image/jpeg;base64,"
        + base64.b64encode(cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()).decode()
    )
