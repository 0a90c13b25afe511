"""The grey 50×34 spectrogram that the speech CNN looks at."""

import cv2
import numpy as np

from deepsift.transforms.arrays import Array, Samples

SHAPE = (50, 34)  # frequency × time

_FFT_SAMPLES = 400
RANGE_DB = 80.0


def decibels(samples: Samples) -> Array:
    """Frequency × time at 10 ms steps, from 0 at the loudest point down to -80."""
    # Imported here so that a worker that meets no speech never pays for torch.
    import torch
    from torchaudio import transforms

    power = transforms.Spectrogram(n_fft=_FFT_SAMPLES, hop_length=160)(torch.from_numpy(samples))
    levels = transforms.AmplitudeToDB(top_db=RANGE_DB)(power).numpy()
    return np.asarray(levels - levels.max())


def spectrogram_image(samples: Samples) -> Array:
    """Grey values from 0 to 1."""
    levels = cv2.resize(decibels(samples), SHAPE[::-1], interpolation=cv2.INTER_AREA)
    return np.asarray(levels / RANGE_DB + 1).clip(0, 1)
