"""A suspect frame, and the lattice that was found in it."""

import cv2
import numpy as np

from deepsift.transforms.arrays import Image
from deepsift.transforms.detectors.evidence import Case, Figure
from deepsift.transforms.detectors.generated.lattice import Spectrum, native_lattice, resized_lattice
from deepsift.transforms.detectors.generated.layers import HALVED, FrameSums, window_of
from deepsift.transforms.media.lazy_image import part_of

_SHOWN_PIXELS = 192
_REPEATS = 3


def figures(case: Case) -> list[Figure]:
    by_shape: dict[tuple[int, ...], FrameSums] = {}

    def draw(image: Image) -> tuple[Image, None]:
        if window := window_of(image.shape, is_still=case.media.header.is_still):
            luma = cv2.cvtColor(part_of(image, window), cv2.COLOR_RGB2GRAY)
            by_shape.setdefault(image.shape, FrameSums()).add(luma, 0)
        scale = _SHOWN_PIXELS / len(image)
        return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), None

    shown = list(case.frames(draw))
    if not by_shape or not (layers := max(by_shape.values(), key=len).layers()):
        return shown
    is_resized = "resized_lattice" in case.record.reasons and "decoder_lattice" not in case.record.reasons
    found = (resized_lattice if is_resized else native_lattice)([Spectrum(layers[0])])
    side = round(_REPEATS * found.period / HALVED)
    enlarged = cv2.resize(found.pattern[:side, :side], (_SHOWN_PIXELS, _SHOWN_PIXELS), interpolation=cv2.INTER_CUBIC)
    grey = cv2.normalize(enlarged, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    caption = f"What repeats every {found.period:.3g} pixels, amplified"
    return [*shown, Figure(caption, cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB))]
