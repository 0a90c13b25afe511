"""A spectrogram of the suspect speech, and the lines of a vocoder's comb."""

import cv2
import numpy as np

from deepsift.serving import locators
from deepsift.transforms.common.arrays import Array, Image, Samples
from deepsift.transforms.detectors.evidence import Case, Figure
from deepsift.transforms.detectors.speech.lines import at_multiples, comb_of_lines, line_spectrum
from deepsift.transforms.detectors.speech.rates import candidates
from deepsift.transforms.detectors.speech.whitening import White, quietest_parts

_WIDTH, _HEIGHT = 480, 160
_BRIGHTEST_DB = 25.0  # about the peaks of loud speech
_TEETH = 5
_VISIBLE_FROM = 5.0  # deviations
_LINE_CAP, _TOP = 12.0, 4.0  # times the local level
_OTHER_RATE = 1.0618  # times the comb's, so that their multiples hardly ever meet
_INK, _MARK, _MARK_PIXELS = (40, 40, 40), (255, 60, 0), 8


def figures(case: Case) -> list[Figure]:
    samples = case.samples()
    spectrogram = Figure(
        f"The sound from {case.span.start_seconds:.1f} to {case.span.end_seconds:.1f} s, with high tones at the top",
        spectrogram_of(samples),
    )
    return [spectrogram, *(comb_figures(samples) if case.rule.weights.get("speech_comb") else ())]


def spectrogram_of(samples: Samples) -> Image:
    levels = (locators.spectrum("decibel_spectrogram", samples)[::-1] - _BRIGHTEST_DB) / locators.RANGE_DB + 1
    coloured = cv2.applyColorMap((255 * levels.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_MAGMA)[..., ::-1]
    return np.asarray(cv2.resize(coloured, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA))


def comb_figures(samples: Samples) -> list[Figure]:
    """None for a comb that shows only in the voice's correlations, with no lines that an eye could find."""
    white = White(samples / np.float32(max(float(samples.std()), 1e-9)), np.ones(len(samples), bool)).everything
    spectra = [line_spectrum(white), line_spectrum(quietest_parts(samples))]
    views = [(lines, found.rate) for found in candidates(white) for lines in spectra]
    if not (visible := [view for view in views if comb_of_lines(*view) >= _VISIBLE_FROM]):
        return []
    lines, rate = max(visible, key=lambda view: comb_of_lines(*view))
    caption = (
        f"The voice's tones, averaged over steps of {rate:.2f} Hz. A generator leaves spikes at the red marks. "
        "Beside them is the same voice in other steps, which shows what chance leaves."
    )
    return [Figure(caption, _plot(_folded(lines, rate)), clean=_plot(_folded(lines, rate * _OTHER_RATE)))]


def _folded(lines: Array, rate: float) -> Array:
    """The mean spectrum around the multiples of the rate, with a multiple in the middle of each tooth's pixels."""
    pixels = _WIDTH // _TEETH
    offsets = (np.arange(pixels) - pixels // 2) * rate / pixels
    return np.tile(at_multiples(lines, rate, offsets[:, None]).clip(max=_LINE_CAP).mean(axis=1), _TEETH)


def _plot(values: Array) -> Image:
    heights = (values / _TOP).clip(max=1) * (_HEIGHT - 2 * _MARK_PIXELS)
    image = np.full((_HEIGHT, _WIDTH, 3), 255, np.uint8)
    image[np.arange(_HEIGHT)[::-1, None] < heights] = _INK
    for middle in range(_WIDTH // _TEETH // 2, _WIDTH, _WIDTH // _TEETH):
        image[:_MARK_PIXELS, middle - 1 : middle + 2] = _MARK
    return image
