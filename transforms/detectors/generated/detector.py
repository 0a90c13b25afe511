"""The generated detector: the picture as a whole, a few seconds at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import cv2
import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.common.record import FIRST, Signal, Span
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.detectors.generated.appearance import ENCODER, PROBE, appearance_logits, view_of
from deepsift.transforms.detectors.generated.fine_lattice import fine_strength
from deepsift.transforms.detectors.generated.framing import inner_picture
from deepsift.transforms.detectors.generated.lattice import (
    PERIOD,
    Spectrum,
    is_visible,
    native_lattice,
    resized_lattice,
)
from deepsift.transforms.detectors.generated.layers import FrameSums, is_blank, is_due, is_sharp, window_of
from deepsift.transforms.detectors.generated.patches import has_patches, patch_logits, patches_of
from deepsift.transforms.detectors.interface import Cost, Detector, Explanation, Findings, FirstLook
from deepsift.transforms.media.lazy_image import Picture, part_of
from deepsift.transforms.media.values import Region
from deepsift.transforms.perception.faces.sampling import SECONDS_PER_SAMPLE
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.scenes import Scene
from deepsift.transforms.perception.summary import Perceived

_SPAN_SECONDS = 4.0
_SLOW_FRAME_SECONDS = 0.15  # of frames so far apart, all are taken


@dataclass
class _Stretch:
    """Frames of one size and track."""

    start_seconds: float
    stream: int
    shape: tuple[int, int]
    window: Region | None
    last_seconds: float = -np.inf
    sums: FrameSums = field(default_factory=FrameSums)
    view: Image | None = None  # of its first frame that is no title card


class _FirstLook(FirstLook):
    """The lattice in the frames of one burst."""

    def __init__(self, detector: Detector) -> None:
        super().__init__(detector)
        self._sums, self._frames = FrameSums(), 0
        self._shape: tuple[int, int] | None = None
        self._window: Region | None = None

    def on_frame(self, scene: Scene) -> None:
        if self._shape is None:
            self._shape, self._window = scene.picture.shape, window_of(scene.picture.shape, is_still=False)
        if self._window and scene.picture.shape == self._shape and not is_blank(luma := scene.luma(self._window)):
            self._sums.add(luma, self._frames)
        self._frames += 1

    def finish(self) -> Mapping[Track | None, list[Signal]]:
        if isinstance(logits := _lattice_logits(self._sums) if self._window else "picture_too_small", str):
            self.obstacles[logits] += 1
            return {}
        return {None: signals_from(**logits)}


class GeneratedDetector(Detector):
    branch = "generated"
    networks = ("generated_transformer", ENCODER, PROBE)
    costly_signals = ("generated_texture",)
    cost = Cost(video_second=0.04, megapixel_second=0.005, still=0.25)
    explanation = Explanation(
        "the picture as a whole shows traces of a generator",
        "Enlarging, smoothing or restoring genuine footage with AI can leave the same traces.",
    )
    reasons: ClassVar = {
        "decoder_lattice": Explanation(
            "the picture holds the faint, regular pattern that AI generators leave",
            explanation.other_causes,
        ),
        "fine_lattice": Explanation(
            "the picture holds the fine, regular pattern that AI image generators leave",
            explanation.other_causes,
        ),
        "resized_lattice": Explanation(
            "the picture holds a faint, regular pattern like an AI generator's, at another size",
            "A fine, even pattern in the scene, such as a fabric or a filmed screen, can look the same.",
        ),
        "generated_texture": Explanation(
            "it looks like a generated picture, as a whole and in its fine detail",
            "A heavily retouched photograph or a lifelike render can look the same.",
        ),
    }
    # Genuine uploads that were encoded again or resized come closer to these than a set of labels is likely to show.
    floors: ClassVar = {"decoder_lattice": 2.75, "resized_lattice": 8.0}
    image_floors: ClassVar = {
        "decoder_lattice": 4.5,
        "resized_lattice": 12.0,
        "fine_lattice": 6.0,
        "generated_texture": 0.9,
    }
    signals: ClassVar = {
        "generated_appearance": "The overall look of an AI generator's photographs",
        "generated_texture": "Fine detail as an AI generator draws it",
        "generated_lattice_16": "A faint pattern that repeats every 16 pixels",
        "generated_lattice_8": "A faint pattern that repeats every 8 pixels",
        "generated_lattice_cycle": "A faint pattern that repeats every 16 pixels and every four frames",
        "generated_lattice_resized": "A faint pattern that repeats at another distance",
    }

    def __init__(self, models: Backend, settings: Mapping[str, Any]) -> None:
        super().__init__(models, settings)
        self._has_transformer = "generated" in settings
        self._has_probe = settings.get("generated", {}).get("appearance", False)
        self._waiting: list[_Stretch] = []  # the latest, and the one before it, which a short rest joins
        self._frames = self._frames_taken = 0
        self._spans: list[Span] = []

    def first_look(self) -> FirstLook:
        return _FirstLook(self)

    def on_frame(self, scene: Scene) -> None:
        if scene.is_still:
            self._judge_still(scene)
            return
        stretch = self._stretch_of(scene)
        if not stretch.sums:
            stretch.start_seconds = scene.seconds  # a title card is no part of it
        is_slow = scene.seconds - stretch.last_seconds > _SLOW_FRAME_SECONDS  # as is a stretch's first
        is_wanted = is_slow or is_due(self._frames, self._frames_taken) or (scene.is_sampled and not stretch.sums)
        if stretch.window and is_wanted and not is_blank(luma := scene.luma(stretch.window)):
            stretch.sums.add(luma, self._frames)
            self._frames_taken += 1
            if self._has_probe and stretch.view is None:
                stretch.view = view_of(scene.picture, inner_picture(scene.picture))
        stretch.last_seconds, self._frames = scene.seconds, self._frames + 1

    def finish(self, perceived: Perceived) -> Findings:
        self._close_all(perceived.video_seconds)
        obstacle = perceived.why_no_picture or self.commonest_obstacle
        return Findings(self._spans, self.abstain(None if self._spans else obstacle))

    def _stretch_of(self, scene: Scene) -> _Stretch:
        if self._waiting:
            latest = self._waiting[-1]
            if (latest.stream, latest.shape) != (scene.stream, scene.picture.shape):
                self._close_all(scene.seconds if latest.stream == scene.stream else np.inf)
            elif not (scene.is_sampled and latest.sums and scene.seconds >= latest.start_seconds + _SPAN_SECONDS):
                return latest
            elif len(self._waiting) > 1:
                self._close(self._waiting.pop(0), latest.start_seconds)
        window = window_of(scene.picture.shape, is_still=False)
        self._waiting.append(_Stretch(scene.seconds, scene.stream, scene.picture.shape, window))
        return self._waiting[-1]

    def _close_all(self, latest_seconds: float) -> None:
        match self._waiting:
            # A few frames hide any lattice, and as a span of their own they would water down the one before.
            case [before, rest] if rest.sums and rest.last_seconds - rest.start_seconds < _SPAN_SECONDS / 2:
                before.sums.extend(rest.sums)
                before.last_seconds = self._waiting.pop().last_seconds
        while self._waiting:
            stretch = self._waiting.pop(0)
            self._close(stretch, self._waiting[0].start_seconds if self._waiting else latest_seconds)

    def _close(self, stretch: _Stretch, latest_seconds: float) -> None:
        logits = _lattice_logits(stretch.sums) if stretch.window else "picture_too_small"
        if isinstance(logits, str):
            self.obstacles[logits] += 1
            return
        if stretch.view is not None:
            logits |= appearance_logits(stretch.view, self.models)
        end = max(stretch.start_seconds, min(stretch.last_seconds + SECONDS_PER_SAMPLE, latest_seconds))
        signals = signals_from(**logits)
        self._spans.append(Span(self.branch, None, stretch.start_seconds, end, signals, stream=stretch.stream))

    def _judge_still(self, scene: Scene) -> None:
        """The transformer judges neither video nor artwork: it takes a codec's or a brush's work for a generator's."""
        inner = inner_picture(picture := scene.picture)
        if isinstance(logits := _still_lattice_logits(picture, inner), str):
            self.obstacles[logits] += 1
            return
        is_photograph = True
        if self._has_probe:
            logits |= (appearance := appearance_logits(view_of(picture, inner), self.models))
            is_photograph = bool(appearance)
        span = Span(self.branch, None, 0, 0, signals_from(**logits), stream=scene.stream)
        if self._has_transformer and is_photograph and has_patches(inner):
            if self.attention.deserves_close_look(first := replace(span, look=FIRST)):
                logits["generated_texture"] = float(patch_logits(patches_of(picture, inner), self.models).mean())
                span = replace(span, signals=signals_from(**logits))
            else:
                span = first
        self._spans.append(span)


