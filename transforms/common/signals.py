"""Between the logits that models give and the scores from 0 to 1 that records hold."""

import math

from deepsift.transforms.common.record import Signal

GENUINE_LEVEL = -2.0  # the logit at which training holds the picture networks on genuine crops
_MIN_LOGIT, MAX_LOGIT = -700.0, 30.0  # beyond them, a score would round to exactly 0 or 1 and lose its logit


def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-max(_MIN_LOGIT, min(MAX_LOGIT, logit))))


def logit_of(score: float) -> float:
    return math.log(score / (1 - score))


def signals_from(**logits: float | None) -> list[Signal]:
    """None gives no signal. A logit that is not finite gives a score of NaN, which `analyse` leaves out."""
    return [
        Signal(name, sigmoid(float(logit)) if math.isfinite(logit) else math.nan)
        for name, logit in logits.items()
        if logit is not None
    ]
