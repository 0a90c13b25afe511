"""Figures are on fixed scales, so a strong one means strong evidence."""

import contextlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from deepsift.pipelines.report.deciding import deciding_span
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.detectors.evidence import Case, overlay
from deepsift.transforms.detectors.generated.evidence import figures
from deepsift.transforms.detectors.speech.evidence import comb_figures, spectrogram_of
from deepsift.transforms.media.decoder import Decoder
from deepsift.transforms.verdicts.policy import Policy
from tests import media
from tests.transforms.test_generated import coarse_lattice, generated_frames, scenery, tiled
from tests.transforms.test_speech_comb import vocoded, voice


@pytest.fixture(scope="module")
def lattice_figure(scan):
    policy = Policy.from_json(load_bundle().policy)

    def draw(path, reason=None):
        record = scan(path, detectors=["generated"])
        deciding = deciding_span(replace(record, reasons=[reason]) if reason else record, "generated", policy)
        with decoder.open_path(path) as opened:
            return figures(Case(record, *deciding, opened, None))[-1]

    with contextlib.closing(Decoder()) as decoder:
        yield draw


def test_a_videos_lattice_is_drawn_as_strong_as_it_is(tmp_path, lattice_figure):
    genuine, faint, strong = (
        lattice_figure(media.write(tmp_path / f"{levels}.mkv", generated_frames(12, levels), video="ffv1"))
        for levels in (0, 0.06, 0.2)
    )
    assert "every 16 pixels" in strong.caption
    assert strong.image.std() > 1.5 * faint.image.std() > 3 * genuine.image.std()
    assert max(genuine.image.std(), genuine.clean.std(), strong.clean.std()) < strong.image.std() / 4


def test_a_resized_lattice_is_drawn_at_its_own_period(tmp_path, lattice_figure):
    frames = [cv2.resize(frame, None, fx=1.5, fy=1.5) for frame in generated_frames(24)]
    figure = lattice_figure(media.write(tmp_path / "a.mp4", frames), "resized_lattice")
    assert "every 24 pixels" in figure.caption and figure.image.std() > 3 * figure.clean.std()


@pytest.mark.parametrize(
    ("reason", "period", "pattern"),
    [
        ("decoder_lattice", 16, 0.8 * coarse_lattice(9)),
        ("fine_lattice", 8, tiled(np.random.default_rng(0).normal(0, 0.2, (8, 8, 3)))),
    ],
)
def test_a_flagged_still_shows_its_lattice(reason, period, pattern, tmp_path, lattice_figure):
    Image.fromarray(scenery(0, pattern)).save(tmp_path / "a.png")
    figure = lattice_figure(tmp_path / "a.png", reason)
    assert f"every {period} pixels" in figure.caption and figure.image.std() > max(20, 3 * figure.clean.std())


def test_heat_has_one_scale_however_hot_the_hottest_place_is():
    crop = np.full((1, 3, 3), 100, np.uint8)
    mild, hot = (overlay(crop, np.array([[-5.0, 5, hottest]]))[0, :, 0] for hottest in (12, 60))
    assert 100 == mild[0] == hot[0] < mild[1] == hot[1] < mild[2] < hot[2]


def test_a_quieter_sound_is_drawn_darker():
    silent, quiet, loud = (spectrogram_of(media.speech() * np.float32(gain)).mean() for gain in (0, 0.1, 1))
    assert silent < 2 < quiet < loud - 15 and loud < 128


def test_a_comb_stands_beside_what_chance_leaves():
    (figure,) = comb_figures(vocoded(voice(), 75))
    comb, clean = ((image == 40).all(axis=2).sum(axis=0) for image in (figure.image, figure.clean))
    assert np.median(comb) == pytest.approx(np.median(clean), rel=0.25) and comb.max() > 1.5 * clean.max()
