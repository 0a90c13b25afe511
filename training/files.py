"""Reading training files with the decoder that scans use."""

import functools
from pathlib import Path

import filetype
import numpy as np

from deepsift.transforms.arrays import Samples
from deepsift.transforms.limits import Limits
from deepsift.transforms.media.decoder import Decoder


@functools.cache
def shared_decoder(limits: Limits | None = None) -> Decoder:
    return Decoder(limits)


def is_still(path: Path) -> bool:
    return bool(filetype.is_image(path))


def read_sound(path: Path) -> Samples:
    """A file's whole sound; empty if it has none."""
    with shared_decoder().open_path(path) as media:
        return np.concatenate([np.empty(0, np.float32), *(sound.samples for sound in media.sounds())])
