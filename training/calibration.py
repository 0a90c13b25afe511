"""Fitting a policy to labelled records: the scale of each cue, its weights, and the thresholds."""

import math
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from deepsift.training.labels import Example
from deepsift.transforms.arrays import Array
from deepsift.transforms.results.record import MediaType, Record, Span
from deepsift.transforms.verdicts.fusion import apply_policy, mean_logits, weigh_runs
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


@dataclass(frozen=True)
class Target:
    """One threshold to set, and the labelled uploads that bear on it."""

    branch: str
    is_still: bool
    rules: BranchPolicy
    share: float  # of the whole false-alarm rate
    rate: float
    genuine: Sequence[Spans]
    fakes: Sequence[Spans]

    @property
    def name(self) -> str:
        return f"{self.branch}, stills" if self.is_still else self.branch

    @property
    def needed(self) -> int:
        """How many genuine uploads show the rate without any assumption."""
        return math.ceil(round(1 / self.rate, 6)) - 1


def targets_of(policy: Policy, scanned: Sequence[Scanned], false_alarm_rate: float) -> list[Target]:
    """Any branch can flag an upload, so each is held to its share of the rate. Stills have thresholds of their own."""
    targets = []
    for is_still, kind in ((False, MediaType.VIDEO), (True, MediaType.IMAGE)):
        uploads = [(e, record) for e, record in scanned if (record.media_type == MediaType.IMAGE) == is_still]
        sharing = {
            name: found for name, rules in policy.branches.items() if (found := rules.for_media(kind)) and found.share
        }
        for branch, rules in sharing.items():
            share = rules.share / sum(other.share for other in sharing.values())
            judged = [
                (example.is_fake_in(branch), spans)
                for example, record in uploads
                if branch not in example.unknown
                and evidence_of(spans := [span for span in record.spans if span.branch == branch], rules) is not None
            ]
            genuine, fakes = ([spans for is_fake, spans in judged if is_fake == side] for side in (False, True))
            targets.append(Target(branch, is_still, rules, share, false_alarm_rate * share, genuine, fakes))
    return targets


def calibrate(
    policy: Policy,
    scanned: Sequence[Scanned],
    false_alarm_rate: float,
    *,
    keep: Container[str] = (),
    keep_weights: bool = False,
) -> Calibration:
    """Fit every target but those named in `keep`. `refusals.py` says whether the labels are good enough for it."""
    branches, notes = dict(policy.branches), []
    for target in targets_of(policy, scanned, false_alarm_rate):
        count = len(target.genuine)
        if target.name in keep:
            continue
        if count < FEWEST_GENUINE:
            notes.append(f"{target.name}: only {count} genuine uploads were judged, so its threshold is unchanged")
            continue
        if count < target.needed:
            notes.append(
                f"{target.name}: {count} genuine uploads are too few to show its share of the rate, {target.rate:.2%}, "
                f"which takes {target.needed:,}; its threshold is extrapolated, and lies above all of them"
            )
        fitted = fit_branch(target.rules, target.genuine, target.fakes, target.rate, keep_weights=keep_weights)
        branches[target.branch] = replace(branches[target.branch], image=fitted) if target.is_still else fitted
    return Calibration(Policy(branches), notes)


def cross_validate(
    policy: Policy,
    scanned: Sequence[Scanned],
    false_alarm_rate: float,
    *,
    keep: Container[str] = (),
    keep_weights: bool = False,
) -> list[Scanned]:
    """Each record under a policy that was fitted without its group."""
    groups = [example.group for example, _ in scanned]
    if len(set(groups)) < 2:
        return []
    judged = []
    for fitted_on, left_out in GroupKFold(min(_FOLDS, len(set(groups)))).split(groups, groups=groups):
        rest = [scanned[index] for index in fitted_on]
        fold = calibrate(policy, rest, false_alarm_rate, keep=keep, keep_weights=keep_weights).policy
        judged += [(scanned[index][0], apply_policy(scanned[index][1], fold)) for index in left_out]
    return judged