def _still_lattice_logits(picture: Picture, inner: Region) -> dict[str, float] | str:
    """With the fine lattice, which a video codec wipes out."""
    if not (window := window_of(picture.shape, is_still=True, within=inner)):
        return "picture_too_small"
    image, sums = part_of(picture, window), FrameSums()
    if not is_blank(luma := cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)):
        sums.add(luma, 0)
    if isinstance(logits := _lattice_logits(sums, still=luma), str):
        return logits
    if sums.part and (fine := fine_strength(part_of(image, sums.part))) is not None:
        logits["generated_lattice_8"] = fine
    return logits


def _lattice_logits(sums: FrameSums, still: Array | None = None) -> dict[str, float] | str:
    """Or the reason to abstain."""
    if sums and not sums.part:
        return "regular_pattern"
    if not (layers := sums.layers()):
        return "not_photographic"
    spectra = [Spectrum(layer) for layer in layers]
    native, resized = native_lattice(spectra), resized_lattice(spectra)
    if any(is_visible(found, layers[0], sums.detail()) for found in (native, resized)):
        return "regular_pattern"
    logits = {"generated_lattice_16": native.fixed}
    if native.cycling is not None:
        logits["generated_lattice_cycle"] = native.cycling
    # A camera's JPEG encoder leaves a pattern every 8 pixels, and digital zoom makes a perfect lattice of it.
    # So without a cycle, only a picture that was shrunk counts.
    if native.cycling is not None or (still is not None and resized.period < PERIOD and is_sharp(still)):
        logits["generated_lattice_resized"] = resized.strength
    return logits
