"""Geometry of boxes, each a row of left, top, right, bottom."""

import numpy as np

from deepsift.transforms.common.arrays import Array


def overlap(box: Array, others: Array, *, of_smaller: bool = False) -> Array:
    """The area that `box` shares with each other box, as a share of their union or the smaller.

    A stack of boxes gives a row for each.
    """
    left, top, right, bottom = (box[..., side, None] for side in range(4))
    lefts, tops, rights, bottoms = others.T
    across = np.minimum(right, rights) - np.maximum(left, lefts)
    down = np.minimum(bottom, bottoms) - np.maximum(top, tops)
    shared = across.clip(min=0) * down.clip(min=0)
    area, areas = (right - left) * (bottom - top), (rights - lefts) * (bottoms - tops)
    whole = np.minimum(area, areas) if of_smaller else area + areas - shared
    return np.asarray(shared / np.maximum(whole, 1e-9))


def distinct(boxes: Array, scores: Array, limit: float, *, of_smaller: bool = False) -> Array:
    """Non-maximum suppression: indices of the best boxes that overlap by at most `limit`."""
    is_apart = overlap(boxes, boxes, of_smaller=of_smaller) <= limit
    is_left, kept = np.ones(len(boxes), bool), []
    for index in np.argsort(-scores).tolist():
        if is_left[index]:
            kept.append(index)
            is_left &= is_apart[index]
    return np.array(kept, dtype=int)


def squared(boxes: Array) -> Array:
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    halves = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True) / 2
    return np.hstack([centres - halves, centres + halves])


def bounds(points: Array) -> Array:
    return np.concatenate([points.min(axis=0), points.max(axis=0)])
