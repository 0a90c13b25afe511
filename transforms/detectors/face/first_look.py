"""The first look at the faces in one burst: the usual signals, from two samples."""

import collections
from collections.abc import Mapping

from deepsift.transforms.common.record import Signal
from deepsift.transforms.detectors.face.motion import frames_in_a_row
from deepsift.transforms.detectors.face.samples import Sample, sample_of, span_signals
from deepsift.transforms.detectors.interface import Detector, FirstLook
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.scenes import Scene


class FaceFirstLook(FirstLook):
    def __init__(self, detector: Detector) -> None:
        super().__init__(detector)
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
        return {
            track: span_signals(samples, [False], self.models, self.settings, transformed=1)
            for track, samples in self._samples.items()
            if samples
        }
