"""What phones, studios and apps do to a large face.

The result is clean, with smooth skin and crisp edges, and so is a latent decoder's drawing. A network that has seen no
such genuine face takes every well-lit person in full HD for a generated one.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from deepsift.training.degrade import sharpen, through_codec
from deepsift.training.forging.beauty import beautified, denoised
from deepsift.training.forging.degrade import displaced, even_size, head_movement, with_landmarks
from deepsift.training.forging.faces import Face
from deepsift.training.loop import Random
from deepsift.transforms.common.arrays import Image

_FACE_PIXELS = (190, 460)
_SHRUNK_PIXELS = (90, 220)
_SCALES = (0.75, 2.0)  # shrunk any more, a forgery has lost its traces


def as_polished(frames: Sequence[Face], rng: Random) -> list[Face]:
    """Scaled, filtered and compressed as large video is."""
    scale = np.clip(np.exp(rng.uniform(*np.log(_FACE_PIXELS))) / frames[0].pixels, *_SCALES)
    size = even_size(frames[0].image, scale)
    resampling = int(rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4], p=[0.25, 0.6, 0.15]))
    frames = with_landmarks([cv2.resize(frame.image, size, interpolation=resampling) for frame in frames], frames)
    seed = rng.integers(2**32)
    images = [_finished(frame, np.random.default_rng(seed)) for frame in frames]
    if rng.random() < 0.2:  # a converted frame rate, or a denoiser that averages frames
        share = rng.uniform(0.2, 0.5)
        moves = rng.uniform(0.2, 0.8) * head_movement(frames[0].landmarks, size[::-1], rng)
        images = [cv2.addWeighted(image, 1 - share, displaced(image, moves), share, 0) for image in images]
    if rng.random() < 0.3:  # a small copy of such video
        size = even_size(images[0], min(1.0, rng.uniform(*_SHRUNK_PIXELS) / frames[0].pixels))
        shrinking = int(rng.choice([cv2.INTER_AREA, resampling]))
        images = [cv2.resize(image, size, interpolation=shrinking) for image in images]
    for _ in range(rng.choice(3, p=[0.12, 0.68, 0.2])):
        images = through_codec(images, *_codec(rng))
    return with_landmarks(images, frames)


def as_published(face: Face, rng: Random) -> Face:
    """The forger's source, which is itself such video. A generator wipes out its codec's traces."""
    height, width = (side - side % 2 for side in face.image.shape[:2])
    image = _finished(face, rng, restyles=False)[:height, :width]  # masks will be cut along these landmarks
    return Face(through_codec([image], *_codec(rng))[0], face.landmarks)


def _finished(face: Face, rng: Random, *, restyles: bool = True) -> Image:
    match rng.choice(["none", "beauty", "denoise"], p=[0.5, 0.25, 0.25]):
        case "beauty":
            return beautified(face, rng, restyles=restyles).image
        case "denoise":
            image = denoised(face.image, rng.uniform(0.4, 1.2), rng)
        case _:
            image = face.image
    return sharpen(image, rng) if rng.random() < 0.3 else image


def _codec(rng: Random) -> tuple[str, dict[str, str]]:
    quantiser = round(rng.triangular(17, 26, 37))
    match rng.choice(["h264", "hevc", "vp9"], p=[0.7, 0.12, 0.18]):
        case "hevc":
            settings = f"qp={quantiser}:log-level=none:pools=none:frame-threads=1"
            return "libx265", {"x265-params": settings, "preset": "ultrafast", "tune": "zerolatency"}
        case "vp9":
            level = str(2 * quantiser - 24)  # about as coarse, on its scale
            return "libvpx-vp9", {"crf": level, "deadline": "realtime", "cpu-used": "8"}
        case _:
            return "libx264", {"qp": str(quantiser), "preset": "veryfast", "tune": "zerolatency"}
