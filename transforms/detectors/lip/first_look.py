"""The first look at the mouths in one burst: their flicker, which needs no phonemes and no landmarks in every frame."""

import collections
from collections.abc import Callable, Mapping

import numpy as np

from deepsift.transforms.common.record import Signal
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.detectors.interface import Detector, FirstLook
from deepsift.transforms.detectors.lip.flicker import flicker_logits
from deepsift.transforms.detectors.lip.follow import MouthFollower
from deepsift.transforms.perception.faces.change import MIN_FRAME_SECONDS, GreyFace, lips_moved
from deepsift.transforms.perception.faces.crops import face_square
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.scenes import Scene

_FEWEST_FRAMES, _MOST_FRAMES = 3, 6


class LipFirstLook(FirstLook):
    """`talking` gathers the faces whose lips have moved, from burst to burst. The others get no signals."""

    def __init__(self, detector: Detector, is_spoken: Callable[[float], bool], talking: set[Track]) -> None:
        super().__init__(detector)
        self._is_spoken, self._talking = is_spoken, talking
        self._follower = MouthFollower()
        self._faces: dict[Track, dict[float, GreyFace]] = collections.defaultdict(dict)
        self._last_seconds = -1.0

    def on_frame(self, scene: Scene) -> None:
        if scene.is_sampled and (obstacle := self._follower.choose(scene)):
            self.obstacles[obstacle] += 1
        if scene.seconds - self._last_seconds < MIN_FRAME_SECONDS or not self._is_spoken(scene.seconds):
            return
        self._last_seconds = scene.seconds
        for track, landmarks, cover in self._follower.chosen:
            self._faces[track][scene.seconds] = GreyFace.of(scene.picture, landmarks, face_square(landmarks), cover)

    def finish(self) -> Mapping[Track | None, list[Signal]]:
        for track, faces in self._faces.items():
            if lips_moved(faces[min(faces)], faces[max(faces)]):
                self._talking.add(track)
        return {
            track: signals_from(**flicker_logits(np.array([*faces]), [*faces.values()], _FEWEST_FRAMES, _MOST_FRAMES))
            for track, faces in self._faces.items()
            if track in self._talking
        }
