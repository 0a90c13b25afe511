"""The network behind `transforms/detectors/heads.py`."""

import torch
from torch import Tensor, nn


class Head(nn.Module):
    """Batch × features to one logit. Its weights are vectors, which a bundle stores without rounding."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.zeros(features)), nn.Parameter(torch.zeros(1))

    def forward(self, features: Tensor) -> Tensor:
        return (features * self.weight).sum(dim=1, keepdim=True) + self.bias