def fit_branch(
    rules: BranchPolicy, genuine: Sequence[Spans], fakes: Sequence[Spans], rate: float, *, keep_weights: bool = False
) -> BranchPolicy:
    cues = {name: cue if keep_weights else _reweighed(cue, genuine, fakes) for name, cue in rules.cues.items()}
    rules = replace(rules, cues={name: _standardised(cue, genuine) for name, cue in cues.items()})
    of_genuine, of_fakes = (_evidence(uploads, rules) for uploads in (genuine, fakes))
    rules = replace(rules, threshold=threshold_for(of_genuine, rate))
    if not keep_weights and (fitted := _logistic_weights(of_genuine[:, None], of_fakes[:, None])) is not None:
        rules = replace(rules, slope=float(fitted[0]))
    return rules


def threshold_for(genuine: Array, rate: float) -> float:
    """A level that a further genuine value reaches with at most the chance `rate`.

    Given enough values this is one of them and assumes nothing. Otherwise it extrapolates the upper tail, as a normal
    and as an exponential one, and takes the higher level. That is never below a value that was seen.
    """
    count = len(genuine)
    rank = math.ceil(round((count + 1) * (1 - rate), 6))
    seen = float(np.sort(genuine)[min(rank, count) - 1]) + 1e-6
    if rank <= count:
        return seen
    centre, spread = _upper_half(genuine)
    # A spread taken from one side of a median is as uncertain as a plain one from a quarter of the values.
    normal = centre + spread * float(stats.t.isf(rate, count / 4)) * math.sqrt(1 + 1 / count)
    # Genuine uploads have a heavier tail than a normal one, so a second estimate rests on their top tenth alone.
    start, *top = np.sort(genuine)[-max(2, count // 10) - 1 :]
    exponential = start + (np.mean(top) - start) * math.log(len(top) / (count + 1) / rate)
    return max(seen, normal, float(exponential))


def evidence_of(spans: Spans, rules: BranchPolicy) -> float | None:
    """The strongest that could flag."""
    return max((run.evidence for run in weigh_runs(spans, rules) if rules.cues[run.reason].flags), default=None)


def _evidence(uploads: Sequence[Spans], rules: BranchPolicy) -> Array:
    return np.array([evidence for spans in uploads if (evidence := evidence_of(spans, rules)) is not None])


def _standardised(cue: Cue, genuine: Sequence[Spans]) -> Cue:
    raw = Cue(cue.weights, typical={**cue.typical, **_medians(genuine, cue.weights, 1)})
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
    """An absent signal counts as typical, as in a scan. One that few genuine uploads have gets no weight."""
    typical = _medians(genuine, cue.weights, _FEWEST_FOR_FUSION)

    def table(uploads: Sequence[Spans]) -> Array:
        found = (logits for logits in map(mean_logits, uploads) if logits.keys() & typical.keys())
        return np.array([[logits.get(name, usual) for name, usual in typical.items()] for logits in found])

    if (fitted := _logistic_weights(table(genuine), table(fakes))) is None:
        return cue
    weights = dict(zip(typical, (fitted / fitted.sum()).tolist(), strict=True))
    return replace(cue, weights=dict.fromkeys(cue.weights, 0.0) | weights)


def _medians(uploads: Sequence[Spans], names: Collection[str], fewest: int) -> dict[str, float]:
    """Of each signal that at least so many uploads have."""
    found = [mean_logits(spans) for spans in uploads]
    values = {name: [logits[name] for logits in found if name in logits] for name in names}
    return {name: float(np.median(of_name)) for name, of_name in values.items() if len(of_name) >= fewest}


def _logistic_weights(genuine: Array, fakes: Array) -> Array | None:
    """Weights of at least zero, or None where the labels are too few or say too little."""
    if min(len(genuine), len(fakes)) < _FEWEST_FOR_FUSION:
        return None
    values, labels = np.vstack([genuine, fakes]), np.arange(len(genuine) + len(fakes)) >= len(genuine)
    spreads = values.std(axis=0) + 1e-6
    weights = LogisticRegression(class_weight="balanced").fit(values / spreads, labels).coef_[0].clip(min=0) / spreads
    return weights if roc_auc_score(labels, values @ weights) >= _LEAST_TELLING_AUC else None
