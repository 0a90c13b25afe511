"""Linking the faces of successive sampled frames into tracks."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.media.values import Stretch
from deepsift.transforms.perception.faces.boxes import overlap

_MIN_OVERLAP = 0.15
_MAX_ABSENCE_SECONDS = 1.3
_SAME_FACE_OVERLAP = 0.3
_PATH_TOLERANCE = 0.1  # of the face's size
_LONGEST_PATH = 200  # boxes


@dataclass(eq=False)
class Track:
    """One face over time. Boxes are shares of the frame, so a change of resolution breaks nothing."""

    seconds: list[float] = field(default_factory=list)  # of each box
    boxes: list[Array] = field(default_factory=list)
    stream: int = 0
    frame_size: tuple[int, int] | None = None  # width and height where it was first seen
    is_confirmed: bool = False  # seen often enough to be a face
    has_ended: bool = False

    @property
    def start_seconds(self) -> float:
        return self.seconds[0]

    @property
    def end_seconds(self) -> float:
        return self.seconds[-1]

    def path(self) -> list[tuple[float, Array]]:
        """A few of its boxes, between which it moves about straight. None if the face stays in place."""
        seconds, boxes = np.array(self.seconds), np.array(self.boxes)
        tolerance = _PATH_TOLERANCE * (boxes[:, 2:] - boxes[:, :2])[:, [0, 1, 0, 1]]
        if (np.abs(boxes - np.median(boxes, axis=0)) <= tolerance).all():
            return []
        kept = [0, len(boxes) - 1]
        while len(kept) < _LONGEST_PATH:
            straight = np.column_stack([np.interp(seconds, seconds[kept], side) for side in boxes[kept].T])
            errors = (np.abs(straight - boxes) / tolerance).max(axis=1)
            errors[kept] = 0  # two frames may have one time
            if errors.max() <= 1:
                break
            bisect.insort(kept, int(errors.argmax()))
        return [(self.seconds[index], self.boxes[index]) for index in kept]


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
        tracks = [matched.get(index) or Track() for index in range(len(boxes))]
        for track, box in zip(tracks, boxes, strict=True):
            if not track.boxes:
                self._open.append(track)
            track.seconds.append(seconds)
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


def joined(
    first: Sequence[Track], close: Sequence[Track], searched: Mapping[int, Sequence[Stretch]]
) -> tuple[list[Track], dict[Track, int]]:
    """One track for each face of both looks, and its number by the tracks that it was made of.

    In the stretches that were `searched` closely, by stream, the close look says which faces there are.
    """
    faces = {track: track for track in close}
    for track in first:
        stretches = searched.get(track.stream, ())
        seen = [
            (seconds, box)
            for seconds, box in zip(track.seconds, track.boxes, strict=True)
            if not any(start <= seconds <= end for start, end in stretches)
        ]
        parts: list[Track] = []
        for other in close:
            is_free = faces[other] is other and all(part.end_seconds < other.start_seconds for part in parts)
            parts += [other] * (is_free and _is_same_face(track, other))
        if seen:
            seen += [sample for part in parts for sample in zip(part.seconds, part.boxes, strict=True)]
            times, boxes = zip(*sorted(seen, key=lambda sample: sample[0]), strict=True)
            whole = Track(list(times), list(boxes), track.stream, track.frame_size)
            faces |= dict.fromkeys([track, *parts], whole)
        elif parts:
            faces[track] = parts[0]
    tracks = sorted(dict.fromkeys(faces.values()), key=lambda track: (track.stream, track.start_seconds))
    numbers = {track: number for number, track in enumerate(tracks)}
    return tracks, {part: numbers[whole] for part, whole in faces.items()}


def _is_same_face(first: Track, close: Track) -> bool:
    """Whether they lie in one place, when both are first seen together."""
    start, end = close.start_seconds, close.end_seconds
    if first.stream != close.stream or first.start_seconds > end or first.end_seconds < start:
        return False
    at = bisect.bisect_left(first.seconds, start)
    box = close.boxes[min(bisect.bisect_left(close.seconds, first.seconds[at]), len(close.boxes) - 1)]
    return bool(overlap(box, first.boxes[at][None])[0] >= _SAME_FACE_OVERLAP)
