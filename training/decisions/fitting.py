"""Fitting one detector's learnt rule: a head on its frozen features, and weights for the signals that it has."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize
from sklearn.linear_model import Ridge
from sklearn.model_selection import StratifiedGroupKFold

from deepsift.training.calibration import shares_of
from deepsift.training.decisions.bundles import LEARNT_SHARE, Part
from deepsift.training.decisions.features import Described, with_logit
from deepsift.training.fitting import evidence_of, fit_detector
from deepsift.training.labels import Example
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import Span
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.detectors.heads import learnt
from deepsift.transforms.verdicts.fusion import mean_logits
from deepsift.transforms.verdicts.policy import DetectorPolicy, Policy, Rule

FOLDS = 5

_FEWEST_WITH_A_SIGNAL = 20  # genuine tracks
_SHRINKAGE = 0.1
_PLAINLY_FORGED = 2.0  # standard deviations


@dataclass(frozen=True, eq=False)
class Case:
    example: Example
    described: Described
    is_ordinary: bool  # genuine, and as good as drawn at random
    is_flagged_otherwise: bool  # by a detector that takes no head
    is_new: bool  # to the heads that the old bundle has

    def spans_in(self, part: Part) -> list[tuple[Span, Array]]:
        pairs = zip(self.described.spans, self.described.features, strict=True)
        return [pair for pair in pairs if (pair[0].branch, self.described.is_still) == part]

    def judged(self, part: Part, head: Array | None) -> list[Span]:
        """Its spans with the signal of this head, whose last weight is the bias."""
        pairs = self.spans_in(part)
        return [with_logit(span, None if head is None else float(x @ head[:-1] + head[-1])) for span, x in pairs]


@dataclass(frozen=True)
class Learnt:
    heads: Mapping[str, Array]  # by detector
    rules: Mapping[Part, Rule]  # with their levels as margins


@dataclass(frozen=True, eq=False)
class _Track:
    """One face or voice of an upload."""

    case: Case
    part: Part
    features: Array
    logits: Mapping[str, float]

    @property
    def is_fake(self) -> bool:
        return self.case.example.is_fake_in(self.part.detector)


def folds_of(examples: Sequence[Example]) -> list[tuple[Array, Array]]:
    """The places of those to learn from and of those held out, with each group on one side."""
    labels, groups = [e.is_fake for e in examples], [e.group for e in examples]
    return list(StratifiedGroupKFold(FOLDS).split(groups, labels, groups))


def learn(policy: Policy, cases: Sequence[Case], parts: Sequence[Part], false_alarm_rate: float) -> Learnt:
    """A forged upload need not say which face or voice is. A first fit finds that, and the second learns from those."""
    tracks = [track for case in cases for part in parts for track in _tracks(case, part)]
    _, strengths = _fit(policy, cases, tracks, false_alarm_rate)
    strongest: dict[Case, float] = collections.defaultdict(lambda: -np.inf)
    for track, strength in strengths.items():
        strongest[track.case] = max(strongest[track.case], strength if track.is_fake else -np.inf)
    likely = [t for t in strengths if not t.is_fake or strengths[t] >= min(strongest[t.case], _PLAINLY_FORGED)]
    return _fit(policy, cases, likely, false_alarm_rate)[0]


def _tracks(case: Case, part: Part) -> Iterator[_Track]:
    by_track = collections.defaultdict(list)
    for span, features in case.spans_in(part):
        by_track[span.stream, span.track].append((with_logit(span, None), features))
    for pairs in by_track.values():
        yield _Track(case, part, np.mean([x for _, x in pairs], axis=0), mean_logits([span for span, _ in pairs]))


def _fit(
    policy: Policy, cases: Sequence[Case], tracks: Sequence[_Track], false_alarm_rate: float
) -> tuple[Learnt, dict[_Track, float]]:
    """With each track's strength. That and the thresholds come from heads that never saw the track's group."""
    fold_of = {cases[at]: n for n, (_, held) in enumerate(folds_of([case.example for case in cases])) for at in held}
    heads, rules = {}, {}
    strengths: dict[_Track, float] = {}
    for detector in dict.fromkeys(track.part.detector for track in tracks):
        own = [track for track in tracks if track.part.detector == detector]
        sides = [[track for track in own if fold_of[track.case] != fold] for fold in range(FOLDS)]
        if any(len({track.is_fake for track in side}) < 2 for side in sides):
            continue
        unseen = np.array([_head(side) for side in sides])
        values = {t: float(np.append(t.features, 1) @ unseen[fold_of[t.case]]) for t in own}
        genuine = [value for track, value in values.items() if not track.is_fake]
        centre, spread = float(np.mean(genuine)), float(np.std(genuine)) + 1e-6
        unseen[:, -1] -= centre
        unseen /= spread
        heads[detector] = unseen.mean(axis=0)  # which varies less than they do, so their thresholds hold for it
        for part in dict.fromkeys(track.part for track in own):
            of_part = [track for track in own if track.part == part]
            old, share = shares_of(policy, part.medium)[detector]
            ordinary = [case.judged(part, unseen[fold_of[case]]) for case in cases if case.is_ordinary]
            alone = replace(
                old, by_reason={learnt(detector): Rule({**_signal_weights(of_part), learnt(detector): 1.0})}
            )
            fitted = fit_detector(alone, list(filter(None, ordinary)), false_alarm_rate * share * LEARNT_SHARE, {})
            if fitted is not alone:  # or too few were ordinary
                rules[part] = replace(fitted.by_reason[learnt(detector)], margin=fitted.threshold)
                strengths |= {t: _strength(t, (values[t] - centre) / spread, fitted) for t in of_part}
    return Learnt(heads, rules), strengths


def _strength(track: _Track, logit: float, rules: DetectorPolicy) -> float:
    logits = {**track.logits, learnt(track.part.detector): logit}
    span = Span(track.part.detector, None, 0, rules.full_seconds, signals_from(**logits))
    return evidence_of([span], rules) or 0.0


def _head(tracks: Sequence[_Track]) -> Array:
    """Ridge regression, with a penalty so strong that a few dozen forgeries suffice."""
    features, labels = np.array([t.features for t in tracks]), np.array([t.is_fake for t in tracks])
    spreads = features.std(axis=0)
    spreads += _SHRINKAGE * spreads.mean() + 1e-6
    balanced = 0.5 / np.where(labels, labels.mean(), 1 - labels.mean())
    fitted = Ridge(features.shape[1]).fit(features / spreads, labels, balanced)
    return np.append(fitted.coef_ / spreads, fitted.intercept_).astype(float)


def _signal_weights(tracks: Sequence[_Track]) -> dict[str, float]:
    """Fisher's discriminant without negative weights, scaled like the head to a deviation of 1 on genuine tracks."""
    counts = collections.Counter(name for track in tracks if not track.is_fake for name in track.logits)
    names = sorted(name for name, count in counts.items() if count >= _FEWEST_WITH_A_SIGNAL)
    labels = np.array([track.is_fake for track in tracks])
    if not names or not labels.any():
        return {}
    table = np.array([[track.logits.get(name, np.nan) for name in names] for track in tracks])
    spreads = np.nanstd(table[~labels], axis=0) + 1e-3
    table = np.nan_to_num((table - np.nanmean(table[~labels], axis=0)) / spreads)
    root = np.linalg.cholesky(np.cov(table[~labels].T) + _SHRINKAGE * np.eye(len(names)))
    weights, _ = optimize.nnls(root.T, np.linalg.solve(root, table[labels].mean(axis=0)))
    weights /= spreads * max((table[~labels] @ weights).std(), _SHRINKAGE * np.linalg.norm(weights), 1e-6)
    return {name: weight for name, weight in zip(names, weights.tolist(), strict=True) if weight}
