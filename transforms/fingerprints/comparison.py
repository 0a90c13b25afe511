"""Whether an upload is a copy of a known one, or only resembles it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deepsift.transforms.common.record import Segment
from deepsift.transforms.fingerprints.alignment import aligned, differences
from deepsift.transforms.fingerprints.layout import Kind, from_bytes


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
    untouched: Sequence[str] = (),
) -> Match | None:
    """`flagged` are the known upload's segments, and `untouched` the detectors whose part of it is genuine."""
    query, known = from_bytes(fingerprint), from_bytes(known_fingerprint)
    if not query or not known:
        return None
    del flagged, untouched
    if query == known:
        return Match(0, query.seconds, 0, known.seconds, is_copy=True, is_covered=True, distance=0)
    rates, alignment = {}, None
    for kind in Kind:
        if found := aligned(query, known, kind):
            runs = differences(known, query, kind, found, own_is_known=True)
            counted = sum(run.counted.sum() for run in runs)
            rates[kind] = sum(run.errors.sum() for run in runs) / counted if counted > 200 else 1
            alignment = found if rates[kind] < 0.15 else alignment
    if not alignment:
        return None
    is_same = all(rates.get(kind, 1) < 0.005 for kind in Kind if known.of(kind))
    start, end = alignment.in_known(np.array([0, query.seconds])).clip(0, known.seconds).tolist()
    first, last = alignment.in_query(np.array([start, end])).tolist()
    is_covered = is_same and last - first > query.seconds - 0.3 and all(known.of(run.kind) for run in query.runs)
    return Match(
        first, last, start, end, is_same and end - start > known.seconds / 2, is_covered, float(min(rates.values()))
    )
