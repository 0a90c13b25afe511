"""Finding the stretch that two uploads share, and how each part of them differs there."""

from dataclasses import dataclass, replace

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints.agreement import LIMITS, tells
from deepsift.transforms.fingerprints.alignment import Alignment, aligned
from deepsift.transforms.fingerprints.differences import Differences, differences, error_rate, joined
from deepsift.transforms.fingerprints.geometry import Overlay, overlay
from deepsift.transforms.fingerprints.keys import spread
from deepsift.transforms.fingerprints.layout import Fingerprint, Kind

SLACK_SECONDS = 0.3
EDGE_SECONDS = 0.8  # at the ends of a stretch, which codes cannot vouch for
LEAST_FOUND = 0.45  # of a keyframe's blobs; a shared logo gives fewer
_LEAST_SUPPORT = 40  # bits that agree beyond `related`, for two uploads to share anything
_MOST_KEYFRAMES, _SHARED_BLOBS = 4, 8


@dataclass(frozen=True)
class Pair:
    """Two aligned uploads, and the stretch of the known one that they share."""

    query: Fingerprint
    known: Fingerprint
    alignment: Alignment
    start: float
    end: float
    parts: dict[Kind, Differences]
    overlays: list[tuple[float, Overlay | None]]  # of keyframes, with the seconds between the two

    @property
    def query_ends(self) -> Array:
        return self.alignment.in_known(np.array([0, self.query.seconds]))

    @property
    def parted_seconds(self) -> float:
        """How long both go on beyond the stretch, with different content."""
        first, last = self.query_ends.clip(0, self.known.seconds)
        return float(last - first - (self.end - self.start))

    def shared(self, kind: Kind) -> Differences:
        return self.parts[kind].between(self.start - 0.01, self.end + 0.01)


def paired(query: Fingerprint, known: Fingerprint) -> Pair | None:
    """Aligned by the part that agrees best. The stretch is as long as any part agrees, so the others must too."""
    alignments = {kind: found for kind in Kind if (found := aligned(query, known, kind))}
    parts = {kind: differences(query, known, kind, found) for kind, found in alignments.items()}
    stretches = {kind: _best_stretch(joined(part.known), kind) for kind, part in parts.items()}
    least = _LEAST_SUPPORT
    if all(support < least for support, _, _ in stretches.values()):
        by_keyframes, least = _by_keyframes(query, known), least // 3  # blobs that match make up for a short stretch
        if not by_keyframes or all(support < least for support, _, _ in stretches.values()):
            return None if by_keyframes and _move_apart(by_keyframes) else by_keyframes
    stretches = {kind: found for kind, found in stretches.items() if found[0] >= least}
    lead = max(stretches, key=stretches.__getitem__)
    alignment, (_, start, end) = alignments[lead], stretches[lead]
    middle = np.array((start + end) / 2)
    in_step = [k for k in stretches if abs(alignments[k].in_known(alignment.in_query(middle)) - middle) < SLACK_SECONDS]
    mirror = next((alignments[kind].variant for kind in (Kind.FACE, Kind.PICTURE) if kind in in_step), 0)
    for kind in Kind:
        if kind not in in_step:
            parts[kind] = differences(
                query, known, kind, replace(alignment, variant=0 if kind == Kind.SOUND else mirror)
            )
    start, end = min(stretches[kind][1] for kind in in_step), max(stretches[kind][2] for kind in in_step)
    # It goes on through pauses and stillness, up to where the two uploads plainly part.
    first, last = alignment.in_known(np.array([0, query.seconds])).clip(0, known.seconds).tolist()
    compared = joined([run for part in parts.values() for run in part.known + part.query])
    seconds = compared["seconds"][compared["bits"] > 0]
    start = start if (seconds < start - EDGE_SECONDS).sum() > 3 else first
    end = end if (seconds > end + EDGE_SECONDS).sum() > 3 else last
    return Pair(query, known, alignment, start, end, parts, _overlays(query, known, alignment, start, end))


def _by_keyframes(query: Fingerprint, known: Fingerprint) -> Pair | None:
    """For stills, and for videos in which too little moves."""
    frames, known_frames = (
        [side.keyframes[at] for at in spread(np.arange(len(side.keyframes)), _MOST_KEYFRAMES)]
        for side in (query, known)
    )
    for known_frame, frame in ((known_frame, frame) for known_frame in known_frames for frame in frames):
        if (found := overlay(frame, known_frame)) and found.pairs >= _SHARED_BLOBS and found.known.share >= LEAST_FOUND:
            alignment = Alignment(1, (known_frame.hundredths - frame.hundredths) / 100)
            start, end = alignment.in_known(np.array([0, query.seconds])).clip(0, known.seconds).tolist()
            mirrored = replace(alignment, variant=found.is_mirrored)
            parts = {
                kind: differences(query, known, kind, alignment if kind == Kind.SOUND else mirrored) for kind in Kind
            }
            return Pair(query, known, alignment, start, end, parts, [(0, found)])
    return None


def _move_apart(pair: Pair) -> bool:
    """As two videos do that only show the same room."""
    steps = joined(pair.parts[Kind.PICTURE].known)
    return tells(steps, Kind.PICTURE) and error_rate(steps) > LIMITS[Kind.PICTURE].related


def _best_stretch(steps: Array, kind: Kind) -> tuple[float, float, float]:
    """The most support that any unbroken stretch has, and its start and end."""
    steps = steps[steps["bits"] > 0]
    if not len(steps):
        return 0, 0, 0
    steps = steps[np.argsort(steps["seconds"])]
    sums = np.append(0, (LIMITS[kind].related * steps["bits"] - steps["errors"]).cumsum())
    end = max(1, int((sums - np.minimum.accumulate(sums)).argmax()))
    start = int(sums[:end].argmin())
    return float(sums[end] - sums[start]), float(steps["seconds"][start]), float(steps["seconds"][end - 1])


def _overlays(
    query: Fingerprint, known: Fingerprint, alignment: Alignment, start: float, end: float
) -> list[tuple[float, Overlay | None]]:
    """Of the keyframes in the stretch that are nearest to each other in time."""
    seconds = alignment.in_known(np.array([frame.hundredths / 100 for frame in query.keyframes]))
    inside = np.flatnonzero((start - SLACK_SECONDS <= seconds) & (seconds <= end + SLACK_SECONDS))
    pairs = []
    for frame in known.keyframes if len(inside) else ():
        if start - SLACK_SECONDS <= frame.hundredths / 100 <= end + SLACK_SECONDS:
            apart = abs(seconds[inside] - frame.hundredths / 100)
            pairs.append((float(apart.min()), query.keyframes[inside[apart.argmin()]], frame))
    pairs.sort(key=lambda pair: pair[0])
    return [(apart, overlay(frame, known_frame)) for apart, frame, known_frame in pairs[:_MOST_KEYFRAMES]]
