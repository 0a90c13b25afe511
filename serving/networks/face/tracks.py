"""The networks over the features of a track's crops: the face weighting and the GRU."""

import torch
from torch import Tensor, nn

_LEAST_WEIGHT = 1e-3


def weighted_logit(logits: Tensor, weights: Tensor) -> Tensor:
    """The mean of the crops' logits, each counted by how far the network trusts that crop."""
    return (weights * logits).sum(dim=1) / weights.sum(dim=1)


class TrackScorer(nn.Module):
    """Batch × crops × features to two logits for each track: the weighted one and the GRU's.

    With `decoded`, a third is the weighted logit for faces from a latent decoder.
    """

    def __init__(self, features: int, hidden: int, reduced: int | None = None, *, decoded: bool = False) -> None:
        super().__init__()
        self.logit = nn.Linear(features, 1)
        self.decoded = nn.Linear(features, 1) if decoded else None
        self.weight = nn.Linear(features, 1)
        nn.init.zeros_(self.weight.weight)
        nn.init.ones_(self.weight.bias)  # start from the plain mean, where the ReLU passes gradients
        self.reduce = nn.Linear(features, reduced) if reduced else nn.Identity()
        self.both_ways = nn.GRU((reduced or features) + 3, hidden, num_layers=3, bidirectional=True, batch_first=True)
        self.onwards = nn.GRU(2 * hidden, hidden, batch_first=True)
        self.verdict = nn.Linear(hidden, 1)

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        logits, weights, recurrent = self.parts(features)
        decoded = [weighted_logit(self.decoded(features), weights)] if self.decoded else []
        return weighted_logit(logits, weights), recurrent, *decoded

    def parts(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each crop's logit and weight, and the GRU's logit."""
        logits, weights = self.logit(features), self.weight(features).relu() + _LEAST_WEIGHT
        chance = weighted_logit(logits, weights).sigmoid()[:, None].expand_as(logits)
        states, _ = self.both_ways(torch.cat([self.reduce(features), logits, weights, chance], dim=2))
        states, _ = self.onwards(states)
        return logits, weights, self.verdict(states[:, -1])


class BoostedTrackScorer(nn.Module):
    """A scorer and a copy that learnt its errors. Each reads one half of the features."""

    def __init__(self, features: int, hidden: int, reduced: int | None = None) -> None:
        super().__init__()
        self.width = features
        self.main, self.boost = (TrackScorer(features, hidden, reduced) for _ in range(2))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        main, boost = self.main.parts(features[..., : self.width]), self.boost.parts(features[..., self.width :])
        logits, weights = (torch.cat([main[part], boost[part]], dim=1) for part in (0, 1))
        return weighted_logit(logits, weights), main[2] + boost[2]
