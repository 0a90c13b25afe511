"""The faces of an upload's sampled frames, linked into tracks."""

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.errors import ErrorCode, UploadError
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces.boxes import bounds
from deepsift.transforms.perception.faces.cover import CoverFinder
from deepsift.transforms.perception.faces.locate import FaceSearch
from deepsift.transforms.perception.faces.tracks import Track, Tracker

_MIN_SAMPLES = 2  # in video, a face seen only once is most often no face


class FaceFinder:
    def __init__(self, most: int, *, is_still: bool) -> None:
        self._most, self._is_still = most, is_still
        self._search, self._tracker = FaceSearch(), Tracker()
        self._clock = 0.0
        self.covers = CoverFinder()
        self._confirmed: list[Track] = []
        self._saw_a_face = self.has_faces = False  # ever, and in the latest search
        self.problem: UploadError | None = None

    def search(self, seconds: float, picture: Picture, stream: int, *, follows: bool = False) -> dict[Track, Array]:
        """Each face's landmarks by its track, largest first. If it `follows`, time alone brings no new search."""
        self._clock = self._clock if follows else seconds
        found = self._search.landmarks(picture, self._most + 1, self._clock)
        if len(found) > self._most:
            message = f"more than {self._most} faces in a frame; only the largest were judged"
            self.problem = UploadError(ErrorCode.FACE_LIMIT, message)
            found.pop()
        self.has_faces = bool(found)
        self._saw_a_face |= self.has_faces
        size = np.tile(picture.shape[1::-1], 2)
        tracks, ended = self._tracker.update(seconds, [bounds(landmarks) / size for landmarks in found])
        for track in tracks:
            track.stream, track.frame_size = stream, track.frame_size or (picture.shape[1], picture.shape[0])
            track.is_confirmed = self._is_still or len(track.boxes) >= _MIN_SAMPLES
        self._end(ended)
        return dict(zip(tracks, found, strict=True))

    def end_stream(self) -> None:
        self._end(self._tracker.finish())
        self._search, self._tracker = FaceSearch(), Tracker()

    @property
    def tracks(self) -> list[Track]:
        return sorted(self._confirmed, key=lambda track: (track.stream, track.start_seconds))

    @property
    def why_no_face(self) -> str | None:
        return None if self._confirmed else "too_short" if self._saw_a_face else "no_face"

    def _end(self, tracks: list[Track]) -> None:
        for track in tracks:
            track.has_ended = True
        self._confirmed += (track for track in tracks if track.is_confirmed)
