"""The generated detector: the picture as a whole, a few seconds at a time."""

import collections
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.detectors.generated.fine_lattice import fine_strength
from deepsift.transforms.detectors.generated.lattice import Spectrum, native_lattice, resized_lattice
from deepsift.transforms.detectors.generated.layers import FrameSums, is_due, window_of
from deepsift.transforms.detectors.generated.patches import patch_logits, patches_of
from deepsift.transforms.detectors.interface import Detector, Explanation, Findings
from deepsift.transforms.media.lazy_image import part_of
from deepsift.transforms.media.values import Region
from deepsift.transforms.perception.faces.sampling import SECONDS_PER_SAMPLE
from deepsift.transforms.perception.scenes import Scene
from deepsift.transforms.perception.summary import Perceived
from deepsift.transforms.results.record import Span
from deepsift.transforms.signals import signals_from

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
    of_still: dict[str, float | None] = field(default_factory=dict)  # further logits


class GeneratedDetector(Detector):
    branch = "generated"
    networks = ("generated_transformer",)
    explanation = Explanation(
        "the picture as a whole shows traces of a generator",
        "AI upscaling, frame interpolation and restoration of genuine footage can leave the same traces.",
    )
    reasons: ClassVar = {
        "decoder_lattice": Explanation(
            "the picture holds the faint, regular pattern that the decoders of generators leave",
            explanation.other_causes,
        ),
        "fine_lattice": Explanation(
            "the picture holds the fine, regular pattern that the decoders of image generators leave",
            explanation.other_causes,
        ),
        "resized_lattice": Explanation(
            "the picture holds a faint, regular pattern like that of a generator's decoder, at another size",
            "A fine, even pattern in the scene, such as a fabric or a filmed screen, can look the same.",
        ),
        "generated_texture": Explanation("its fine detail looks drawn by a generator", explanation.other_causes),
    }
    signals: ClassVar = {
        "generated_texture": "Fine detail as a latent decoder draws it",
        "generated_lattice_16": "A faint pattern that repeats every 16 pixels",
        "generated_lattice_8": "A faint pattern that repeats every 8 pixels",
        "generated_lattice_cycle": "A faint pattern that repeats every 16 pixels and every four frames",
        "generated_lattice_resized": "A faint pattern that repeats at another distance",
    }

    def __init__(self, models: Backend, settings: Mapping[str, Any]) -> None:
        super().__init__(models, settings)
        self._has_transformer = "generated" in settings
        self._stretch: _Stretch | None = None
        self._frames = 0
        self._spans: list[Span] = []
        self._obstacles: collections.Counter[str] = collections.Counter()

    def on_frame(self, scene: Scene) -> None:
        stretch = self._stretch
        if (
            stretch is None
            or (stretch.stream, stretch.shape) != (scene.stream, scene.picture.shape)
            or (scene.is_sampled and scene.seconds >= stretch.start_seconds + _SPAN_SECONDS)
        ):
            self._close(scene.seconds if stretch and stretch.stream == scene.stream else np.inf)
            window = window_of(scene.picture.shape, is_still=scene.is_still)
            stretch = self._stretch = _Stretch(scene.seconds, scene.stream, scene.picture.shape, window)
        is_slow = scene.seconds - stretch.last_seconds > _SLOW_FRAME_SECONDS  # as is a stretch's first
        if stretch.window and (is_due(self._frames) or is_slow):
            stretch.sums.add(scene.luma(stretch.window), self._frames)
        stretch.last_seconds, self._frames = scene.seconds, self._frames + 1
        # A video codec wipes out the fine lattice, and the transformer takes its smoothing for a generator's.
        if scene.is_still and stretch.window:
            stretch.of_still["generated_lattice_8"] = fine_strength(part_of(scene.picture, stretch.window))
        if scene.is_still and self._has_transformer and (patches := patches_of(scene.picture)):
            stretch.of_still["generated_texture"] = float(patch_logits(patches, self.models).mean())

    def finish(self, perceived: Perceived) -> Findings:
        self._close(perceived.video_seconds)
        commonest = max(self._obstacles, key=self._obstacles.__getitem__, default=None)
        return Findings(self._spans, self.abstain(None if self._spans else perceived.why_no_picture or commonest))

    def _close(self, latest_seconds: float) -> None:
        if (stretch := self._stretch) is None:
            return
        logits = _lattice_logits(stretch.sums) if stretch.window else "picture_too_small"
        if isinstance(logits, str):
            self._obstacles[logits] += 1
            return
        signals = signals_from(**logits, **{name: at for name, at in stretch.of_still.items() if at is not None})
        end = max(stretch.start_seconds, min(stretch.last_seconds + SECONDS_PER_SAMPLE, latest_seconds))
        self._spans.append(Span(self.branch, None, stretch.start_seconds, end, signals, stream=stretch.stream))


def _lattice_logits(sums: FrameSums) -> dict[str, float] | str:
    """Or the reason to abstain."""
    if not (spectra := [Spectrum(layer) for layer in sums.layers()]):
        return "not_photographic"
    native, resized = native_lattice(spectra), resized_lattice(spectra)
    if native.is_visible or resized.is_visible:
        return "regular_pattern"
    cycle = {} if native.cycling is None else {"generated_lattice_cycle": native.cycling}
    return {"generated_lattice_16": native.fixed, **cycle, "generated_lattice_resized": resized.strength}
