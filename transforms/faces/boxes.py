"""Geometry of boxes, each a row of left, top, right, bottom."""

import numpy as np

from deepsift.transforms.arrays import Array


def overlap(box: Array, others: Array, *, of_smaller: bool = False) -> Array:
    """The area that `box` shares with each other box, as a share of their union or the smaller."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(min=0).prod(axis=1)
    area, areas = (box[2:] - box[:2]).prod(), (others[:, 2:] - others[:, :2]).prod(axis=1)
    whole = np.minimum(area, areas) if of_smaller else area + areas - shared
    return np.asarray(shared / np.maximum(whole, 1e-9))


def distinct(boxes: Array, scores: Array, limit: float, *, of_smaller: bool = False) -> Array:
    """Non-maximum suppression: indices of the best boxes that overlap by at most `limit`."""
    waiting, kept = np.argsort(-scores), []
    while len(waiting):
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        waiting = waiting[overlap(boxes[best], boxes[waiting], of_smaller=of_smaller) <= limit]
    return np.array(kept, dtype=int)


def squared(boxes: Array) -> Array:
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    halves = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True) / 2
    return np.hstack([centres - halves, centres + halves])


def bounds(points: Array) -> Array:
    return np.concatenate([points.min(axis=0), points.max(axis=0)])
