"""Whether an upload is a copy of a known one, or only resembles it. When in doubt, it resembles."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import Segment
from deepsift.transforms.fingerprints.alignment import Alignment, aligned
from deepsift.transforms.fingerprints.differences import LEAST_WEIGHT, Differences, differences, error_rate, joined
from deepsift.transforms.fingerprints.geometry import Overlay, overlay
from deepsift.transforms.fingerprints.keys import spread
from deepsift.transforms.fingerprints.layout import STEP_SECONDS, Fingerprint, Kind, from_bytes


class _Limits(NamedTuple):
    """The shares of bits that may differ, and how far the wave's shape or the face's appearance may."""

    related: float  # a step with more speaks against an alignment
    mean: float
    worst: float  # in any `_WINDOW_SECONDS`
    shape: float
    seen: float  # the least share of the steps that must have been compared


_LIMITS = {
    Kind.SOUND: _Limits(related=0.3, mean=0.16, worst=0.28, shape=0.07, seen=0.8),
    Kind.PICTURE: _Limits(related=0.3, mean=0.3, worst=0.45, shape=0, seen=0.5),
    Kind.FACE: _Limits(related=0.33, mean=0.155, worst=0.3, shape=0.085, seen=0.4),
}
_DETECTORS = {Kind.SOUND: {"speech"}, Kind.PICTURE: {"face", "lip", "generated"}}
_WINDOW_SECONDS, _WINDOW_BITS = 1.2, 120
_LEAST_SUPPORT = 40  # bits that agree beyond `related`, for two uploads to share anything
_SLACK_SECONDS = 0.3
_EDGE_SECONDS = 0.8  # at the ends of a stretch, which codes cannot vouch for
_LEAST_SHARE = 0.45  # of a known upload, or of its flagged part, that a copy holds
_SHOT_SECONDS = 1.5  # a shorter one at either end may be trimmed away
_LONG_SECONDS = 8  # more than an intro, and enough of a forgery whatever its length
_SAME_PICTURE = 0.15  # the share of differing bits up to which the picture's changes need no keyframe to back them
_SAME_FRAME_SECONDS, _MOST_KEYFRAMES = 0.15, 4
_SHARED_BLOBS, _LEAST_FOUND, _LEAST_INSIDE = 8, 0.45, 0.7
_STILL_APPEARANCE = 0.06
_WORST_SHAPE = 1.8  # times the limit for the whole
_LEAST_MOVING = 0.3  # of the steps of a face


@dataclass(frozen=True)
class Match:
    """If neither `is_copy` nor `is_covered` holds, the query only resembles the known upload."""

    start_seconds: float
    end_seconds: float
    known_start_seconds: float
    known_end_seconds: float
    is_copy: bool  # the query holds each part of the known upload that could be the forged one
    is_covered: bool  # all of the query is in the known upload, with nothing added or altered
    distance: float  # about the share of bits that differ


def compare(
    fingerprint: bytes | None,
    known_fingerprint: bytes | None,
    flagged: Sequence[Segment] = (),
    untouched: Collection[str] = (),
) -> Match | None:
    """`flagged` are the known upload's segments, and `untouched` the detectors for which it is genuine."""
    query, known = from_bytes(fingerprint), from_bytes(known_fingerprint)
    if not query or not known:
        return None
    if query == known and known.is_whole:
        return Match(0, query.seconds, 0, known.seconds, is_copy=True, is_covered=True, distance=0)
    if not (pair := _pair(query, known)):
        return None
    flagged = [segment for segment in flagged if segment.signal is None and segment.branch not in untouched]
    start, end = pair.alignment.in_query(np.array([pair.start, pair.end])).clip(0, query.seconds).tolist()
    is_copy = _holds_enough(pair, flagged) and _holds_each_part(pair, {s.branch for s in flagged}, set(untouched))
    if not is_copy and pair.parted_seconds > 2 * _EDGE_SECONDS and pair.end - pair.start < _LONG_SECONDS:
        return None  # an intro or a jingle
    return Match(start, end, pair.start, pair.end, is_copy, _is_covered(pair), _distance(pair))


