"""Masks of the parts of a face in a crop."""

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array


def hull_mask(points: Array, size: int, grown: int = 0) -> Array:
    """Ones within the points' convex hull, grown by so many pixels, or shrunk if that is negative."""
    mask = cv2.fillConvexPoly(np.zeros((size, size), np.uint8), cv2.convexHull(points.astype(np.int32)), 1)
    kernel = np.ones((2 * abs(grown) + 1,) * 2, np.uint8)
    return cv2.dilate(mask, kernel) if grown > 0 else cv2.erode(mask, kernel)
