"""Whether an upload is a copy of a known one, or only resembles it. When in doubt, it resembles."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from deepsift.transforms.common.record import Segment
from deepsift.transforms.fingerprints.agreement import WINDOW_BITS, agrees, is_seen, tells
from deepsift.transforms.fingerprints.differences import error_rate, joined
from deepsift.transforms.fingerprints.geometry import Overlay
from deepsift.transforms.fingerprints.layout import ACTIVE, STEP_SECONDS, Fingerprint, Kind, from_bytes
from deepsift.transforms.fingerprints.pairing import EDGE_SECONDS, LEAST_FOUND, SLACK_SECONDS, Pair, paired

_DETECTORS = {Kind.SOUND: {"speech"}, Kind.PICTURE: {"face", "lip", "generated"}}
_LEAST_SHARE = 0.45  # of a known upload, or of its flagged part, that a copy holds
_SHOT_SECONDS = 1.5  # a shorter one at either end may be trimmed away
_LONG_SECONDS = 8  # more than an intro, and enough of a forgery whatever its length
_SAME_PICTURE = 0.15  # the share of differing bits up to which the picture's changes need no keyframe to back them
_RESEMBLING = {Kind.SOUND: 0.2, Kind.PICTURE: 0.14, Kind.FACE: 0.2}  # shares of differing bits
_SAME_FRAME_SECONDS, _LONGEST_GAP_SECONDS = 0.15, 1.0
_LEAST_INSIDE = 0.7  # of the known blobs, which a crop must keep
_STILL_APPEARANCE = 0.06  # how far a face may differ in a still, where no motion backs it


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
        return Match(0, query.seconds, 0, known.seconds, is_copy=True, is_covered=_is_all_seen(query), distance=0)
    if not (pair := paired(query, known)):
        return None
    flagged = [segment for segment in flagged if segment.signal is None and segment.branch not in untouched]
    start, end = pair.alignment.in_query(np.array([pair.start, pair.end])).clip(0, query.seconds).tolist()
    is_copy = _holds_enough(pair, flagged) and _holds_each_part(pair, {s.branch for s in flagged}, set(untouched))
    if not is_copy and not _resembles(pair):
        return None
    return Match(start, end, pair.start, pair.end, is_copy, _is_covered(pair), _distance(pair))


def _is_brief(pair: Pair, seconds: float) -> bool:
    """Whether the stretch is shorter than that, and than both uploads."""
    shorter = min(pair.known.seconds, pair.query.seconds * pair.alignment.speed)
    return pair.end - pair.start < min(seconds, shorter - 2 * SLACK_SECONDS)


def _resembles(pair: Pair) -> bool:
    """Whether they share a recording, and not just an intro, or a person who moves alike in the same room."""
    parts = {kind: joined(pair.shared(kind).known + pair.shared(kind).query) for kind in Kind}
    rates = {kind: error_rate(steps) for kind, steps in parts.items() if tells(steps, kind)}
    is_same_still = rates.keys() <= {Kind.SOUND} and any(found for _, found in pair.overlays)
    is_alike = is_same_still or any(rate <= _RESEMBLING[kind] for kind, rate in rates.items())
    return is_alike and not _is_brief(pair, _LONG_SECONDS)


def _holds_enough(pair: Pair, flagged: Sequence[Segment]) -> bool:
    """Whether the stretch must take in the forged seconds, rather than an intro or genuine footage."""
    length, seconds = pair.end - pair.start, pair.known.seconds
    if length >= seconds - EDGE_SECONDS:
        return True
    if _is_brief(pair, _LONG_SECONDS / 2):  # the end of one clip and the start of another may be alike by chance
        return False
    have_parted = pair.parted_seconds > EDGE_SECONDS
    if flagged:
        held = sum(max(0, min(s.end_seconds, pair.end) - max(s.start_seconds, pair.start)) for s in flagged)
        is_much = held >= _LEAST_SHARE * sum(s.end_seconds - s.start_seconds for s in flagged)
        return held >= _LONG_SECONDS or (is_much and not have_parted)
    # With no word on where the forgery is, any shot that the query lacks could be it.
    cuts = np.array(pair.known.cuts) / 100
    cuts = cuts[(cuts > _SHOT_SECONDS) & (cuts < seconds - _SHOT_SECONDS)]
    lacks_a_shot = ((cuts < pair.start + EDGE_SECONDS) | (cuts > pair.end - EDGE_SECONDS)).any()
    return length >= _LEAST_SHARE * seconds and not have_parted and not lacks_a_shot


def _holds_each_part(pair: Pair, suspects: set[str], untouched: set[str]) -> bool:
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
        if not agrees(sound, Kind.SOUND) or not is_seen(sound.known, Kind.SOUND):
            return False
        if Kind.PICTURE not in needed:
            return bool(joined(sound.known)["bits"].any())
    faces = pair.shared(Kind.FACE)
    are_faces_seen = is_seen(faces.known or faces.query, Kind.FACE)
    return _is_same_picture(pair) and (are_faces_seen or is_generated)


def _is_covered(pair: Pair) -> bool:
    first, last = pair.query_ends
    if not (_is_all_seen(pair.query) and pair.start - SLACK_SECONDS <= first and last <= pair.end + SLACK_SECONDS):
        return False
    for kind, part in pair.parts.items():
        steps = joined(part.query)
        unseen = ~steps["is_seen"] & (steps["is_active"] | (kind != Kind.SOUND))
        most_unseen_seconds = 1.2 if kind == Kind.FACE else SLACK_SECONDS  # a new face is searched for once a second
        if unseen.sum() * STEP_SECONDS[kind] > most_unseen_seconds or not is_seen(part.query, kind):
            return False
    if not agrees(pair.parts[Kind.SOUND], Kind.SOUND):
        return False
    known_cuts = sum(first <= hundredths / 100 <= last for hundredths in pair.known.cuts)
    if len(pair.query.cuts) > known_cuts + 1:  # a splice makes two
        return False
    same_frames = [found for apart, found in pair.overlays if apart <= _SAME_FRAME_SECONDS]
    is_added_to = any(not found or len(found.query.holes) or found.query.inside < 0.95 for found in same_frames)
    has_the_faces = is_seen(pair.shared(Kind.FACE).known, Kind.FACE)  # a swap can hide a face from the search
    has_picture = _has(pair.query, Kind.PICTURE) or pair.query.of(Kind.FACE)
    return not has_picture or (_is_same_picture(pair) and has_the_faces and not is_added_to)


def _is_all_seen(fingerprint: Fingerprint) -> bool:
    """A first look skips frames of a long video, and anything could be in those."""
    ends = [run.seconds[[0, -1]] for run in fingerprint.of(Kind.PICTURE)]
    gaps = np.diff(np.concatenate([[0], *ends, [fingerprint.seconds]]))[::2] if ends else np.zeros(1)
    return fingerprint.is_whole and bool(gaps.max() <= _LONGEST_GAP_SECONDS)


def _has(fingerprint: Fingerprint, kind: Kind) -> bool:
    """Silence is no sound, and blank frames are no picture."""
    has_blobs = kind == Kind.PICTURE and any(frame.data for frame in fingerprint.keyframes)
    return has_blobs or any((run.codes & ACTIVE).any() for run in fingerprint.of(kind))


def _is_same_picture(pair: Pair) -> bool:
    """The faces and the picture change alike. Where that says too little, the keyframes are alike as well."""
    picture, faces = pair.shared(Kind.PICTURE), pair.shared(Kind.FACE)
    if bool(pair.query.hundredths) != bool(pair.known.hundredths):
        return False
    if not pair.known.hundredths and (joined(faces.known)["shape"] > _STILL_APPEARANCE).any():
        return False
    if not (agrees(picture, Kind.PICTURE) and is_seen(picture.known, Kind.PICTURE) and agrees(faces, Kind.FACE)):
        return False
    if tells(joined(faces.known), Kind.FACE):
        return True
    if same_frames := [found for apart, found in pair.overlays if apart <= _SAME_FRAME_SECONDS]:
        return all(map(_is_intact, same_frames))
    steps = joined(picture.known)
    is_backed = steps["bits"].sum() >= WINDOW_BITS or any(found for _, found in pair.overlays)
    is_plain = is_backed and tells(steps, Kind.PICTURE) and error_rate(steps) <= _SAME_PICTURE
    return is_plain or any(_is_intact(found) for _, found in pair.overlays)


def _is_intact(found: Overlay | None) -> bool:
    return bool(
        found
        and found.known.share >= LEAST_FOUND
        and found.known.inside >= _LEAST_INSIDE
        and not found.known.is_altered
    )


def _distance(pair: Pair) -> float:
    """Over the parts that both have, so that the nearer of two known uploads is the one that was copied."""
    steps = [joined(pair.shared(kind).known) for kind in Kind]
    rates = [error_rate(part) for part in steps if part["bits"].any()]
    rates += [float(np.nanmean(part["shape"])) for part in steps if not np.isnan(part["shape"]).all()]
    rates += [(1 - found.known.share) / 2 for apart, found in pair.overlays if found and not apart]
    return float(np.mean(rates or [0.5]))