@dataclass(frozen=True)
class _Pair:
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


def _pair(query: Fingerprint, known: Fingerprint) -> _Pair | None:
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
    in_step = [
        k for k in stretches if abs(alignments[k].in_known(alignment.in_query(middle)) - middle) < _SLACK_SECONDS
    ]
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
    start = start if (seconds < start - _EDGE_SECONDS).sum() > 3 else first
    end = end if (seconds > end + _EDGE_SECONDS).sum() > 3 else last
    return _Pair(query, known, alignment, start, end, parts, _overlays(query, known, alignment, start, end))


def _by_keyframes(query: Fingerprint, known: Fingerprint) -> _Pair | None:
    """For stills, and for videos in which too little moves."""
    frames, known_frames = (
        [side.keyframes[at] for at in spread(np.arange(len(side.keyframes)), _MOST_KEYFRAMES)]
        for side in (query, known)
    )
    for known_frame, frame in ((known_frame, frame) for known_frame in known_frames for frame in frames):
        if (
            (found := overlay(frame, known_frame))
            and found.pairs >= _SHARED_BLOBS
            and found.known.share >= _LEAST_FOUND
        ):
            alignment = Alignment(1, (known_frame.hundredths - frame.hundredths) / 100)
            start, end = alignment.in_known(np.array([0, query.seconds])).clip(0, known.seconds).tolist()
            mirrored = replace(alignment, variant=found.is_mirrored)
            parts = {
                kind: differences(query, known, kind, alignment if kind == Kind.SOUND else mirrored) for kind in Kind
            }
            return _Pair(query, known, alignment, start, end, parts, [(0, found)])
    return None


def _move_apart(pair: _Pair) -> bool:
    """As two videos do that only show the same room."""
    steps = joined(pair.parts[Kind.PICTURE].known)
    return _tells(steps, Kind.PICTURE) and error_rate(steps) > _LIMITS[Kind.PICTURE].related


def _best_stretch(steps: Array, kind: Kind) -> tuple[float, float, float]:
    """The most support that any unbroken stretch has, and its start and end."""
    steps = steps[steps["bits"] > 0]
    if not len(steps):
        return 0, 0, 0
    steps = steps[np.argsort(steps["seconds"])]
    sums = np.append(0, (_LIMITS[kind].related * steps["bits"] - steps["errors"]).cumsum())
    end = max(1, int((sums - np.minimum.accumulate(sums)).argmax()))
    start = int(sums[:end].argmin())
    return float(sums[end] - sums[start]), float(steps["seconds"][start]), float(steps["seconds"][end - 1])


def _overlays(
    query: Fingerprint, known: Fingerprint, alignment: Alignment, start: float, end: float
) -> list[tuple[float, Overlay | None]]:
    """Of the keyframes in the stretch that are nearest to each other in time."""
    seconds = alignment.in_known(np.array([frame.hundredths / 100 for frame in query.keyframes]))
    inside = np.flatnonzero((start - _SLACK_SECONDS <= seconds) & (seconds <= end + _SLACK_SECONDS))
    pairs = []
    for frame in known.keyframes if len(inside) else ():
        if start - _SLACK_SECONDS <= frame.hundredths / 100 <= end + _SLACK_SECONDS:
            apart = abs(seconds[inside] - frame.hundredths / 100)
            pairs.append((float(apart.min()), query.keyframes[inside[apart.argmin()]], frame))
    pairs.sort(key=lambda pair: pair[0])
    return [(apart, overlay(frame, known_frame)) for apart, frame, known_frame in pairs[:_MOST_KEYFRAMES]]


