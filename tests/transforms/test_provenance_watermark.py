"""Stable Diffusion's invisible watermark."""

import io

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepsift.transforms.detectors.provenance.values import Declaration
from deepsift.transforms.detectors.provenance.watermark import watermarked_by
from tests import media
from tests.transforms.test_provenance import GENERATED, declared

MESSAGES = {
    "Stable Diffusion 1": b"StableDiffusionV1",
    "Stable Diffusion 2": b"SDV2",
    "Stable Diffusion XL": 0b101100111110110010010000011110111011000110011110.to_bytes(6),
}


def by_the_description(bgr, message):
    yuv = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV).astype(float)
    bits = np.unpackbits(np.frombuffer(message, np.uint8))
    for number, (row, column) in enumerate(np.ndindex(len(yuv) // 8, yuv.shape[1] // 8)):
        block = yuv[8 * row : 8 * row + 8, 8 * column : 8 * column + 8, 1]
        halved = block.reshape(4, 2, 4, 2).sum(axis=(1, 3)) / 2
        down, across = divmod(halved.ravel()[1:].argmax() + 1, 4)
        wanted = (halved[down, across] // 36 + 0.25 + bits[number % len(bits)] / 2) * 36
        block[2 * down : 2 * down + 2, 2 * across : 2 * across + 2] += (wanted - halved[down, across]) / 2
    return cv2.cvtColor(yuv.astype(np.uint8), cv2.COLOR_YUV2BGR)


def by_the_library(bgr, message):
    encoder = pytest.importorskip("imwatermark", reason="invisible-watermark is not installed").WatermarkEncoder()
    encoder.set_watermark("bytes", message)
    return encoder.encode(bgr, "dwtDct")


def portrait():
    return cv2.resize(media.portrait(), (512, 384))[..., ::-1].copy()


def png(bgr):
    return cv2.imencode(".png", bgr)[1].tobytes()


@pytest.mark.parametrize("marked", [by_the_description, by_the_library])
def test_each_generator_is_named_and_another_message_says_nothing(marked):
    for generator, message in MESSAGES.items():
        assert declared(png(marked(portrait(), message))) == Declaration("watermark", GENERATED, generator)
    assert declared(png(marked(portrait()[..., ::-1].copy(), b"SDV2")[..., ::-1])).generator == "Stable Diffusion 2"
    assert declared(png(marked(portrait(), b"mine"))) is None
    assert declared(png(portrait())) is None


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([1, 4, 17, 32, 48]), st.sampled_from([1, 32]))
def test_flat_colour_stripes_and_tiles_hold_no_mark(seed, columns, rows):
    tiles = np.random.default_rng(seed).integers(256, size=(rows, columns, 3), dtype=np.uint8)
    assert watermarked_by(io.BytesIO(png(cv2.resize(tiles, (384, 256), interpolation=cv2.INTER_NEAREST)))) is None


def test_a_file_that_is_cut_short_holds_none():
    assert watermarked_by(io.BytesIO(png(by_the_description(portrait(), b"SDV2"))[:2000])) is None
