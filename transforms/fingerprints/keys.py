"""Keys of 40 bits that stand for a moment of a run, or for a blob. A copy's keys differ in few bits."""

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints.layout import ACTIVE, KEY_BITS, POINT_WAVES, WAVES, Fingerprint, Kind, mirror_mask

# A variant undoes an edit: for sound it is a shift of pitch in bands, and for pictures 1 is a mirror.
VARIANTS = {Kind.SOUND: (0, 1, -1), Kind.PICTURE: (0, 1), Kind.FACE: (0, 1)}
KEY_MASK = np.uint64(2**KEY_BITS - 1)
POINT_MIRROR = mirror_mask(POINT_WAVES)
_MIRRORS = {kind: mirror_mask(waves) << ACTIVE for kind, waves in WAVES.items()}
_STEPS_APART = {Kind.SOUND: 2, Kind.PICTURE: 2, Kind.FACE: 2}
_HALF = np.uint64(2 ** (KEY_BITS // 2) - 1)


def varied(codes: Array, kind: Kind, variant: int) -> Array:
    """The bits that are compared, from the lowest on."""
    if kind == Kind.SOUND:  # the outer bands are there to be shifted in
        return codes >> np.uint64(2 + variant) & np.uint64(2**22 - 1)
    return (codes ^ _MIRRORS[kind] if variant else codes) >> ACTIVE


def run_keys(fingerprint: Fingerprint, kind: Kind, variant: int = 0) -> tuple[Array, Array]:
    """The keys of all active steps of one kind, and their times."""
    keys, seconds, apart = [np.zeros(0, np.uint64)], [np.zeros(0)], _STEPS_APART[kind]
    for run in fingerprint.of(kind):
        codes = run.codes
        halves, is_active = varied(codes, kind, variant) & _HALF, (codes[:-apart] & codes[apart:] & ACTIVE) > 0
        keys.append((halves[:-apart] | halves[apart:] << np.uint64(KEY_BITS // 2))[is_active])
        seconds.append(run.seconds[:-apart][is_active])
    return np.concatenate(keys), np.concatenate(seconds)


def spread(values: Array, most: int) -> Array:
    """At most so many of them, evenly apart."""
    return values if len(values) <= most else values[np.linspace(0, len(values) - 1, most).astype(int)]
