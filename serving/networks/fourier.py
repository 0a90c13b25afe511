"""The short-time Fourier transform as a convolution, which every ONNX runtime has."""

import torch
from torch import Tensor


def fourier_filters(samples: int) -> Tensor:
    """Hann-windowed filters for `conv1d`: the real part of each bin, and then the imaginary parts."""
    waves = torch.fft.rfft(torch.diag(torch.hann_window(samples))).T
    return torch.cat([waves.real, waves.imag])[:, None]
