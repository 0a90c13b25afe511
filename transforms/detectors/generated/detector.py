"""The generated detector: the picture as a whole, a few seconds at a time."""

import collections
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.arrays import Array
from deepsift.transforms.detectors.generated import lattice
from deepsift.transforms.detectors.generated.patches import patch_logits, patches_of
from deepsift.transforms.detectors.interface import Detector, Explanation, Findings
from deepsift.transforms.perception.faces.sampling import SECONDS_PER_SAMPLE
from deepsift.transforms.perception.scenes import Scene
from deepsift.transforms.perception.summary import Perceived
from deepsift.transforms.results.record import Span
from deepsift.transforms.signals import signals_from

if TYPE_CHECKING:
    from deepsift.transforms.detectors.evidence import Case, Figure

_SPAN_SECONDS = 4.0
_DENSE_SECONDS = 2.0  # more frames are taken at the start, which is all that a short clip has
# Video decoders draw frames in fours, each with a lattice of its own, so the frames taken lie a multiple of four apart.
_DENSE_STEP, _STEP = 4, 12


@dataclass
class _Stretch:
    """Frames of one size and track."""

    start_seconds: float
    stream: int
    shape: tuple[int, int]
    last_seconds: float = -1.0
    seen: int = 0
    taken: int = 0
    cells: Array | None = None
    texture: float | None = None


class GeneratedDetector(Detector):
    branch = "generated"
    explanation = Explanation(
        "the picture as a whole shows traces of a generator",
        "AI upscaling, frame interpolation and restoration of genuine footage can leave the same traces.",
    )
    reasons: ClassVar = {
        "decoder_lattice": Explanation(
            "the picture holds the faint, regular pattern that the decoders of generators leave",
            explanation.other_causes,
        ),
        "generated_texture": Explanation("its fine detail looks drawn by a generator", explanation.other_causes),
    }
    signals: ClassVar = {
        "generated_texture": "Fine detail as a latent decoder draws it",
        "generated_lattice_16": "A faint pattern that repeats every 16 pixels",
        "generated_lattice_8": "A faint pattern that repeats every 8 pixels",
    }

    def __init__(self, models: Backend, settings: Mapping[str, Any]) -> None:
        super().__init__(models, settings)
        self._has_transformer = "generated" in settings
        self._stretch: _Stretch | None = None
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
            stretch = self._stretch = _Stretch(scene.seconds, scene.stream, scene.picture.shape)
        stretch.last_seconds, stretch.seen = scene.seconds, stretch.seen + 1
        step = _DENSE_STEP if scene.seconds < _DENSE_SECONDS else _STEP
        if (stretch.seen - 1) % step == 0:
            centre = lattice.centre_of(scene.picture, is_still=scene.is_still)
            if centre is not None:
                stretch.cells = lattice.folded(centre) + (0 if stretch.cells is None else stretch.cells)
                stretch.taken += 1
        # In video the transformer takes a codec's smoothing for a generator's, so it judges only stills.
        if self._has_transformer and scene.is_still and (patches := patches_of(scene.picture)):
            stretch.texture = float(patch_logits(patches, self.models).mean())

    def finish(self, perceived: Perceived) -> Findings:
        self._close(perceived.video_seconds)
        commonest = max(self._obstacles, key=self._obstacles.__getitem__, default=None)
        return Findings(self._spans, self.abstain(None if self._spans else perceived.why_no_picture or commonest))

    @classmethod
    def figures(cls, case: "Case") -> list["Figure"]:
        from deepsift.transforms.detectors.generated.evidence import figures

        return figures(case)

    def _close(self, latest_seconds: float) -> None:
        if (stretch := self._stretch) is None:
            return
        if stretch.cells is None:
            self._obstacles["picture_too_small"] += 1
            return
        cells = stretch.cells / stretch.taken
        if obstacle := lattice.why_unusable(cells):
            self._obstacles[obstacle] += 1
            return
        logits = {f"generated_lattice_{period}": lattice.strength(cells, period) for period in lattice.PERIODS}
        if stretch.texture is not None:
            logits["generated_texture"] = stretch.texture
        signals = signals_from(**logits)
        end = max(stretch.start_seconds, min(stretch.last_seconds + SECONDS_PER_SAMPLE, latest_seconds))
        self._spans.append(Span(self.branch, None, stretch.start_seconds, end, signals, stream=stretch.stream))
