"""A spectrogram of the suspect speech."""

import cv2
import numpy as np

from deepsift.transforms.detectors.evidence import Case, Figure
from deepsift.transforms.detectors.speech.spectrogram import RANGE_DB, decibels

_SIZE = (480, 160)


def figures(case: Case) -> list[Figure]:
    grey = (255 * (decibels(case.samples())[::-1] / RANGE_DB + 1)).astype(np.uint8)
    image = cv2.resize(cv2.applyColorMap(grey, cv2.COLORMAP_MAGMA)[..., ::-1], _SIZE, interpolation=cv2.INTER_AREA)
    return [Figure(f"{case.span.start_seconds:.1f} to {case.span.end_seconds:.1f} s, 0 to 8 kHz", image)]
