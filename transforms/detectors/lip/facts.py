"""What the judged utterances say of an upload's sound as a whole."""

from collections.abc import Sequence

import numpy as np

from deepsift.transforms.common.record import Fact
from deepsift.transforms.detectors.lip.synchrony import Match

_NATURAL_OFFSET_SECONDS = -0.04  # the median match on genuine clips


def sound_facts(matches: Sequence[Match]) -> list[Fact]:
    """Sound fits if most of the judged speech does. Only then has it an offset, which is positive if it is late."""
    fitting = [match for match in matches if match.fits]
    misfitting_steps = sum(match.steps for match in matches if match.misfits)
    if sum(match.steps for match in fitting) <= misfitting_steps:
        return [Fact("sound_fits_lips", "false")] if misfitting_steps else []
    offsets = np.repeat([match.offset_seconds for match in fitting], [match.steps for match in fitting])
    lateness = _NATURAL_OFFSET_SECONDS - np.quantile(offsets, 0.5, method="lower")
    return [Fact("sound_fits_lips", "true"), Fact("sound_offset_seconds", f"{lateness:z.2f}")]