def _holds_enough(pair: _Pair, flagged: Sequence[Segment]) -> bool:
    """Whether the stretch must take in the forged seconds, rather than an intro or genuine footage."""
    length, seconds = pair.end - pair.start, pair.known.seconds
    if length >= seconds - _EDGE_SECONDS:
        return True
    have_parted = pair.parted_seconds > _EDGE_SECONDS
    if flagged:
        held = sum(max(0, min(s.end_seconds, pair.end) - max(s.start_seconds, pair.start)) for s in flagged)
        is_much = held >= _LEAST_SHARE * sum(s.end_seconds - s.start_seconds for s in flagged)
        return held >= _LONG_SECONDS or (is_much and not have_parted)
    # With no word on where the forgery is, any shot that the query lacks could be it.
    cuts = np.array(pair.known.cuts) / 100
    cuts = cuts[(cuts > _SHOT_SECONDS) & (cuts < seconds - _SHOT_SECONDS)]
    lacks_a_shot = ((cuts < pair.start + _EDGE_SECONDS) | (cuts > pair.end - _EDGE_SECONDS)).any()
    return length >= _LEAST_SHARE * seconds and not have_parted and not lacks_a_shot


def _holds_each_part(pair: _Pair, suspects: set[str], untouched: set[str]) -> bool:
    """A part may differ if a reviewer called it untouched, and be missing if the detectors flagged only the other."""
    needed = [
        kind
        for kind, detectors in _DETECTORS.items()
        if _has(pair.known, kind)
        and not detectors <= untouched
        and (_has(pair.query, kind) or not suspects - {"lip"} or suspects & {"lip", *detectors})
    ]
    is_generated = suspects == {"generated"}
    if not needed or not (pair.known.is_whole or is_generated):
        return False
    if Kind.SOUND in needed:
        sound = pair.shared(Kind.SOUND)
        if not _agrees(sound, Kind.SOUND) or not _is_seen(sound.known, Kind.SOUND):
            return False
        if Kind.PICTURE not in needed:
            return bool(joined(sound.known)["bits"].any())
    faces = pair.shared(Kind.FACE)
    are_faces_seen = _is_seen(faces.known or faces.query, Kind.FACE)
    return _is_same_picture(pair) and (are_faces_seen or is_generated)


def _is_covered(pair: _Pair) -> bool:
    first, last = pair.query_ends
    if not (pair.query.is_whole and pair.start - _SLACK_SECONDS <= first and last <= pair.end + _SLACK_SECONDS):
        return False
    for kind, part in pair.parts.items():
        steps = joined(part.query)
        unseen = ~steps["is_seen"] & (steps["is_active"] | (kind != Kind.SOUND))
        most_unseen_seconds = 1.2 if kind == Kind.FACE else _SLACK_SECONDS  # a face is searched for once a second
        if unseen.sum() * STEP_SECONDS[kind] > most_unseen_seconds or not _is_seen(part.query, kind):
            return False
    if not _agrees(pair.parts[Kind.SOUND], Kind.SOUND):
        return False
    same_frames = [found for apart, found in pair.overlays if apart <= _SAME_FRAME_SECONDS]
    is_added_to = any(not found or len(found.query.holes) or found.query.inside < 0.95 for found in same_frames)
    has_the_faces = _is_seen(pair.shared(Kind.FACE).known, Kind.FACE)  # a swap can hide a face from the search
    return not _has(pair.query, Kind.PICTURE) or (_is_same_picture(pair) and has_the_faces and not is_added_to)


def _has(fingerprint: Fingerprint, kind: Kind) -> bool:
    if kind == Kind.PICTURE:
        return bool(fingerprint.keyframes)
    return any((run.codes & 1).any() for run in fingerprint.of(kind))


def _is_same_picture(pair: _Pair) -> bool:
    """The faces and the picture change alike. Where that says too little, the keyframes are alike as well."""
    picture, faces = pair.shared(Kind.PICTURE), pair.shared(Kind.FACE)
    if bool(pair.query.hundredths) != bool(pair.known.hundredths):
        return False
    if not pair.known.hundredths and (joined(faces.known)["shape"] > _STILL_APPEARANCE).any():
        return False
    if not (_agrees(picture, Kind.PICTURE) and _is_seen(picture.known, Kind.PICTURE) and _agrees(faces, Kind.FACE)):
        return False
    if _tells(joined(faces.known), Kind.FACE):
        return True
    if same_frames := [found for apart, found in pair.overlays if apart <= _SAME_FRAME_SECONDS]:
        return all(map(_is_intact, same_frames))
    steps = joined(picture.known)
    is_backed = steps["bits"].sum() >= _WINDOW_BITS or any(found for _, found in pair.overlays)
    is_plain = is_backed and _tells(steps, Kind.PICTURE) and error_rate(steps) <= _SAME_PICTURE
    return is_plain or any(_is_intact(found) for _, found in pair.overlays)


