"""Codes of one face: how it moves in a video, and how it looks in a still."""

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints.layout import CODINGS, WAVES, Kind, Run, run_of
from deepsift.transforms.fingerprints.series import cosines, resampled

_SIDE = 32
_BASIS = cosines(WAVES[Kind.FACE], _SIDE, taper=1)


def face_run(seconds: Array, crops: Array) -> Run:
    small = np.array([cv2.resize(crop, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).ravel() for crop in crops], float)
    first, even = resampled(
        seconds, (small - small.mean(axis=1)[:, None]) @ _BASIS.T, CODINGS[Kind.FACE].step_seconds, 0.06
    )
    return run_of(Kind.FACE, first, np.ones(len(even), bool), even > 0)
