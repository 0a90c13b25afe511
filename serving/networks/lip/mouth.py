"""The lip networks: the sub-models over mouth features, and the map from voice to lip movement."""

import torch
from torch import Tensor, nn


class PhonemeSubModels(nn.Module):
    """Batch × frames × features to one logit for each viseme, and the chance of each method.

    The sub-models share a part, which can learn from stills, and each adds its own.
    """

    def __init__(self, features: int, visemes: int, methods: int) -> None:
        super().__init__()
        self.shared = nn.Linear(2 * features, 1)
        self.own = nn.Linear(2 * features, visemes)
        self.method = nn.Linear(2 * features, methods) if methods else None
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    @staticmethod
    def summary(features: Tensor) -> Tensor:
        """How the frames look, and how much that changes from one to the next."""
        return torch.cat([features.mean(dim=1), (features[:, 1:] - features[:, :-1]).abs().mean(dim=1)], dim=1)

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        summary = self.summary(features)
        logits = self.shared(summary) + self.own(summary)
        return (logits,) if self.method is None else (logits, self.method(summary).softmax(dim=1))


class LipPredictor(nn.Module):
    """A linear map from the encoder's frame and the MFCCs around it to the measures of the lips."""

    REACH = 6  # steps of 20 ms on each side

    def __init__(self, frames: int, mfccs: int, measures: int) -> None:
        super().__init__()
        self.from_frames = nn.Linear(frames, measures, bias=False)
        self.from_mfcc = nn.Conv1d(mfccs, measures, self.REACH + 1, dilation=2, padding=self.REACH, bias=False)

    def forward(self, frames: Tensor, mfcc: Tensor) -> Tensor:
        measures: Tensor = self.from_frames(frames) + self.from_mfcc(mfcc.transpose(1, 2)).transpose(1, 2)
        return measures