def _is_intact(found: Overlay | None) -> bool:
    return bool(
        found
        and found.known.share >= _LEAST_FOUND
        and found.known.inside >= _LEAST_INSIDE
        and not found.known.is_altered
    )


def _agrees(part: Differences, kind: Kind) -> bool:
    """Whether nothing that could be compared differs too much, as a whole or for a moment."""
    limits = _LIMITS[kind]
    for side in (part.known, part.query):
        for steps in [joined(side), *_lasting(side, kind)]:
            # Damage changes the eyes as much as the mouth, and a lip-sync does not.
            mouth = max(0, steps["mouth"].sum() / max(1, np.isfinite(steps["shape"]).sum()))
            # The worst of many windows is worse by chance.
            worst = limits.worst + 0.025 * np.log2(np.clip(len(steps) * STEP_SECONDS[kind] / 5, 1, 16))
            if (
                (_tells(steps, kind) and error_rate(steps) + mouth > limits.mean)
                or _shapes_differ(steps["shape"], kind)
                or _worst_window(steps, kind) > worst
            ):
                return False
    return True


def _shapes_differ(shapes: Array, kind: Kind) -> bool:
    """As a whole, or for about three seconds."""
    shapes, (fewest, window) = shapes[~np.isnan(shapes)], (5, 40) if kind == Kind.SOUND else (1, 3)
    if len(shapes) < fewest:
        return False
    worst = np.convolve(shapes, np.ones(window) / window).max()
    return bool(max(shapes.mean(), worst / _WORST_SHAPE) > _LIMITS[kind].shape)


def _tells(steps: Array, kind: Kind) -> bool:
    """Whether enough bits were compared to judge by their mean. The few moves of a still mouth are only noise."""
    is_moving = kind != Kind.FACE or (steps["weight"] > LEAST_WEIGHT).sum() >= _LEAST_MOVING * steps["is_seen"].sum()
    return bool(is_moving and steps["bits"].sum() >= _WINDOW_BITS / 2)


def _lasting(runs: list[Array], kind: Kind) -> list[Array]:
    """The faces that count on their own: those that stay for two seconds, and those of a still."""
    return [
        run for run in runs if kind == Kind.FACE and (len(run) * STEP_SECONDS[kind] >= 2 or not run["seconds"].any())
    ]


def _worst_window(steps: Array, kind: Kind) -> float:
    window = np.ones(round(_WINDOW_SECONDS / STEP_SECONDS[kind]))
    bits, errors = (
        np.convolve(np.append(row, 0), window) for row in (steps["bits"], steps["errors"] * steps["weight"])
    )
    return float((errors / bits.clip(1))[bits >= _WINDOW_BITS].max(initial=0))


def _is_seen(runs: list[Array], kind: Kind) -> bool:
    """Whether the other upload has a counterpart for enough of these runs, and for each that lasts."""
    if kind == Kind.SOUND:
        runs = [run[run["is_active"]] for run in runs]
    parts = [joined(runs), *_lasting(runs, kind)]
    return all(steps["is_seen"].sum() >= _LIMITS[kind].seen * len(steps) for steps in parts)


def _distance(pair: _Pair) -> float:
    """Over the parts that both have, so that the nearer of two known uploads is the one that was copied."""
    steps = [joined(pair.shared(kind).known) for kind in Kind]
    rates = [error_rate(part) for part in steps if part["bits"].any()]
    rates += [float(np.nanmean(part["shape"])) for part in steps if not np.isnan(part["shape"]).all()]
    rates += [(1 - found.known.share) / 2 for apart, found in pair.overlays if found and not apart]
    return float(np.mean(rates or [0.5]))
