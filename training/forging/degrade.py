"""What cameras and upload sites do to a face. A forgery and its original get the same treatment."""

from collections.abc import Sequence

import cv2
import numpy as np

from deepsift.training.degrade import (
    add_noise,
    filtered,
    sharpen,
    shift_colour,
    through_h264,
    through_mpeg4,
    through_still_format,
    to_bytes,
)
from deepsift.training.forging.faces import Face
from deepsift.training.loop import Random
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.perception.faces import topology

_CRISP_SHARE = 0.3
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def as_filmed(frames: Sequence[Face], rng: Random) -> list[Face]:
    """Light, lens and sensor: what happens before a forger sees the picture."""
    seed, deviation = rng.integers(2**32), rng.uniform(1, 5) * (rng.random() < 0.2)
    images = [_light_and_lens(frame, np.random.default_rng(seed)) for frame in frames]
    images = [add_noise(image, deviation, rng) if deviation else image for image in images]
    return [Face(image, frame.landmarks) for image, frame in zip(images, frames, strict=True)]


def as_uploaded(frames: Sequence[Face], rng: Random) -> list[Face]:
    """Scaling, filtering and compression: what happens afterwards."""
    scale = min(1.0, np.interp(rng.random(), [0, 0.1, 0.5, 0.8, 1], [56, 90, 150, 224, 300]) / frames[0].pixels)
    size = even_size(frames[0].image, scale)
    shrinking = int(rng.choice([cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_LANCZOS4], p=[0.6, 0.2, 0.2]))
    images = [cv2.resize(frame.image, size, interpolation=shrinking) for frame in frames]
    seed = rng.integers(2**32)
    if rng.random() < _CRISP_SHARE:
        images = [_crisp(image, np.random.default_rng(seed + 1)) for image in images]
    images = _compress([filtered(image, np.random.default_rng(seed)) for image in images], rng)
    if rng.random() < 0.2:  # enlarged and uploaded again
        size = even_size(images[0], max(1.0, 200 / (scale * frames[0].pixels)))
        images = _compress([cv2.resize(image, size, interpolation=cv2.INTER_CUBIC) for image in images], rng)
    return with_landmarks(images, frames)


def as_streamed(frames: Sequence[Face], rng: Random) -> list[Face]:
    """Poor video: a small, moving face that an encoder spares few bits for, enlarged and encoded again.

    The face then looks softer and more ghostly than its surroundings, just as a forged one does.
    """
    scale = min(1.0, np.exp(rng.uniform(np.log(56), np.log(200))) / frames[0].pixels)
    size = even_size(frames[0].image, scale)
    shrinking = int(rng.choice([cv2.INTER_AREA, cv2.INTER_LINEAR], p=[0.8, 0.2]))
    images = [cv2.resize(frame.image, size, interpolation=shrinking) for frame in frames]
    moves = head_movement(frames[0].landmarks * scale, images[0].shape, rng)
    if rng.random() < 0.4:  # an open shutter
        images = [
            to_bytes(np.mean([displaced(i, moves * t) for t in (-0.4, -0.13, 0.13, 0.4)], axis=0)) for i in images
        ]
    quantiser, key_frame_gain = round(rng.uniform(25, 37)), rng.uniform(1.4, 3)
    earlier = [displaced(images[0], moves * t) for t in (2, 1)]
    images = through_h264(images, quantiser, earlier, {"x264-params": f"ipratio={key_frame_gain}"})
    if rng.random() < 0.75:
        size = even_size(images[0], max(1.0, 165 / (scale * frames[0].pixels)))
        enlarging = int(rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
        images = _compress([cv2.resize(image, size, interpolation=enlarging) for image in images], rng)
    return with_landmarks(images, frames)


def even_size(image: Image, scale: float) -> tuple[int, ...]:
    """A width and height that the video encoders accept."""
    return tuple(max(16, 2 * round(side * scale / 2)) for side in image.shape[1::-1])


def with_landmarks(resized: list[Image], frames: Sequence[Face]) -> list[Face]:
    stretch = np.divide(resized[0].shape[1::-1], frames[0].image.shape[1::-1]).astype(np.float32)
    return [Face(image, (frame.landmarks + 0.5) * stretch - 0.5) for image, frame in zip(resized, frames, strict=True)]


def _crisp(image: Image, rng: Random) -> Image:
    """Smooth skin and hard, jagged edges: a beauty filter, or large video that was shrunk without blurring it first."""
    if rng.random() < 0.6:
        image = cv2.bilateralFilter(image, 5, rng.uniform(10, 40), 2)
    large = cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(1, 3)):  # a shock filter: each pixel moves towards the nearer side of its edge
        low, high = cv2.erode(large, _NEIGHBOURS), cv2.dilate(large, _NEIGHBOURS)
        is_high = cv2.cvtColor(cv2.subtract(large, low), cv2.COLOR_RGB2GRAY) > cv2.cvtColor(
            cv2.subtract(high, large), cv2.COLOR_RGB2GRAY
        )
        large = cv2.addWeighted(large, 0.4, np.where(is_high[..., None], high, low), 0.6, 0)
    shrinking = int(rng.choice([cv2.INTER_NEAREST_EXACT, cv2.INTER_CUBIC, cv2.INTER_AREA]))
    image = cv2.resize(large, image.shape[1::-1], interpolation=shrinking)
    return sharpen(image, rng) if rng.random() < 0.3 else image


