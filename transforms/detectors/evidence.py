"""What detectors draw their evidence from, and with. A scan stores no pictures, so the original is read again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array, Image, Samples
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.common.record import Record, Span
from deepsift.transforms.media.decoder import Media
from deepsift.transforms.media.values import SAMPLE_RATE, Frame
from deepsift.transforms.perception.faces.boxes import bounds, overlap
from deepsift.transforms.perception.faces.locate import locate_faces
from deepsift.transforms.perception.faces.sampling import FrameSampler
from deepsift.transforms.verdicts.policy import Rule

_FRAMES = 3
_HOT_LOGIT = 10.0


@dataclass(frozen=True)
class Figure:
    caption: str
    image: Image
    heat: Image | None = None  # the same picture, red where it raised the score
    clean: Image | None = None  # the same measurement on the same scale, where only chance can show


@dataclass(frozen=True)
class Case:
    """One detector's most suspect span, and the rule that made it so."""

    record: Record
    span: Span
    reason: str
    rule: Rule
    media: Media
    network: Callable[[str], Any] | None  # a torch network by name; None if other weights scored the upload

    def samples(self) -> Samples:
        """The span's sound."""
        parts = [np.empty(0, np.float32)]
        for sound in self.media.sounds(self.span.stream):
            start, end = (
                max(0, round((seconds - sound.start_seconds) * SAMPLE_RATE))
                for seconds in (self.span.start_seconds, self.span.end_seconds)
            )
            parts.append(sound.samples[start:end])
            if sound.end_seconds >= self.span.end_seconds:
                break
        return np.concatenate(parts)

    def frames(
        self, draw: Callable[[Image], tuple[Image, Array | None] | None], each: Callable[[Frame], None] | None = None
    ) -> Iterator[Figure]:
        """Figures of a few frames across the span. `draw` gives a crop and its map of logits, or None to pass.

        A track can be read only once, so `each` is called on every frame of the span along the way.
        """
        span, shown = self.span, 0
        sampler = FrameSampler(self.media.header.video_tracks[span.stream].claimed_frame_rate)
        for frame in self.media.frames(span.stream):
            if frame.seconds > span.end_seconds or (shown == _FRAMES and not each):
                return
            if each and frame.seconds >= span.start_seconds:
                each(frame)
            due = span.start_seconds + (span.end_seconds - span.start_seconds) * shown / _FRAMES
            is_due = sampler.takes(frame.seconds) and frame.seconds >= due and shown < _FRAMES
            if is_due and (drawn := draw(self.media.pixels())):
                crop, logits = drawn
                caption = "" if self.media.header.is_still else f"{frame.seconds:.1f} s"
                yield Figure(caption, crop, None if logits is None else overlay(crop, logits))
                shown += 1

    def face_in(self, image: Image) -> Array | None:
        """The landmarks of the face that is where the span's track was; of the only face, if it has moved away."""
        faces = locate_faces(image, most=Limits().faces)
        if len(faces) > 1 and self.span.track is not None:
            box = self.record.faces[self.span.track].box
            scale = 1 if self.span.stream else image.shape[1] / (self.record.width or image.shape[1])
            shared = overlap(
                scale * np.array([box.x, box.y, box.x + box.width, box.y + box.height]),
                np.array([bounds(face) for face in faces]),
            )
            faces = [faces[shared.argmax()]] if shared.max() > 0.3 else []
        return faces[0] if len(faces) == 1 else None


def grad_cam(encoder: Any, head: Callable[[Any], Any], crop: Image) -> Array:
    """How much each place adds to the logit that `head` takes from the mean feature (Selvaraju et al., 2017)."""
    import torch

    feature_map = encoder.feature_map(torch.tensor(crop[None])).detach().requires_grad_()
    (gradient,) = torch.autograd.grad(head(feature_map.mean(dim=(2, 3))).mean(), feature_map)
    logits = (gradient.sum(dim=(2, 3), keepdim=True) * feature_map).sum(dim=1)[0].detach().numpy()
    return np.asarray(cv2.resize(logits, crop.shape[1::-1], interpolation=cv2.INTER_CUBIC))


def token_saliency(transformer: Any, crop: Image, output: int) -> Array:
    """A logit, shared out by how strongly it depends on each patch's token before the last block.

    Grad-CAM would be flat, since by the end every token speaks for the whole crop.
    """
    import torch

    tokens = []

    def keep(_block: Any, inputs: tuple[Any]) -> Any:
        tokens.append(inputs[0].detach().requires_grad_())
        return tokens[0]

    with transformer.backbone.blocks[-1].register_forward_pre_hook(keep):
        logit = transformer(torch.tensor(crop[None]))[0, output]
    (gradient,) = torch.autograd.grad(logit, tokens[0])
    sizes = gradient[0, 1:].norm(dim=1).view(transformer.backbone.patch_embed.grid_size).numpy()
    shares = cv2.resize(sizes, crop.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    return np.asarray(logit.item() * shares / shares.mean())


def overlay(crop: Image, logits: Array) -> Image:
    """On one scale for all crops, so that one with nothing suspect stays cold."""
    heat = np.tanh(logits.clip(min=0) / _HOT_LOGIT)[..., None]
    return np.asarray(crop.mean(axis=2, keepdims=True) * (1 - 0.75 * heat) + 0.75 * heat * [255, 60, 0], np.uint8)


def fitted(image: Image, longest_side: int) -> Image:
    scale = min(1, longest_side / max(image.shape[:2]))
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
