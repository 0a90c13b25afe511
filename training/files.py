"""Reading training files with the decoder that scans use."""

import functools
from pathlib import Path

import numpy as np

from deepsift.transforms.common.arrays import Samples
from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.media.decoder import Decoder


@functools.cache
def shared_decoder(limits: Limits | None = None) -> Decoder:
    return Decoder(limits)


def is_still(path: Path) -> bool:
    return _is_still(path, path.stat().st_mtime_ns)


@functools.cache
def _is_still(path: Path, _version: int) -> bool:
    try:
        with shared_decoder().open_path(path) as media:
            return media.header.is_still
    except UploadError:  # whatever reads the file next says what is wrong with it
        return False


def read_sound(path: Path) -> Samples:
    """A file's whole sound; empty if it has none."""
    with shared_decoder().open_path(path) as media:
        return np.concatenate([np.empty(0, np.float32), *(sound.samples for sound in media.sounds())])
