"""Making an upload's fingerprint from the decode that the scan does anyway."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints import faces, pictures
from deepsift.transforms.fingerprints.layout import ACTIVE, Fingerprint, Keyframe, Run, to_bytes
from deepsift.transforms.fingerprints.sound import SoundCoder
from deepsift.transforms.media.values import Region, Size, Sound
from deepsift.transforms.perception.faces.boxes import bounds
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.scenes import Scene

_BYTES_PER_SECOND, _LEAST_BYTES = 198, 1980
_FACE_SECONDS, _PICTURE_SECONDS, _KEYFRAME_SECONDS = 0.06, 0.15, 2.0  # at least, between two frames that are taken
_GAP_SECONDS, _LONGEST_RUN_SECONDS = 0.7, 30
_PICTURE_PIXELS, _KEYFRAME_PIXELS, _STILL_PIXELS = 64, 128, 256
_MOST_FACES = 4
_LEAST_POINTS = 24


@dataclass
class _Followed:
    box: Array
    seconds: list[float] = field(default_factory=list)
    crops: list[Array] = field(default_factory=list)


class Fingerprinter:
    """One instance takes one upload: its sound, then its frames, of which any may be missing."""

    def __init__(self) -> None:
        self._sound = SoundCoder()
        self._runs: list[Run] = []
        self._keyframes: list[Keyframe] = []
        self._cuts: list[int] = []
        self._waves: dict[float, Array] = {}
        self._followed: dict[Track, _Followed] = {}
        self._seconds = self._face_seconds = self._picture_seconds = -math.inf
        self._is_whole = True

    def on_sound(self, sound: Sound, stream: int) -> None:
        if stream:
            self._is_whole = False
        else:
            self._sound.add(sound)

    def on_frame(self, scene: Scene) -> None:
        if scene.stream:
            self._is_whole = False
            return
        if (
            scene.seconds - self._seconds > _GAP_SECONDS
            or scene.seconds - next(iter(self._waves), 0) > _LONGEST_RUN_SECONDS
        ):
            self._end_runs()
        self._seconds = scene.seconds
        if not self._keyframes or scene.seconds - self._keyframes[-1].hundredths / 100 >= _KEYFRAME_SECONDS:
            points = pictures.points_of(_whole(scene, _STILL_PIXELS if scene.is_still else _KEYFRAME_PIXELS))
            self._keyframes.append(Keyframe(round(100 * scene.seconds), points.astype("<u8").tobytes()))
        if scene.is_still:
            return
        if scene.seconds - self._picture_seconds >= _PICTURE_SECONDS:
            self._picture_seconds = scene.seconds
            self._waves[scene.seconds] = pictures.waves_of(_whole(scene, _PICTURE_PIXELS))
        if scene.is_sampled:
            for track, landmarks in list(scene.faces.items())[:_MOST_FACES]:
                self._followed.setdefault(track, _Followed(landmarks)).box = bounds(landmarks)
        if scene.seconds - self._face_seconds >= _FACE_SECONDS:
            self._face_seconds = scene.seconds
            for followed in self._followed.values():
                left, top, right, bottom = (
                    followed.box.clip(0, np.tile(scene.picture.shape[1::-1], 2)).astype(int).tolist()
                )
                if right > left and bottom > top:
                    followed.seconds.append(scene.seconds)
                    followed.crops.append(_grey(scene, (left, top, right, bottom), (48, 48)))

    def finish(self) -> bytes | None:
        """None if there is nothing to know the upload by, as in silence and blank pictures."""
        self._end_runs()
        runs = self._sound.finish() + self._runs
        if not any((run.codes & ACTIVE).any() for run in runs) and not any(frame.data for frame in self._keyframes):
            return None
        seconds = max(self._seconds, self._sound.end_seconds)
        bare = Fingerprint(1, round(100 * seconds), self._is_whole, runs, [], self._cuts)
        spare = int(max(_LEAST_BYTES, _BYTES_PER_SECOND * seconds)) - len(to_bytes(bare))
        return to_bytes(
            Fingerprint(1, bare.hundredths, self._is_whole, runs, _thinned(self._keyframes, spare), self._cuts)
        )

    def _end_runs(self) -> None:
        if self._waves:
            run, cuts = pictures.picture_run(np.array(list(self._waves)), np.array(list(self._waves.values())))
            self._runs.append(run)
            self._cuts += [round(100 * seconds) for seconds in cuts]
        self._runs += [
            faces.face_run(np.array(f.seconds), np.array(f.crops)) for f in self._followed.values() if f.crops
        ]
        self._waves, self._followed = {}, {}


def _grey(scene: Scene, region: Region, size: Size) -> Array:
    return cv2.resize(scene.luma(region), size, interpolation=cv2.INTER_AREA)


def _whole(scene: Scene, pixels: int) -> Array:
    """The frame in grey, with about that many pixels on a side."""
    height, width = scene.picture.shape[:2]
    scale = min(pixels / math.sqrt(width * height), 2 * pixels / max(width, height))
    return _grey(scene, (0, 0, width, height), (max(1, round(width * scale)), max(1, round(height * scale))))


def _thinned(keyframes: list[Keyframe], spare_bytes: int) -> list[Keyframe]:
    """As many keyframes and points as fit."""
    overhead = 12
    count = min(len(keyframes), max(1, spare_bytes // (8 * _LEAST_POINTS + overhead)))
    kept = [keyframes[int(number * len(keyframes) / count)] for number in range(count)]
    points = [max(_LEAST_POINTS, (spare_bytes // count - overhead - len(frame.portraits)) // 8) for frame in kept]
    return [
        Keyframe(frame.hundredths, frame.data[: 8 * most], frame.portraits)
        for frame, most in zip(kept, points, strict=True)
    ]
