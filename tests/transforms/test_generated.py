"""The lattice of a decoder is found, and the patterns of codecs and graphics are not taken for it."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from deepsift.transforms.detectors.generated import lattice
from tests import media

SIDE = 384
TILE = np.random.default_rng(1).normal(size=(16, 16, 1))


def scenery(seed, lattice_levels=0.0):
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(rng.normal(0, 200 / size**0.8, (size, size)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        for size in (6, 24, 96, 384)
    ]
    picture = (128 + sum(layers))[..., None] * [1, 0.9, 0.8] + lattice_levels * np.tile(
        TILE, (SIDE // 16, SIDE // 16, 1)
    )
    return picture.round().clip(0, 255).astype(np.uint8)


def judge(scan, path):
    record = scan(path, detectors=["generated"])
    return record.reasons or [abstention.reason for abstention in record.abstentions]


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_without_a_lattice_the_strength_is_that_of_chance(seed):
    cells = lattice.folded(scenery(seed))
    assert all(abs(lattice.strength(cells, period)) < 4.5 for period in lattice.PERIODS)


def test_block_edges_rows_and_columns_are_no_lattice():
    rng, tile = np.random.default_rng(0), np.zeros((16, 16))
    tile[[0, 15], :], tile[:, [0, 15]] = rng.normal(size=(2, 16)), rng.normal(size=(16, 2))
    tile += rng.normal(size=16) + rng.normal(size=(16, 1)) + np.tile(rng.normal(size=(8, 8)), (2, 2))
    cells = lattice.folded(scenery(0))
    assert lattice.strength(cells + tile.ravel(), 16) == pytest.approx(lattice.strength(cells, 16), abs=0.01)


@pytest.mark.parametrize(("levels", "expected"), [(0, []), (0.4, ["decoder_lattice"])])
def test_a_lattice_of_under_one_grey_level_flags_a_still(levels, expected, tmp_path, scan):
    Image.fromarray(scenery(0, levels)).save(tmp_path / "a.jpg", quality=95)
    assert [reason for reason in judge(scan, tmp_path / "a.jpg") if reason != "generated_texture"] == expected


def test_a_generated_insert_shows_where_it_is(tmp_path, scan):
    frames = [scenery(number, 0.3 * (24 <= number < 48)) for number in range(72)]
    record = scan(media.write(tmp_path / "a.mkv", frames, fps=3, video="ffv1"), detectors=["generated"])
    assert record.reasons[0] == "decoder_lattice" and record.generated_score == record.score
    worst = max(record.segments, key=lambda segment: segment.score)
    assert (worst.start_seconds, worst.end_seconds) == pytest.approx((8, 16), abs=0.1)


def test_a_split_screen_is_no_lattice():
    assert max(lattice.strength(lattice.folded(np.hstack([scenery(seed)] * 2)), 16) for seed in range(8)) < 3


def test_graphics_and_thumbnails_are_not_judged(tmp_path, scan):
    sheet = np.full((SIDE, SIDE), 255, np.uint8)
    sheet[5::16] = sheet[:, 5::64] = 220
    pictures = {
        "not_photographic": sheet,
        "regular_pattern": scenery(0, 4),
        "picture_too_small": scenery(0)[:128, :128],
    }
    for reason, picture in pictures.items():
        Image.fromarray(picture).save(tmp_path / f"{reason}.png")
        assert judge(scan, tmp_path / f"{reason}.png") == [reason]
