"""The first look at the faces in one burst: the usual signals, from two samples."""

import collections
import functools
from collections.abc import Mapping
from dataclasses import replace

from deepsift.transforms.common.record import FIRST, Signal, Span
from deepsift.transforms.detectors.face.motion import frames_in_a_row
from deepsift.transforms.detectors.face.samples import Sample, despite_grain, sample_of, span_signals
from deepsift.transforms.detectors.face.scoring import CLOSE_UP_SIGNALS, TRANSFORMER_SIGNALS
from deepsift.transforms.detectors.interface import Detector, FirstLook
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.scenes import Scene

_CROWD = 4  # faces


class FaceFirstLook(FirstLook):
    def __init__(self, detector: Detector) -> None:
        super().__init__(detector)
        self._attention = replace(detector.attention, costly_signals=(*TRANSFORMER_SIGNALS, *CLOSE_UP_SIGNALS))
        self._samples: dict[Track, list[Sample]] = collections.defaultdict(list)

    def on_frame(self, scene: Scene) -> None:
        run = frames_in_a_row(scene) if scene.faces else []
        for track in scene.faces:
            sample = sample_of(scene, track, run, self._samples[track], self.settings)
            if isinstance(sample, str):
                self.obstacles[sample] += 1
            else:
                self._samples[track].append(sample)

    def finish(self) -> Mapping[Track | None, list[Signal]]:
        faces = {track: samples for track, samples in self._samples.items() if samples}
        return {track: self._signals(samples, len(faces) >= _CROWD) for track, samples in faces.items()}

    def _signals(self, samples: list[Sample], is_in_crowd: bool) -> list[Signal]:
        """One face among many must show more clearly to be flagged, so the encoder alone can rule most out."""
        signals = functools.partial(span_signals, samples, [False], self.models, self.settings)
        if is_in_crowd:
            cheap = despite_grain(signals(transformed=0), samples)
            if not self._attention.deserving([Span("", None, 0, 0, cheap, look=FIRST)]):
                return cheap
        return despite_grain(signals(transformed=1), samples)
