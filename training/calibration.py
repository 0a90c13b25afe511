"""Fitting a policy to labelled records: each detector's share of the false-alarm rate, and a check of the result."""

import collections
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from sklearn.model_selection import GroupKFold

from deepsift.training.fitting import FEWEST_GENUINE, Spans, evidence_of, fit_detector, floors_of, has_first_looks
from deepsift.training.kinds import kinds_of
from deepsift.training.labels import Example
from deepsift.training.tails import count_needed
from deepsift.transforms.common.record import MediaType, Record
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import DetectorPolicy, Policy

_FOLDS = 5

Scanned = tuple[Example, Record]


@dataclass(frozen=True)
class Calibration:
    policy: Policy
    notes: list[str]


@dataclass(frozen=True)
class Target:
    """One threshold to set, and the labelled uploads that bear on it."""

    detector: str
    is_still: bool
    rules: DetectorPolicy
    share: float  # of the whole false-alarm rate
    rate: float
    genuine: Sequence[Spans]
    fakes: Sequence[Spans]
    kinds: Mapping[str, Sequence[Spans]]  # of the genuine ones

    @property
    def name(self) -> str:
        return f"{self.detector}, stills" if self.is_still else self.detector

    @property
    def needed(self) -> int:
        return count_needed(self.rate)


def shares_of(policy: Policy, medium: MediaType) -> dict[str, tuple[DetectorPolicy, float]]:
    """Any detector can flag an upload, so each is held to its share of the rate."""
    found = {name: rules.for_media(medium) for name, rules in policy.detectors.items()}
    sharing = {name: rules for name, rules in found.items() if rules and rules.share}
    return {name: (rules, rules.share / sum(r.share for r in sharing.values())) for name, rules in sharing.items()}


def targets_of(policy: Policy, scanned: Sequence[Scanned], false_alarm_rate: float) -> list[Target]:
    """Stills have thresholds of their own."""
    targets = []
    for is_still, medium in ((False, MediaType.VIDEO), (True, MediaType.IMAGE)):
        uploads = [(e, record) for e, record in scanned if (record.media_type == MediaType.IMAGE) == is_still]
        for detector, (rules, share) in shares_of(policy, medium).items():
            genuine, fakes, kinds = [], [], collections.defaultdict(list)
            for example, record in uploads:
                spans = [span for span in record.spans if span.branch == detector]
                if detector in example.unknown or evidence_of(spans, rules) is None:
                    continue
                if example.is_fake_in(detector):
                    fakes.append(spans)
                    continue
                genuine.append(spans)
                for kind in kinds_of(record):
                    kinds[kind].append(spans)
            targets.append(Target(detector, is_still, rules, share, false_alarm_rate * share, genuine, fakes, kinds))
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
    detectors, notes = dict(policy.detectors), []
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
        if has_first_looks(target.genuine):
            notes.append(
                f"{target.name}: some uploads had only a first look, so its rules keep their weights and scale"
            )
        floors = floors_of(target.detector, is_still=target.is_still)
        fakes, kinds = () if keep_weights else target.fakes, target.kinds.values()
        fitted = fit_detector(target.rules, target.genuine, target.rate, floors, fakes=fakes, kinds=kinds)
        detectors[target.detector] = replace(detectors[target.detector], image=fitted) if target.is_still else fitted
    return Calibration(Policy(detectors), notes)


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
