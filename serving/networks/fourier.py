"""The short-time Fourier transform as a convolution, which every ONNX runtime has."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def fourier_filters(samples: int) -> Tensor:
    """Hann-windowed filters for `conv1d`: the real part of each bin, and then the imaginary parts."""
    waves = torch.fft.rfft(torch.diag(torch.hann_window(samples))).T
    return torch.cat([waves.real, waves.imag])[:, None]


class PowerSpectrogram(nn.Module):
    """Batch × samples to batch × frequency × time, with the values of torchaudio's `Spectrogram`."""

    def __init__(self, fft: int, hop: int) -> None:
        super().__init__()
        self.filters, self.hop, self.margin = fourier_filters(fft), hop, fft // 2

    def forward(self, samples: Tensor) -> Tensor:
        padded = functional.pad(samples[:, None], (self.margin, self.margin), "reflect")
        real, imaginary = functional.conv1d(padded, self.filters, stride=self.hop).chunk(2, dim=1)
        return real * real + imaginary * imaginary
