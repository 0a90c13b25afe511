"""What cameras, editors and upload sites do to any picture."""

from collections.abc import Sequence
from fractions import Fraction

import av
import cv2
import numpy as np

from deepsift.training.loop import Random
from deepsift.transforms.common.arrays import Array, Image


def shift_colour(image: Image, strength: float, rng: Random) -> Image:
    grey = np.tile([0.3, 0.59, 0.11], (3, 1))
    mixing = grey + (np.eye(3) - grey) * (1 + strength * rng.uniform(-0.3, 0.3))
    contrast = 1 + strength * rng.uniform(-0.2, 0.2)
    offsets = strength * (rng.uniform(-10, 10, 3) + rng.uniform(-12, 12)) + (1 - contrast) * image.mean()
    return cv2.transform(image, np.column_stack([mixing * contrast, offsets]))


def sharpen(image: Image, rng: Random) -> Image:
    amount = rng.uniform(0.4, 1.6)
    return cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), rng.uniform(0.8, 2)), -amount, 0)


def add_noise(image: Image, deviation: float, rng: Random) -> Image:
    return to_bytes(image + np.float32(deviation) * rng.standard_normal((*image.shape[:2], 1), np.float32))


def to_bytes(image: Array) -> Image:
    return np.asarray((image + 0.5).clip(0, 255), np.uint8)


def filtered(image: Image, rng: Random) -> Image:
    match rng.choice(["none", "blur", "sharpen", "denoise", "noise"], p=[0.6, 0.12, 0.12, 0.1, 0.06]):
        case "blur":
            return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.2))
        case "sharpen":
            return sharpen(image, rng)
        case "denoise":
            return cv2.bilateralFilter(image, 5, rng.uniform(10, 40), 2)
        case "noise":
            return add_noise(image, rng.uniform(1, 5), rng)
        case _:
            return image


def through_h264(
    images: list[Image], quantiser: int, earlier: Sequence[Image] = (), options: dict[str, str] | None = None
) -> list[Image]:
    quick = {"qp": str(quantiser), "preset": "veryfast", "tune": "zerolatency"}
    return through_codec(images, "libx264", quick | (options or {}), earlier)


def through_mpeg4(images: list[Image], quantiser: int) -> list[Image]:
    return through_codec(images, "mpeg4", dict.fromkeys(["qmin", "qmax"], str(quantiser)))


def through_codec(
    images: list[Image], codec: str, options: dict[str, str], earlier: Sequence[Image] = ()
) -> list[Image]:
    """`earlier` frames go first, or else a displaced one, since nearly all frames of real video are predicted."""
    encoder = av.CodecContext.create(codec, "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.height, encoder.width = images[0].shape[:2]
    encoder.pix_fmt, encoder.time_base, encoder.thread_count, encoder.options = "yuv420p", Fraction(1, 25), 1, options
    nudge = np.array([[1, 0.01, 0.7], [-0.01, 1, 1.4]])
    earlier = earlier or [cv2.warpAffine(images[0], nudge, images[0].shape[1::-1], borderMode=cv2.BORDER_REPLICATE)]
    packets = []
    for number, image in enumerate([*earlier, *images]):
        frame = av.VideoFrame.from_ndarray(np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), np.uint8), "yuv420p")
        frame.pts = number
        packets += encoder.encode(frame)
    decoder = av.CodecContext.create(encoder.codec.canonical_name, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count = 1
    frames = [frame for packet in [*packets, *encoder.encode(None), None] for frame in decoder.decode(packet)]
    return [cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420) for frame in frames[len(earlier) :]]


def through_still_format(image: Image, suffix: str, options: list[int]) -> Image:
    return np.asarray(cv2.imdecode(cv2.imencode(suffix, image[..., ::-1], options)[1], cv2.IMREAD_COLOR_RGB))
