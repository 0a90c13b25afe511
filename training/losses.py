"""A loss for detectors whose threshold must lie above every kind of genuine upload."""

from torch import Tensor
from torch.nn import functional

from deepsift.transforms.common.signals import GENUINE_LEVEL

_MARGIN, _LEVEL_WEIGHT = 1.5, 0.5


def anchored_ranking_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Hold every genuine example at one level, and lift the nth forgery above the nth genuine one.

    Cross-entropy gives even odds to poor video, where nothing can be told, and so ranks it above subtle forgeries.
    """
    genuine, forged = logits[labels == 0], logits[labels == 1]
    lifted = functional.softplus(genuine + _MARGIN - forged).mean()
    return lifted + _LEVEL_WEIGHT * (genuine - GENUINE_LEVEL).square().mean()
