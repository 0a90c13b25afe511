"""Keys of 40 bits that stand for a moment of a run, or for a blob. A copy's keys differ in few bits."""

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints.layout import (
    ACTIVE,
    FACE_WAVES,
    KEY_BITS,
    MOUTH_BITS,
    PICTURE_WAVES,
    POINT_WAVES,
    Fingerprint,
    Kind,
    mask_of,
)

# A variant undoes an edit: for sound it is a shift of pitch in bands, and for pictures 1 is a mirror.
VARIANTS = {Kind.SOUND: (0, 1, -1), Kind.PICTURE: (0, 1), Kind.FACE: (0, 1)}
COMPARED = {Kind.SOUND: 2**22 - 1, Kind.PICTURE: 2**31 - 1, Kind.FACE: 2**MOUTH_BITS - 1}
KEY_MASK = 2**KEY_BITS - 1
POINT_MIRROR = mask_of(across % 2 for _, across in POINT_WAVES)
_MIRRORS = {
    Kind.PICTURE: mask_of(across % 2 for _, across in PICTURE_WAVES),
    Kind.FACE: mask_of(across < 0 for _, across in FACE_WAVES[:MOUTH_BITS]),
}
_STEPS_APART, _HALF_BITS = 2, KEY_BITS // 2


def varied(codes: Array, kind: Kind, variant: int) -> Array:
    """The bits that are compared, from the lowest on."""
    if kind == Kind.SOUND:  # the outer bands are there to be shifted in
        return np.asarray(codes >> 2 + variant & COMPARED[kind])
    return np.asarray(codes >> 1 ^ variant * _MIRRORS[kind])


def run_keys(fingerprint: Fingerprint, kind: Kind, variant: int = 0) -> tuple[Array, Array]:
    """The keys of all active steps of one kind, and their times."""
    keys, seconds, early, late = (
        [np.zeros(0, np.uint64)],
        [np.zeros(0)],
        slice(-_STEPS_APART),
        slice(_STEPS_APART, None),
    )
    for run in fingerprint.of(kind):
        codes = run.codes
        halves = varied(codes, kind, variant).astype(np.uint64) & 2**_HALF_BITS - 1
        is_active = codes[early] & codes[late] & ACTIVE > 0
        keys.append((halves[early] | halves[late] << _HALF_BITS)[is_active])
        seconds.append(run.seconds[early][is_active])
    return np.concatenate(keys), np.concatenate(seconds)


def spread(values: Array, most: int) -> Array:
    """At most so many of them, evenly apart."""
    return values if len(values) <= most else values[np.arange(most) * len(values) // max(1, most)]
