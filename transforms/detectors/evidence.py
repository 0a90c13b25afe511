"""What detectors draw their evidence from, and with. A scan stores no pictures, so the original is read again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from deepsift.transforms.arrays import Array, Image, Samples
from deepsift.transforms.limits import Limits
from deepsift.transforms.media.decoder import Media
from deepsift.transforms.media.values import SAMPLE_RATE
from deepsift.transforms.perception.faces.boxes import bounds, overlap
from deepsift.transforms.perception.faces.locate import locate_faces
from deepsift.transforms.perception.faces.sampling import FrameSampler
from deepsift.transforms.results.record import Record, Span
from deepsift.transforms.verdicts.policy import Cue

_FRAMES = 3
_HOT_LOGIT = 10.0


@dataclass(frozen=True)
class Figure:
    caption: str
    image: Image
    heat: Image | None = None  # the same picture, red where it raised the score


@dataclass(frozen=True)
class Case:
    """One branch's most suspect span, and the cue that made it so."""

    record: Record
    span: Span
    reason: str
    cue: Cue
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

    def frames(self, draw: Callable[[Image], tuple[Image, Array | None] | None]) -> Iterator[Figure]:
        """Figures of a few frames across the span. `draw` gives a crop and its map of logits, or None to pass."""
        span, shown = self.span, 0
        sampler = FrameSampler(self.media.header.video_tracks[span.stream].claimed_frame_rate)
        for frame in self.media.frames(span.stream):
            if shown == _FRAMES or frame.seconds > span.end_seconds:
                return
            due = span.start_seconds + (span.end_seconds - span.start_seconds) * shown / _FRAMES
            if sampler.takes(frame.seconds) and frame.seconds >= due and (drawn := draw(self.media.pixels())):
                crop, logits = drawn
                caption = "" if self.media.header.is_still else f"{frame.seconds:.1f} s"
                yield Figure(caption, crop, None if logits is None else _overlay(crop, logits))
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


def _overlay(crop: Image, logits: Array) -> Image:
    """Never scaled up, so that a crop with nothing suspect stays cold."""
    heat = (logits / max(_HOT_LOGIT, logits.max())).clip(0, 1)[..., None]
    return np.asarray(crop.mean(axis=2, keepdims=True) * (1 - 0.75 * heat) + 0.75 * heat * [255, 60, 0], np.uint8)
