"""Fitting a policy to labelled records: the scale of each cue, its weights, and the thresholds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from deepsift.training.labels import Example
from deepsift.transforms.arrays import Array
from deepsift.transforms.results.record import MediaType, Record, Span
from deepsift.transforms.signals import logit_of
from deepsift.transforms.verdicts.fusion import apply_policy, weigh_runs
from deepsift.transforms.verdicts.policy import BranchPolicy, Cue, Policy

FEWEST_GENUINE = 5

_FEWEST_FOR_FUSION = 20  # of each label
_LEAST_TELLING_AUC = 0.7  # below it, the fakes were probably forged in another branch
_FOLDS = 5

Scanned = tuple[Example, Record]
Spans = Sequence[Span]  # of one upload, in one branch


@dataclass(frozen=True)
class Calibration:
    policy: Policy
    notes: list[str]


def calibrate(policy: Policy, scanned: Sequence[Scanned], false_alarm_rate: float) -> Calibration:
    """Any branch can flag an upload, so each is held to its share of the rate. Stills have thresholds of their own."""
    branches, notes = dict(policy.branches), []
    for is_still in (False, True):
        kind = MediaType.IMAGE if is_still else MediaType.VIDEO
        uploads = [(e, record) for e, record in scanned if (record.media_type == MediaType.IMAGE) == is_still]
        sharing = {name: found for name, rules in branches.items() if (found := rules.for_media(kind)) and found.share}
        for branch, rules in sharing.items():
            rate = false_alarm_rate * rules.share / sum(other.share for other in sharing.values())
            fitted, note = _fit_to_uploads(branch, rules, uploads, rate)
            branches[branch] = replace(branches[branch], image=fitted) if is_still else fitted
            notes += [f"{branch}{', stills' * is_still}: {note}"] if note else []
    return Calibration(Policy(branches), notes)


def _fit_to_uploads(
    branch: str, rules: BranchPolicy, uploads: Sequence[Scanned], rate: float
) -> tuple[BranchPolicy, str | None]:
    judged = [
        (example.is_fake_in(branch), spans)
        for example, record in uploads
        if branch not in example.unknown
        and evidence_of(spans := [span for span in record.spans if span.branch == branch], rules) is not None
    ]
    genuine, fakes = ([spans for is_fake, spans in judged if is_fake == side] for side in (False, True))
    if len(genuine) < FEWEST_GENUINE:
        return rules, f"only {len(genuine)} genuine uploads were judged, so its threshold is unchanged"
    needed = math.ceil(1 / rate) - 1
    note = (
        f"{len(genuine)} genuine uploads are too few to show its share of the rate, {rate:.2%}, "
        f"which takes {needed:,}; its threshold is extrapolated, and lies above all of them"
    )
    return fit_branch(rules, genuine, fakes, rate), note if len(genuine) < needed else None


def cross_validate(policy: Policy, scanned: Sequence[Scanned], false_alarm_rate: float) -> list[Scanned]:
    """Each record under a policy that was fitted without its group."""
    groups = [example.group for example, _ in scanned]
    if len(set(groups)) < 2:
        return []
    judged = []
    for fitted_on, left_out in GroupKFold(min(_FOLDS, len(set(groups)))).split(groups, groups=groups):
        fold = calibrate(policy, [scanned[index] for index in fitted_on], false_alarm_rate).policy
        judged += [(scanned[index][0], apply_policy(scanned[index][1], fold)) for index in left_out]
    return judged


def fit_branch(rules: BranchPolicy, genuine: Sequence[Spans], fakes: Sequence[Spans], rate: float) -> BranchPolicy:
    cues = {name: _standardised(_reweighed(cue, genuine, fakes), genuine) for name, cue in rules.cues.items()}
    rules = replace(rules, cues=cues)
    of_genuine, of_fakes = (_evidence(uploads, rules) for uploads in (genuine, fakes))
    rules = replace(rules, threshold=threshold_for(of_genuine, rate))
    if (fitted := _logistic_weights(of_genuine[:, None], of_fakes[:, None])) is not None:
        rules = replace(rules, slope=float(fitted[0]))
    return rules


def threshold_for(genuine: Array, rate: float) -> float:
    """A level that a further genuine value reaches with at most the chance `rate`.

    Given enough values this is one of them and assumes nothing. Otherwise it extrapolates a normal
    upper tail, but never to below a value that was seen.
    """
    count = len(genuine)
    rank = math.ceil((count + 1) * (1 - rate))
    seen = float(np.sort(genuine)[min(rank, count) - 1]) + 1e-6
    if rank <= count:
        return seen
    centre, spread = _upper_half(genuine)
    # A spread taken from one side of a median is as uncertain as a plain one from a quarter of the values.
    return max(seen, centre + spread * float(stats.t.isf(rate, count / 4)) * math.sqrt(1 + 1 / count))


def evidence_of(spans: Spans, rules: BranchPolicy) -> float | None:
    """The strongest that could flag."""
    return max((run.evidence for run in weigh_runs(spans, rules) if rules.cues[run.reason].flags), default=None)


def _evidence(uploads: Sequence[Spans], rules: BranchPolicy) -> Array:
    return np.array([evidence for spans in uploads if (evidence := evidence_of(spans, rules)) is not None])


def _standardised(cue: Cue, genuine: Sequence[Spans]) -> Cue:
    logits = {name: _mean_logits(genuine, [name]) for name in cue.weights}
    raw = Cue(cue.weights, typical={name: float(np.median(values)) for name, values in logits.items() if len(values)})
    per_upload = [[value for span in spans if (value := raw.strength(span)) is not None] for spans in genuine]
    means = np.array([np.mean(values) for values in per_upload if values])
    if len(means) < FEWEST_GENUINE:
        return cue
    centre, spread = _upper_half(means)
    return replace(cue, centre=centre, spread=spread, typical=raw.typical)


def _upper_half(values: Array) -> tuple[float, float]:
    """The median, and the deviation of the side where false alarms lie."""
    centre = float(np.median(values))
    return centre, max(float(np.sqrt(np.mean((values[values >= centre] - centre) ** 2))), 1e-3)


def _reweighed(cue: Cue, genuine: Sequence[Spans], fakes: Sequence[Spans]) -> Cue:
    names = list(cue.weights)
    fitted = _logistic_weights(*(_mean_logits(uploads, names) for uploads in (genuine, fakes)))
    return (
        cue if fitted is None else replace(cue, weights=dict(zip(names, (fitted / fitted.sum()).tolist(), strict=True)))
    )


def _mean_logits(uploads: Sequence[Spans], names: list[str]) -> Array:
    """Uploads × signals, for the uploads that have all of them."""
    logits = [
        [[logit_of(s.score) for span in spans for s in span.signals if s.name == name] for name in names]
        for spans in uploads
    ]
    return np.array([[np.mean(values) for values in upload] for upload in logits if all(upload)]).reshape(
        -1, len(names)
    )


def _logistic_weights(genuine: Array, fakes: Array) -> Array | None:
    """Weights of at least zero, or None where the labels are too few or say too little."""
    if min(len(genuine), len(fakes)) < _FEWEST_FOR_FUSION:
        return None
    values, labels = np.vstack([genuine, fakes]), np.arange(len(genuine) + len(fakes)) >= len(genuine)
    spreads = values.std(axis=0) + 1e-6
    weights = LogisticRegression(class_weight="balanced").fit(values / spreads, labels).coef_[0].clip(min=0) / spreads
    return weights if roc_auc_score(labels, values @ weights) >= _LEAST_TELLING_AUC else None
