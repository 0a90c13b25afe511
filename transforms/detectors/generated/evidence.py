"""Suspect frames, and the lattice that was found in them, beside what chance leaves in the same picture."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.detectors.evidence import Case, Figure, fitted
from deepsift.transforms.detectors.generated.fine_lattice import fine_strength, fine_tile
from deepsift.transforms.detectors.generated.framing import inner_picture
from deepsift.transforms.detectors.generated.lattice import Spectrum, native_lattice, repeated_part, resized_lattice
from deepsift.transforms.detectors.generated.layers import CELL, HALVED, FrameSums, is_blank, window_of
from deepsift.transforms.media.lazy_image import part_of
from deepsift.transforms.media.values import Frame
from deepsift.transforms.verdicts.fusion import mean_logits

_FIXED, _CYCLING = "generated_lattice_16", "generated_lattice_cycle"
_FINE, _RESIZED = "generated_lattice_8", "generated_lattice_resized"
_FRAME_PIXELS, _SHOWN_PIXELS = 640, 192
_REPEATS = 3
_SHUFFLES = 3
_MIDDLE_GREY, _GREY_PER_DEVIATION, _STRONGEST = 128, 5, 16


class _Found(NamedTuple):
    period: float
    pattern: Array  # a few repeats
    logits: dict[str, float]


class _Gathered:
    """What the detector looked at in a span."""

    def __init__(self, case: Case) -> None:
        self._media, self._count = case.media, 0
        self.sums, self.still = FrameSums(), np.empty(0, np.uint8)

    def add(self, frame: Frame) -> None:
        media, is_still = self._media, self._media.header.is_still
        if not self._count:
            self._shape = (frame.height, frame.width)
            inner = inner_picture(media.pixels()) if is_still else None
            self._window = window_of(self._shape, is_still=is_still, within=inner)
        if self._window and self._shape == (frame.height, frame.width):
            if is_still:
                self.still = media.pixels(self._window)
            if not is_blank(luma := media.luma(self._window)):
                self.sums.add(luma, self._count)
        self._count += 1


def figures(case: Case) -> list[Figure]:
    gathered, is_still = _Gathered(case), case.media.header.is_still
    shown = list(case.frames(lambda image: None if is_still else (fitted(image, _FRAME_PIXELS), None), gathered.add))
    stored = mean_logits([case.span])
    weighed = [name for name in (_FIXED, _FINE, _RESIZED) if case.rule.weights.get(name) and name in stored]
    if not weighed or not (layers := gathered.sums.layers()) or not gathered.sums.part:
        return shown
    signal = max(weighed, key=lambda name: _strength(case, {name: stored[name]}))
    find: Callable[[list[Array]], _Found] = partial(_coarse, signal)
    if signal == _FINE:
        find, layers = _fine, [part_of(gathered.still, gathered.sums.part)]
    found, cell = find(layers), CELL * HALVED if signal == _FINE else CELL
    reach = round(found.period) if signal == _FINE else 2 * CELL
    by_chance = [find([_shuffled(layer, cell, reach, seed) for layer in layers]) for seed in range(_SHUFFLES)]
    clean = sorted(by_chance, key=lambda other: _strength(case, other.logits))[_SHUFFLES // 2]
    strengths = (
        _strength(case, {name: stored[name] for name in found.logits if name in stored}),
        _strength(case, clean.logits),
    )
    caption = (
        f"What repeats every {found.period:.3g} pixels, with a contrast that follows its strength: "
        f"{strengths[0]:.1f}, where a typical genuine upload has 0. Beside it is the same picture with its parts "
        f"shifted at random, which breaks any pattern and leaves what chance gives: {strengths[1]:.1f}."
    )
    return [*shown, Figure(caption, _drawn(found.pattern, strengths[0]), clean=_drawn(clean.pattern, strengths[1]))]


def _strength(case: Case, logits: dict[str, float]) -> float:
    """Deviations of chance above a typical genuine upload, weighed as in the score."""
    rule = case.rule
    excess = [logit - rule.typical.get(name, rule.centre) for name, logit in logits.items()]
    return max(0.0, float(np.average(excess, weights=[rule.weights.get(name, 0) for name in logits])))


def _coarse(signal: str, layers: list[Array]) -> _Found:
    spectra = list(map(Spectrum, layers))
    if signal == _RESIZED:
        logits = {_RESIZED: (found := resized_lattice(spectra)).strength}
    else:
        found = native_lattice(spectra)
        logits = {_FIXED: found.fixed} | ({} if found.cycling is None else {_CYCLING: found.cycling})
    side = round(_REPEATS * found.period / HALVED)
    patterns = [_without_lines(repeated_part(layer, found.period))[:side, :side] for layer in layers]
    return _Found(found.period, max(patterns, key=lambda pattern: pattern.std()), logits)


def _fine(images: list[Array]) -> _Found:
    tile = _without_lines(fine_tile(cv2.cvtColor(images[0], cv2.COLOR_RGB2GRAY)))
    return _Found(len(tile), np.tile(tile, (_REPEATS, _REPEATS)), {_FINE: fine_strength(images[0]) or 0.0})


def _without_lines(pattern: Array) -> Array:
    """Rows and columns may be a codec's."""
    pattern = pattern - pattern.mean(axis=0)
    return np.asarray(pattern - pattern.mean(axis=1, keepdims=True))


def _shuffled(image: Array, cell: int, reach: int, seed: int) -> Array:
    """Each cell is taken from a little further on. That keeps the detail, but puts the cells' lattices out of step."""
    rows, columns = np.arange(len(image))[:, None], np.arange(image.shape[1])
    shifts = np.random.default_rng(seed).integers(reach, size=(2, *(-(-side // cell) for side in image.shape[:2])))
    down, across = shifts[:, rows // cell, columns // cell]
    return np.asarray(image[(rows + down) % rows.size, (columns + across) % columns.size])


def _drawn(pattern: Array, strength: float) -> Image:
    enlarged = cv2.resize(pattern, (_SHOWN_PIXELS, _SHOWN_PIXELS), interpolation=cv2.INTER_CUBIC)
    contrast = _GREY_PER_DEVIATION * min(strength, _STRONGEST) / max(float(enlarged.std()), 1e-9)
    return cv2.cvtColor((_MIDDLE_GREY + contrast * enlarged).clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)
