"""A small CNN on the fine texture of speech: each harmonic's level, and how its phase runs on.

A vocoder is trained to match a mel spectrogram, which is all that Whisper sees. The phase it must invent.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from deepsift.serving.networks.fourier import fourier_filters

_FFT, _HOP = 512, 128
_FLOOR = 2e-3  # about 50 dB under speech at the standard loudness
_BANDS = 4
_PLANES = 5


class TextureCnn(nn.Module):
    """Batch × samples to a logit for neural synthesis and one for classical vocoders."""

    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        turn = torch.exp(-2j * torch.pi * torch.arange(_FFT // 2 + 1) * _HOP / _FFT)[1:, None]
        self.fourier: Tensor
        self.turn: Tensor  # undoes the advance that a steady tone at each bin's centre has over a hop
        self.register_buffer("fourier", fourier_filters(_FFT), persistent=False)
        self.register_buffer("turn", torch.stack([turn.real, turn.imag]), persistent=False)
        layers: list[nn.Module] = []
        for number, (taken, given) in enumerate(zip([_PLANES, *channels], channels, strict=False)):
            convolution = nn.Conv2d(taken, given, 3 if number else 4, 2 if number < 4 else 1, 1, bias=False)
            layers += [convolution, nn.BatchNorm2d(given), nn.ReLU()]
        self.layers = nn.Sequential(*layers)
        self.logits = nn.Sequential(nn.Dropout(0.2), nn.Linear(_BANDS * channels[-1], 2))

    def planes(self, samples: Tensor) -> Tensor:
        """The log level, and the change of phase along time and along frequency, each as cosine and sine."""
        real, imaginary = functional.conv1d(samples[:, None], self.fourier, stride=_HOP).chunk(2, dim=1)
        level = (real * real + imaginary * imaginary).sqrt() + _FLOOR
        phase = torch.stack([real / level, imaginary / level])
        here = phase[:, :, 1:, 1:]
        along_time = _turned(_turned(here, phase[:, :, 1:, :-1], -1), self.turn, 1)
        along_frequency = _turned(here, phase[:, :, :-1, 1:], -1)
        return torch.stack([level[:, 1:, 1:].log() / 2 + 1, *along_time, *along_frequency], dim=1)

    def judge(self, planes: Tensor) -> Tensor:
        by_row = self.layers(planes).float().mean(dim=3)
        by_band = by_row.reshape(planes.shape[0], self.logits[1].in_features, -1).mean(dim=2)
        logits: Tensor = self.logits(by_band)
        return logits

    def forward(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.judge(self.planes(samples))
        return logits[:, :1], logits[:, 1:]


def _turned(one: Tensor | list[Tensor], other: Tensor, way: int) -> list[Tensor]:
    """The complex product, with `other` conjugated if `way` is -1. ONNX has no complex numbers."""
    sine = other[1] if way > 0 else -other[1]
    return [one[0] * other[0] - one[1] * sine, one[1] * other[0] + one[0] * sine]
