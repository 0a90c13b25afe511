"""A suspect frame, and the lattice that was found in it."""

import cv2
import numpy as np

from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.detectors.evidence import Case, Figure
from deepsift.transforms.detectors.generated.fine_lattice import fine_tile
from deepsift.transforms.detectors.generated.framing import inner_picture
from deepsift.transforms.detectors.generated.lattice import Spectrum, native_lattice, repeated_part, resized_lattice
from deepsift.transforms.detectors.generated.layers import HALVED, FrameSums, is_blank, window_of

_SHOWN_PIXELS = 192
_REPEATS = 3


def figures(case: Case) -> list[Figure]:
    def draw(image: Image) -> tuple[Image, None]:
        scale = _SHOWN_PIXELS / len(image)
        return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), None

    shown = list(case.frames(draw))
    if not (found := _repeated(case)):
        return shown
    period, pattern = found
    enlarged = cv2.resize(pattern, (_SHOWN_PIXELS, _SHOWN_PIXELS), interpolation=cv2.INTER_CUBIC)
    grey = cv2.normalize(enlarged, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return [
        *shown,
        Figure(f"What repeats every {period:.3g} pixels, amplified", cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)),
    ]


def _repeated(case: Case) -> tuple[float, Array] | None:
    """The period and a few repeats of the reason's lattice. It takes the whole span, as a few frames hide it."""
    span, sums, first_shape = case.span, FrameSums(), None
    is_still = case.media.header.is_still
    for number, frame in enumerate(case.media.frames(span.stream)):
        if frame.seconds > span.end_seconds:
            break
        shape = (frame.height, frame.width)
        window = window_of(shape, is_still=is_still, within=inner_picture(case.media.pixels()) if is_still else None)
        if window and frame.seconds >= span.start_seconds and shape == (first_shape := first_shape or shape):
            if case.reason == "fine_lattice":
                tile = fine_tile(case.media.luma(window))
                return len(tile), np.tile(tile, (_REPEATS, _REPEATS))
            if not is_blank(luma := case.media.luma(window)):
                sums.add(luma, number)
    if not (layers := sums.layers()):
        return None
    found = (resized_lattice if case.reason == "resized_lattice" else native_lattice)(list(map(Spectrum, layers)))
    side = round(_REPEATS * found.period / HALVED)
    pattern = repeated_part(layers[0], found.period)
    pattern = pattern - pattern.mean(axis=0) - pattern.mean(axis=1, keepdims=True)  # those may be a codec's
    return found.period, pattern[:side, :side]
