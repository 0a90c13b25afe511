"""How high the values of genuine uploads reach: the upper tail of a sample."""

import math

import numpy as np
from scipy import stats

from deepsift.transforms.common.arrays import Array


def count_needed(rate: float) -> int:
    """How many genuine values show a rate without any assumption."""
    return math.ceil(round(1 / rate, 6)) - 1


def threshold_for(genuine: Array, rate: float) -> float:
    """A level that a further genuine value reaches with the chance `rate`.

    Given enough values it lies between two of them, and assumes no distribution. Otherwise it lies above them all.
    """
    seen = float(np.quantile(genuine, 1 - rate, method="weibull")) + 1e-6
    return seen if len(genuine) >= count_needed(rate) else max(seen, extrapolated(genuine, rate))


def extrapolated(genuine: Array, rate: float) -> float:
    """The higher of that level in a normal and in an exponential tail. No single value decides it."""
    count, (centre, spread) = len(genuine), upper_half(genuine)
    # A spread taken from one side of a median is as uncertain as a plain one from a quarter of the values.
    normal = centre + spread * float(stats.t.isf(rate, count / 4)) * math.sqrt(1 + 1 / count)
    start, *top = _top_tenth(genuine)
    return max(normal, float(start) + tail_scale(genuine) * math.log(len(top) / (count + 1) / rate))


def tail_scale(genuine: Array) -> float:
    """The step over which high values become e times as rare. Genuine uploads have a heavier tail than a normal one."""
    start, *top = _top_tenth(genuine)
    return float(np.mean(top) - start)


def upper_half(values: Array) -> tuple[float, float]:
    """The median, and the deviation of the side where false alarms lie."""
    centre = float(np.median(values))
    return centre, max(float(np.sqrt(np.mean((values[values >= centre] - centre) ** 2))), 1e-3)


def _top_tenth(values: Array) -> Array:
    """With the value below it."""
    return np.sort(values)[-max(2, len(values) // 10) - 1 :]