def head_movement(landmarks: Array, shape: tuple[int, ...], rng: Random) -> Array:
    """How far each pixel moves in a frame: the face most, as when it turns, and the mouth on its own."""
    places, size = np.indices(shape[:2], np.float32)[::-1].transpose(1, 2, 0), np.ptp(landmarks, axis=0).max()

    def near(centre: Array, reach: float) -> Array:
        return np.asarray(np.exp(-(((places - centre) / (reach * size)) ** 2).sum(axis=2, keepdims=True)))

    head = near(landmarks.mean(axis=0), 0.6) * rng.normal(0, 0.02, 2)
    mouth = near(landmarks[topology.OUTER_LOWER_LIP].mean(axis=0), 0.13) * rng.normal(0, (0.005, 0.025))
    return np.asarray((head + mouth) * size, np.float32)


def displaced(image: Image, moves: Array) -> Image:
    return cv2.remap(image, moves, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE)


def _light_and_lens(face: Face, rng: Random) -> Image:
    image = shift_colour(face.image, rng.uniform(0, 1.3), rng)
    levels = 255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.2))
    image = cv2.LUT(image, (levels * (rng.uniform(0.35, 0.8) if rng.random() < 0.15 else 1)).astype(np.uint8))
    if rng.random() < 0.03:
        image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if rng.random() < 0.12:  # a microphone, a hand or a caption: not every edge is a seam
        start, end = (rng.random((2, 2)) * image.shape[1::-1]).astype(int).tolist()
        cv2.line(image, start, end, rng.uniform(0, 255, 3).tolist(), int(rng.integers(2, 20)), cv2.LINE_AA)
    if rng.random() < 0.12:
        streak = np.zeros((9, 9), np.float32)
        reach = rng.integers(-3, 4, 2)
        cv2.line(streak, (4 - reach).tolist(), (4 + reach).tolist(), 1)
        image = cv2.filter2D(image, -1, streak / streak.sum())
    return image


def _compress(images: list[Image], rng: Random) -> list[Image]:
    match rng.choice(["h264", "mpeg4", "jpeg", "none"], p=[0.7, 0.12, 0.1, 0.08]):
        case "h264":
            return through_h264(images, round(rng.triangular(18, 27, 38)))
        case "mpeg4":
            return through_mpeg4(images, int(rng.integers(2, 8)))
        case "jpeg":
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))]
            return [through_still_format(image, ".jpg", quality) for image in images]
        case _:
            return images
