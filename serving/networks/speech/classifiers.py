"""The speech networks: the paper's CNN, and probes on a pretrained encoder."""

from torch import Tensor, nn


class SpectrogramCnn(nn.Module):
    """Two convolutions, pooling and two dense layers over a grey spectrogram."""

    def __init__(self, height: int, width: int, channels: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, channels, 3),
            nn.ReLU(),
            nn.Conv2d(channels, 2 * channels, 3),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Dropout(0.25),
            nn.Flatten(),
            nn.Linear(2 * channels * (height // 2 - 2) * (width // 2 - 2), hidden),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(hidden, 1),
        )

    def forward(self, spectrograms: Tensor) -> Tensor:
        logit: Tensor = self.layers(4 * spectrograms[:, None] - 2)
        return logit


class EncoderProbe(nn.Module):
    """One linear logit for each family of synthesis: their traces differ too much to share one."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.standardise = nn.BatchNorm1d(features, affine=False)
        self.neural, self.vocoder = nn.Linear(features, 1), nn.Linear(features, 1)

    def forward(self, statistics: Tensor) -> tuple[Tensor, Tensor]:
        standard = self.standardise(statistics)
        return self.neural(standard), self.vocoder(standard)
