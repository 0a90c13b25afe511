"""A policy: how signals are weighed, and where the thresholds lie."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from deepsift.serving.bundle import short_digest
from deepsift.serving.errors import ModelError
from deepsift.transforms.common.record import FIRST, MediaType, Span
from deepsift.transforms.common.signals import MAX_LOGIT, logit_of, sigmoid

FLAGGED_FROM = 0.5
NEAR_THRESHOLD = 0.8  # of the way to it; from here, only a close look at everything settles an upload

_USUAL_GATE = 0.35
_UNSET = {"tail": 0.0, "gate": _USUAL_GATE}
_STORED_NAMES = {"by_reason": "cues", "margin": "discount"}


@dataclass(frozen=True)
class Rule:
    """One way to be suspect: a weighted mean of logits, in standard deviations of genuine uploads.

    Its name in the policy is the reason that a record gives for a flag.
    """

    weights: Mapping[str, float]
    centre: float = 0.0
    spread: float = 1.0
    margin: float = 0.0  # for a rule that must show more clearly than the detector's others
    flags: bool = True  # if not, it raises the score but never to the threshold
    typical: Mapping[str, float] = field(default_factory=dict)  # the logit that each signal counts for if absent
    tail: float = 0.0  # standard deviations over which its high values on genuine uploads become e times as rare
    gate: float = _USUAL_GATE  # how far from the centre to the threshold a first look must reach to get a close one

    def is_in(self, span: Span) -> bool:
        return any(self.weights.get(signal.name) for signal in span.signals)

    def strength(self, span: Span) -> float:
        logits = {signal.name: logit_of(signal.score) for signal in span.signals}
        # An absent signal counts as that of a typical genuine upload, so it moves the rule neither way.
        values = {name: logits.get(name, self.typical.get(name, self.centre)) for name in self.weights}
        mean = sum(weight * values[name] for name, weight in self.weights.items()) / sum(self.weights.values())
        return (mean - self.centre) / self.spread - self.margin


@dataclass(frozen=True)
class DetectorPolicy:
    by_reason: Mapping[str, Rule]
    threshold: float
    slope: float
    share: float = 1.0  # of the false-alarm rate, against the other detectors' shares; 0 is never calibrated
    full_seconds: float = 3.0  # a span with less to judge counts for less
    image: "DetectorPolicy | None" = None  # for stills, which are not judged without it

    @cached_property
    def can_flag(self) -> bool:
        """Not if each rule is barred from it, has no weight, or stays under the threshold whatever its signals say."""
        return any(
            rule.flags
            and any(rule.weights.values())
            and (MAX_LOGIT - rule.centre) / rule.spread - rule.margin >= self.threshold
            for rule in self.by_reason.values()
        )

    def evidence(self, span: Span, rule: Rule) -> float | None:
        # A span that lacks a whole rule is typical in it, as for a single signal, or else the score would jump.
        judging = self.by_reason.values() if rule.typical and any(rule.weights.values()) else [rule]
        if not any(other.is_in(span) for other in judging):
            return None
        strength = rule.strength(span)
        if span.seconds >= self.full_seconds or span.look == FIRST:  # which stands for the seconds around it
            return strength
        # The signals of a short span are noisier, by about the root of its shortness.
        return strength * math.sqrt(max(0.0, span.seconds) / self.full_seconds)

    def reaches(self, evidence: float, rule: Rule, part: float) -> bool:
        """Whether it lies at least this part of the way from a usual genuine upload to the rule's threshold."""
        level = self.threshold + rule.margin
        return evidence + rule.margin >= min(level, part * level)

    def score(self, evidence: float, rule: Rule) -> float:
        """From 0 to 1, with the threshold at 0.5 in every detector."""
        return sigmoid(self.slope * (evidence - self.threshold)) * (1 if rule.flags else FLAGGED_FROM)

    def for_media(self, media_type: str | None) -> "DetectorPolicy | None":
        return self.image if media_type == MediaType.IMAGE else self


@dataclass(frozen=True)
class Policy:
    """It names the detectors that a bundle runs."""

    detectors: Mapping[str, DetectorPolicy]

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Policy":
        try:
            return cls({name: _detector_policy(**detector) for name, detector in stored.items()})
        except (TypeError, ValueError, AttributeError) as error:
            raise ModelError(f"the bundle's policy is damaged: {error}") from error

    def to_json(self) -> dict[str, Any]:
        return {name: asdict(detector, dict_factory=_as_stored) for name, detector in self.detectors.items()}

    @cached_property
    def version(self) -> str:
        return short_digest(self.to_json())


def _as_stored(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Without an unset tail or gate, so that an earlier policy keeps the version that its rows hold."""
    return {_STORED_NAMES.get(name, name): value for name, value in fields if value != _UNSET.get(name, ...)}


def _rule(discount: float = 0.0, **fields: Any) -> Rule:
    return Rule(margin=discount, **fields)


def _detector_policy(
    cues: Mapping[str, Any], image: Mapping[str, Any] | None = None, **numbers: float
) -> DetectorPolicy:
    policy = DetectorPolicy(
        {name: _rule(**rule) for name, rule in cues.items()},
        image=_detector_policy(**image) if image else None,
        **{name: float(value) for name, value in numbers.items()},
    )
    if policy.slope <= 0 or any(
        rule.spread <= 0 or min(rule.weights.values()) < 0 for rule in policy.by_reason.values()
    ):
        raise ValueError("slopes and spreads must be positive, and weights must not be negative")
    for rule in policy.by_reason.values():
        in_rule = [rule.centre, rule.spread, rule.margin, rule.tail, *rule.weights.values(), *rule.typical.values()]
        if not 0 <= rule.gate <= NEAR_THRESHOLD:
            raise ValueError(f"a gate must lie between 0 and {NEAR_THRESHOLD}")
        if any(map(math.isnan, [*in_rule, policy.threshold, policy.slope])):
            raise ValueError("it holds NaN")
    return policy
