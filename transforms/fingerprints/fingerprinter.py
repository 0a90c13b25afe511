"""Making an upload's fingerprint from the decode that the scan does anyway."""

import math

import numpy as np
from msgspec.structs import replace

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints import pictures
from deepsift.transforms.fingerprints.faces import CROP_PIXELS, FollowedFace
from deepsift.transforms.fingerprints.layout import ACTIVE, MOST_FACES, Fingerprint, Keyframe, Run, to_bytes
from deepsift.transforms.fingerprints.sound import SoundCoder
from deepsift.transforms.media.values import Sound
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.scenes import Scene

_BYTES_PER_SECOND, _LEAST_BYTES = 200, 2000
_FACE_SECONDS, _PICTURE_SECONDS, _KEYFRAME_SECONDS = 0.06, 0.15, 2.0  # at least, between two frames that are taken
_GAP_SECONDS, _LONGEST_RUN_SECONDS = 0.7, 60
_UNSEEN_SECONDS = 1.3  # for which a face is followed without a search
_PICTURE_PIXELS, _KEYFRAME_PIXELS, _STILL_PIXELS = 64, 128, 256
_MOST_MOVING_FACES = 4
_FEWEST_POINTS, _KEYFRAME_BYTES = 24, 14


class Fingerprinter:
    """One instance takes one upload's main sound and picture. Any frames may be missing."""

    def __init__(self) -> None:
        self._sound = SoundCoder()
        self._runs: list[Run] = []
        self._keyframes: list[Keyframe] = []
        self._cuts: list[int] = []
        self._thumbnails: list[tuple[float, Array]] = []  # of the open run
        self._faces: dict[Track, FollowedFace] = {}
        self._seconds = self._face_seconds = self._keyframe_seconds = -math.inf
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
        if scene.seconds <= self._seconds:
            return
        if not scene.is_still:
            self._take_thumbnail(scene)
        self._seconds = scene.seconds
        if scene.is_sampled:
            self._place_faces(scene)
        if scene.seconds - self._face_seconds >= _FACE_SECONDS:
            self._take_faces(scene)
        # Where faces take most of the bytes, few keyframes are kept.
        if scene.seconds - self._keyframe_seconds >= _KEYFRAME_SECONDS * (2.5 if self._faces else 1):
            grey = _whole(scene, _STILL_PIXELS if scene.is_still else _KEYFRAME_PIXELS)
            self._keyframes.append(pictures.keyframe(scene.seconds, grey))
            self._keyframe_seconds = scene.seconds

    def finish(self) -> bytes | None:
        """None if there is nothing to know the upload by, as in silence and blank pictures."""
        self._end_runs(self._seconds)
        runs = self._sound.finish() + self._runs
        if not any((run.codes & ACTIVE).any() for run in runs) and not any(frame.data for frame in self._keyframes):
            return None
        seconds = max(self._seconds, self._sound.end_seconds)
        bare = Fingerprint(1, round(100 * seconds), self._is_whole, runs, [], self._cuts)
        spare = int(max(_LEAST_BYTES, _BYTES_PER_SECOND * seconds)) - len(to_bytes(bare))
        return to_bytes(replace(bare, keyframes=_thinned(self._keyframes, spare)))

    def _take_thumbnail(self, scene: Scene) -> None:
        if self._thumbnails and (
            scene.seconds - self._seconds > _GAP_SECONDS
            or scene.seconds - self._thumbnails[0][0] > _LONGEST_RUN_SECONDS
        ):
            self._end_runs(self._seconds)
        if self._thumbnails and scene.seconds - self._thumbnails[-1][0] < _PICTURE_SECONDS:
            return
        thumbnail = pictures.thumbnail(_whole(scene, _PICTURE_PIXELS))
        has_lasted = self._thumbnails and scene.seconds - self._thumbnails[0][0] > _GAP_SECONDS  # a flicker is no cut
        if has_lasted and pictures.is_cut(self._thumbnails[-1][1], thumbnail):
            self._end_runs(self._thumbnails[-1][0])
            self._cuts.append(round(100 * scene.seconds))
            self._keyframe_seconds = -math.inf
        self._thumbnails.append((scene.seconds, thumbnail))

    def _place_faces(self, scene: Scene) -> None:
        found = dict(list(scene.faces.items())[: MOST_FACES if scene.is_still else _MOST_MOVING_FACES])
        self._is_whole &= len(found) == len(scene.faces)
        for track in [track for track in self._faces if track not in found]:
            face = self._faces.pop(track)
            if len(face.poses) > 1:  # one that is seen only once is most often no face
                self._end_face(face, max(face.poses))
        for track, landmarks in found.items():
            self._faces.setdefault(track, FollowedFace()).seen(scene.seconds, landmarks)

    def _take_faces(self, scene: Scene) -> None:
        self._face_seconds, (height, width) = scene.seconds, scene.picture.shape
        for track in [
            track for track, face in self._faces.items() if scene.seconds - max(face.poses) > _UNSEEN_SECONDS
        ]:
            self._end_face(self._faces.pop(track), scene.seconds)
        for face in self._faces.values():
            face.seconds.append(scene.seconds)
            face.regions.append(face.region(width, height))
            face.crops.append(scene.grey(face.regions[-1], (CROP_PIXELS, CROP_PIXELS)))

    def _end_face(self, face: FollowedFace, until_seconds: float) -> None:
        if run := face.run(until_seconds):
            self._runs.append(run)

    def _end_runs(self, until_seconds: float) -> None:
        if self._thumbnails:
            self._runs.append(pictures.picture_run(*map(np.array, zip(*self._thumbnails, strict=True))))
        for face in self._faces.values():
            self._end_face(face, until_seconds)
        self._thumbnails, self._faces = [], {}


def _whole(scene: Scene, pixels: int) -> Array:
    """The frame in grey, with about that many pixels on a side."""
    height, width = scene.picture.shape
    scale = min(pixels / math.sqrt(width * height), 2 * pixels / max(width, height))
    return scene.grey((0, 0, width, height), (max(1, round(width * scale)), max(1, round(height * scale))))


def _thinned(keyframes: list[Keyframe], spare_bytes: int) -> list[Keyframe]:
    """As many keyframes and points as fit."""
    keyframes = [frame for frame in keyframes if frame.data] or keyframes[:1]
    count = min(len(keyframes), max(1, spare_bytes // (8 * _FEWEST_POINTS + _KEYFRAME_BYTES)))
    points = max(_FEWEST_POINTS, (spare_bytes // max(1, count) - _KEYFRAME_BYTES) // 8)
    kept = [keyframes[number * len(keyframes) // count] for number in range(count)]
    return [replace(frame, data=frame.data[: 8 * points]) for frame in kept]
