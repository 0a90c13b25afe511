"""When labels must not move a threshold: they are too few for the rate, or no fair sample."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

from deepsift.training.calibration import Scanned, Target
from deepsift.training.fitting import FEWEST_GENUINE
from deepsift.training.labels import Example, LabelsError, Sampling
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import Record, Verdict

_TOP_SHARES = (0.01, 0.1, 0.5)  # of all scores; a queue is worked from the top
_LEAST_CHANCE = 0.001
_REMEDY = (
    "Thresholds from them would be far too high. Label uploads that are drawn at random, as `deepsift review` offers"
)


def usable_labels(examples: Sequence[Example]) -> list[Example]:
    """Those that do not say that they were chosen for their scores. This much is known before any scan."""
    if not (fair := [example for example in examples if example.sampling != Sampling.QUEUE]):
        raise LabelsError(f"all {len(examples):,} labels come from the queue, so they are no fair sample. {_REMEDY}")
    if (genuine := sum(not example.is_fake or bool(example.untouched) for example in fair)) < FEWEST_GENUINE:
        outside = " outside the queue" * (len(fair) < len(examples))
        raise LabelsError(
            f"thresholds need at least {FEWEST_GENUINE} genuine uploads, and the labels list {genuine}{outside}"
        )
    return fair


def without_copies(scanned: Sequence[Scanned]) -> list[Scanned]:
    """The same bytes under another name add nothing to a sample."""
    return list({record.content_sha256 or record.uri: (example, record) for example, record in scanned}.values())


def require_fair_sample(scanned: Sequence[Scanned], unlabelled: Sequence[Record]) -> None:
    """Genuine uploads that were drawn at random score no higher than the rest, which hold the forgeries too."""
    genuine = [(example, record) for example, record in scanned if not example.is_fake and record.score is not None]
    ours = np.array([record.score for _, record in genuine])
    others = np.array([record.score for record in unlabelled if record.score is not None])
    if excess := excess_of(ours, others):
        raise LabelsError(f"the labels are no fair sample: {excess}. {_REMEDY}")
    # With too few others to compare, labels from the top of a queue still show in how many are flagged.
    flagged = [record.verdict == Verdict.FLAGGED for example, record in genuine if example.sampling != Sampling.RANDOM]
    if len(others) < len(flagged) < 2 * sum(flagged):
        raise LabelsError(
            f"the labels look like no fair sample: {sum(flagged):,} of the {len(flagged):,} genuine uploads are "
            f"flagged, as at the top of a queue. {_REMEDY}. If these were, write 'random' in a column 'sampling'"
        )


def excess_of(genuine: Array, unlabelled: Array) -> str | None:
    """In words, if more of the genuine scores are high than chance explains."""
    for share in _TOP_SHARES if len(genuine) and len(unlabelled) else ():
        level = np.quantile(np.concatenate([genuine, unlabelled]), 1 - share)
        table = [[int((scores > level).sum()), int((scores <= level).sum())] for scores in (genuine, unlabelled)]
        if stats.fisher_exact(table, "greater").pvalue < _LEAST_CHANCE:
            return (
                f"{table[0][0]:,} of the {len(genuine):,} genuine uploads score above {level:.2f}, "
                f"but only {table[1][0]:,} of {len(unlabelled):,} stored uploads without a label"
            )
    return None


def unsupported(targets: Sequence[Target], *, extrapolate: bool) -> dict[str, str]:
    """Why each of the thresholds that must stay as they are does so. Labels that support none are refused."""
    reasons = {
        target.name: f"{len(target.genuine):,} genuine uploads were judged, and {_requirement(target, extrapolate)}"
        for target in targets
        if len(target.genuine) < (FEWEST_GENUINE if extrapolate else max(FEWEST_GENUINE, target.needed))
    }
    if len(reasons) == len(targets):
        lines = [f"  {name}: {reason}" for name, reason in reasons.items()]
        raise LabelsError("\n".join(["the labels are too few to set any threshold:", *lines, _advice(targets)]))
    return reasons


def _requirement(target: Target, extrapolate: bool) -> str:
    if extrapolate or target.needed < FEWEST_GENUINE:
        return f"a threshold takes at least {FEWEST_GENUINE}"
    return f"its share of the rate, {target.rate:.2%}, takes {target.needed:,}"


def _advice(targets: Sequence[Target]) -> str:
    rates = [1 / (len(t.genuine) + 1) / t.share for t in targets if len(t.genuine) >= FEWEST_GENUINE]
    if not rates:
        return "Label more genuine uploads."
    lowest = math.ceil(1000 * min(rates)) / 1000
    higher_rate = f", ask for --false-alarm-rate {lowest:g} or more" * (lowest <= 0.5)
    return f"Label more genuine uploads{higher_rate}, or accept estimated thresholds with --extrapolate."
