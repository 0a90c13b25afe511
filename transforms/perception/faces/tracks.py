"""Linking the faces of successive sampled frames into tracks."""

from dataclasses import dataclass, field

import numpy as np

from deepsift.transforms.arrays import Array
from deepsift.transforms.perception.faces.boxes import overlap

_MIN_OVERLAP = 0.15
_MAX_ABSENCE_SECONDS = 1.3


@dataclass(eq=False)
class Track:
    """One face over time. Boxes are shares of the frame, so a change of resolution breaks nothing."""

    start_seconds: float
    end_seconds: float
    boxes: list[Array] = field(default_factory=list)
    stream: int = 0
    frame_size: tuple[int, int] | None = None  # width and height where it was first seen
    is_confirmed: bool = False  # seen often enough to be a face
    has_ended: bool = False


class Tracker:
    def __init__(self) -> None:
        self._open: list[Track] = []
        self._previous_seconds = 0.0

    def update(self, seconds: float, boxes: list[Array]) -> tuple[list[Track], list[Track]]:
        """The track of each box, and the tracks that have ended."""
        # A face in the previous search is never too old: a slide show may hold a frame for long.
        oldest = min(seconds - _MAX_ABSENCE_SECONDS, self._previous_seconds)
        ended = [track for track in self._open if track.end_seconds < oldest]
        self._open = [track for track in self._open if track.end_seconds >= oldest]
        self._previous_seconds = seconds
        matched = self._match(boxes)
        tracks = [matched.get(index) or Track(seconds, seconds) for index in range(len(boxes))]
        for track, box in zip(tracks, boxes, strict=True):
            if not track.boxes:
                self._open.append(track)
            track.end_seconds = seconds
            track.boxes.append(box)
        return tracks, ended

    def finish(self) -> list[Track]:
        ended, self._open = self._open, []
        return ended

    def _match(self, boxes: list[Array]) -> dict[int, Track]:
        if not boxes or not self._open:
            return {}
        last_boxes = np.array([track.boxes[-1] for track in self._open])
        overlaps = overlap(np.array(boxes), last_boxes)
        matched = {}
        while overlaps.max() >= _MIN_OVERLAP:
            box, track = np.unravel_index(overlaps.argmax(), overlaps.shape)
            matched[int(box)] = self._open[track]
            overlaps[box, :] = overlaps[:, track] = 0
        return matched
