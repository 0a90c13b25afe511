"""Fitting one detector's rules to uploads. `calibrate` and `train` both end here, and so does the starter's policy."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from deepsift.training.tails import count_needed, extrapolated, tail_scale, threshold_for, upper_half
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import FIRST, Span
from deepsift.transforms.common.signals import logit_of
from deepsift.transforms.detectors.interface import Detector, known_detectors
from deepsift.transforms.verdicts.fusion import mean_logits, weigh_runs
from deepsift.transforms.verdicts.policy import DetectorPolicy, Rule

FEWEST_GENUINE = 5

_FEWEST_FOR_FUSION = 20  # of each label
_LEAST_TELLING_AUC = 0.7  # below it, the fakes were probably forged for another detector
_HIGH_QUANTILE, _HIGH_SCORE = 0.9, 0.03
_RATE_IN_A_KIND = 2  # times the rate; a kind has fewer uploads to show it

Spans = Sequence[Span]  # of one upload, in one detector


def floors_of(detector_name: str, *, is_still: bool) -> Mapping[str, float]:
    detector = known_detectors().get(detector_name, Detector)
    return detector.image_floors if is_still else detector.floors


def fit_detector(
    rules: DetectorPolicy,
    genuine: Sequence[Spans],
    rate: float,
    floors: Mapping[str, float],
    *,
    fakes: Sequence[Spans] = (),
    kinds: Collection[Sequence[Spans]] = (),
) -> DetectorPolicy:
    """`kinds` are parts of `genuine`. Weights change only with enough `fakes`, and a rare rule not at all."""
    by_reason, levels = {}, {}
    flagging = sum(rule.flags for rule in rules.by_reason.values())
    keeps_rules = has_first_looks(genuine)
    for name, rule in rules.by_reason.items():
        if standardised := _standardised(replace(_reweighed(rule, genuine, fakes), margin=0.0, tail=0.0), genuine):
            standardised = replace(rule, margin=0.0) if keeps_rules else standardised
            values = _evidence(genuine, replace(rules, by_reason={name: replace(standardised, flags=True)}))
            by_reason[name] = standardised if keeps_rules else replace(standardised, tail=tail_scale(values))
            # Each rule gets an equal part of the rate, so one with a long tail does not raise the others' thresholds.
            levels[name] = extrapolated(values, rate / max(1, flagging))
    if not any(rule.flags for rule in by_reason.values()):
        return rules
    # Then all move together, to where the uploads themselves show the rate.
    together = _with_levels(replace(rules, by_reason=by_reason), levels, floors)
    aims = [(genuine, rate), *((kind, _RATE_IN_A_KIND * rate) for kind in kinds if _can_show(kind, rate))]
    threshold = max(threshold_for(_evidence(uploads, together), aim) for uploads, aim in aims)
    levels = _levels(rules) | _levels(replace(together, threshold=threshold))
    rules = _with_levels(replace(rules, by_reason={**rules.by_reason, **by_reason}), levels, floors)
    return replace(rules, slope=_slope(rules.threshold, *(_evidence(uploads, rules) for uploads in (genuine, fakes))))


def has_first_looks(uploads: Sequence[Spans]) -> bool:
    """Then only the thresholds can be fitted, which lie among the close looks.

    First looks are noisier and lack signals, and the close ones were chosen for being high. So neither shows the usual.
    """
    return any(span.look == FIRST for spans in uploads for span in spans)


def evidence_of(spans: Spans, rules: DetectorPolicy) -> float | None:
    """The strongest that could flag."""
    return max((run.evidence for run in weigh_runs(spans, rules) if rules.by_reason[run.reason].flags), default=None)


def _evidence(uploads: Sequence[Spans], rules: DetectorPolicy) -> Array:
    return np.array([evidence for spans in uploads if (evidence := evidence_of(spans, rules)) is not None])


def _slope(threshold: float, genuine: Array, fakes: Array) -> float:
    """Without fakes, the top tenth of genuine uploads starts at one score in every detector, so they rank together.

    An upload gets its detectors' highest score. Matched at the median, one with a short tail would drown the others.
    """
    if (fitted := _logistic_weights(genuine[:, None], fakes[:, None])) is not None:
        return float(fitted[0])
    return -logit_of(_HIGH_SCORE) / max(1.0, threshold - float(np.quantile(genuine, _HIGH_QUANTILE)))


def _can_show(kind: Sequence[Spans], rate: float) -> bool:
    return _RATE_IN_A_KIND * rate < 1 and len(kind) >= max(FEWEST_GENUINE, count_needed(_RATE_IN_A_KIND * rate))


def _levels(rules: DetectorPolicy) -> dict[str, float]:
    return {name: rules.threshold + rule.margin for name, rule in rules.by_reason.items()}


def _with_levels(rules: DetectorPolicy, levels: Mapping[str, float], floors: Mapping[str, float]) -> DetectorPolicy:
    """Each rule flags from its level, in standard deviations, or else from its floor."""
    raised = {
        name: max(levels[name], (floors.get(name, -np.inf) - rule.centre) / rule.spread)
        for name, rule in rules.by_reason.items()
        if rule.flags
    }
    lowest = min(raised.values())
    by_reason = {
        name: replace(rule, margin=raised.get(name, lowest) - lowest) for name, rule in rules.by_reason.items()
    }
    return replace(rules, by_reason=by_reason, threshold=lowest)


def _standardised(rule: Rule, genuine: Sequence[Spans]) -> Rule | None:
    """None if too few of the uploads have its signals."""
    weights = {name: weight for name, weight in rule.weights.items() if weight}
    found = [logits for logits in map(mean_logits, genuine) if logits.keys() & weights.keys()]
    if len(found) < FEWEST_GENUINE:
        return None
    typical = {name: rule.typical.get(name, rule.centre) for name in rule.weights} | _medians(found, rule.weights, 1)
    # Small faces lack close-ups, and their other signals differ too. So that a score does not follow the face's size,
    # an absent signal counts for what puts the uploads without it level with the rest.
    absent = {name: np.array([name not in logits for logits in found]) for name in weights}
    absent = {name: lacks for name, lacks in absent.items() if min(lacks.sum(), (~lacks).sum()) >= _FEWEST_FOR_FUSION}
    sums = _table(found, {name: typical[name] for name in weights}) @ list(weights.values())
    gaps = np.linalg.lstsq(np.column_stack([np.ones(len(found)), *absent.values()]), sums)[0][1:]
    for (name, lacks), gap in zip(absent.items(), gaps.tolist(), strict=True):
        typical[name] -= gap / weights[name]
        sums -= gap * lacks
    centre, spread = upper_half(sums / sum(weights.values()))
    return replace(rule, centre=centre, spread=spread, typical=typical)


def _reweighed(rule: Rule, genuine: Sequence[Spans], fakes: Sequence[Spans]) -> Rule:
    """An absent signal counts as typical, as in a scan. One that few genuine uploads have gets no weight."""
    sides = [list(map(mean_logits, uploads)) for uploads in (genuine, fakes)]
    typical = _medians(sides[0], rule.weights, _FEWEST_FOR_FUSION)
    if (fitted := _logistic_weights(*(_table(found, typical) for found in sides))) is None:
        return rule
    weights = dict(zip(typical, (fitted / fitted.sum()).tolist(), strict=True))
    return replace(rule, weights=dict.fromkeys(rule.weights, 0.0) | weights)


def _table(found: Sequence[Mapping[str, float]], typical: Mapping[str, float]) -> Array:
    """Uploads that have any of these signals × signals."""
    having = (logits for logits in found if logits.keys() & typical.keys())
    return np.array([[logits.get(name, usual) for name, usual in typical.items()] for logits in having])


def _medians(found: Sequence[Mapping[str, float]], names: Collection[str], fewest: int) -> dict[str, float]:
    """Of each signal that at least so many uploads have."""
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
