"""The grey 50×34 spectrogram that the speech CNN looks at."""

import cv2
import numpy as np

from deepsift.serving import locators
from deepsift.transforms.common.arrays import Array, Samples

SHAPE = (50, 34)  # frequency × time

RANGE_DB = locators.RANGE_DB


def decibels(samples: Samples) -> Array:
    """Frequency × time at 10 ms steps, from 0 at the loudest point down to -80."""
    levels = locators.spectrum("decibel_spectrogram", samples)
    return np.asarray(levels - levels.max())


def spectrogram_image(samples: Samples) -> Array:
    """Grey values from 0 to 1."""
    levels = cv2.resize(decibels(samples), SHAPE[::-1], interpolation=cv2.INTER_AREA)
    return np.asarray(levels / RANGE_DB + 1).clip(0, 1)
