"""Laying the blobs of two frames over each other, and finding what either one lacks."""

from dataclasses import dataclass

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints.keys import KEY_MASK, POINT_MIRROR
from deepsift.transforms.fingerprints.layout import Keyframe

_ALIKE, _FAIRLY_ALIKE, _MOST_PAIRS = 10, 14, 120  # bits of 40
_FEWEST_PAIRS = 6
_NEIGHBOURS = 7
_CAPTIONS = 0.22  # the share of the height, at the top and at the bottom, that captions take


@dataclass(frozen=True)
class Found:
    """Of one frame's blobs in the other frame."""

    inside: float  # the share that lie within the other frame
    share: float  # of those that should be found
    holes: Array  # how far down lie the places where nearly all are missing, as shares of the height

    @property
    def is_altered(self) -> bool:
        """Anywhere but where captions go."""
        return bool((abs(self.holes - 0.5) < 0.5 - _CAPTIONS).any())


@dataclass(frozen=True)
class Overlay:
    pairs: int
    is_mirrored: bool
    known: Found
    query: Found


def overlay(query: Keyframe, known: Keyframe) -> Overlay | None:
    """The shift, scale and mirror under which most blobs meet blobs that look like them."""
    tried = [_overlay(query, known, is_mirrored) for is_mirrored in (False, True)]
    return max(filter(None, tried), key=lambda found: found.pairs, default=None)


def _overlay(query: Keyframe, known: Keyframe, is_mirrored: bool) -> Overlay | None:
    (places, radii), (known_places, known_radii) = _blobs(query), _blobs(known)
    if is_mirrored:
        places = query.width - places.conj()
    distances = np.bitwise_count((known.points[:, None] ^ query.points ^ is_mirrored * POINT_MIRROR) & KEY_MASK)
    rows, columns = np.nonzero(distances <= _ALIKE)
    if len(rows) < _FEWEST_PAIRS:
        return None
    nearest = np.argsort(distances[rows, columns], kind="stable")[:_MOST_PAIRS]
    rows, columns = rows[nearest], columns[nearest]
    # Each pair is a guess at the scale and the shift. The one that most others agree with is refined.
    scales = radii[columns] / known_radii[rows]
    expected = scales[:, None] * (known_places[rows] - known_places[rows, None])
    misses = abs(places[columns] - places[columns, None] - expected)
    agree = (misses < 0.15 * abs(expected) + 3) & (abs(np.log(scales / scales[:, None])) < 0.25)
    chosen = agree[agree.sum(axis=1).argmax()]
    rows, columns = rows[chosen], columns[chosen]
    for slack in (2, 1, 1):
        centred = known_places[rows] - known_places[rows].mean()
        if len(rows) < 3 or not centred.any():
            return None
        scale = float(np.vdot(centred, places[columns]).real / np.vdot(centred, centred).real)
        if not 0.2 < scale < 5:
            return None
        shift = (places[columns] - scale * known_places[rows]).mean()
        is_near = abs((scale * known_places + shift)[:, None] - places) < slack * (0.6 * radii + 1.5)
        rows, columns = np.nonzero(is_near & (distances <= _FAIRLY_ALIKE))
        if not len(rows):
            return None
    pairs = min(len(set(rows)), len(set(columns)))
    if pairs < _FEWEST_PAIRS:
        return None
    return Overlay(
        pairs,
        is_mirrored,
        _found(known, rows, scale * known_places + shift, scale * known_radii, query, columns),
        _found(query, columns, (places - shift) / scale, radii / scale, known, rows),
    )


def _blobs(frame: Keyframe) -> tuple[Array, Array]:
    """Places as complex numbers, and radii."""
    x, y, size = frame.points.view(np.uint8).reshape(-1, 8)[:, 5:].T.astype(float)
    return x + 1j * y, 255 * 2 ** (-size / 24)


def _found(own: Keyframe, met: Array, places: Array, radii: Array, other: Keyframe, other_met: Array) -> Found:
    """`places` and `radii` are those of a frame's own blobs in the other frame."""
    numbers = np.arange(len(places))
    is_met = np.isin(numbers, met)
    border = np.minimum(
        np.minimum(places.real, other.width - places.real), np.minimum(places.imag, other.height - places.imag)
    )
    # The other frame may have kept fewer or only larger blobs, and near its borders they look different.
    weakest = np.quantile(met, 0.9) if other_met.max() > 0.7 * len(other.points) else len(places)
    is_due = is_met | ((border > 2.5 * radii) & (radii > 1.1 * _blobs(other)[1].min()) & (numbers <= weakest))
    due, is_met = _blobs(own)[0][is_due], is_met[is_due]
    neighbours = np.argsort(abs(due[:, None] - due), axis=1)[:, :_NEIGHBOURS]
    holes = due[neighbours][~is_met[neighbours].any(axis=1)].mean(axis=1)
    return Found(float((border > -2).mean()), float(is_met.mean()), holes.imag / max(1, own.height))
