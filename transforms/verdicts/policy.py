"""A policy: how signals are weighed, and where the thresholds lie."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from deepsift.serving.bundle import short_digest
from deepsift.serving.errors import ModelError
from deepsift.transforms.results.record import Branch, Span
from deepsift.transforms.signals import logit_of, sigmoid

_FULLY_TRUSTED_SECONDS = 3.0


@dataclass(frozen=True)
class Cue:
    """One way to be suspect: a weighted mean of logits, in standard deviations of genuine uploads."""

    weights: Mapping[str, float]
    centre: float = 0.0
    spread: float = 1.0
    discount: float = 0.0  # for a rarer kind of forgery, which must show more clearly to decide

    def strength(self, span: Span) -> float | None:
        present = [(self.weights[s.name], logit_of(s.score)) for s in span.signals if self.weights.get(s.name)]
        if not present:
            return None
        # An absent signal says nothing either way. Leaving out its weight would give the others more sway.
        mean = sum(weight * logit for weight, logit in present) / sum(self.weights.values())
        return (mean - self.centre) / self.spread - self.discount


@dataclass(frozen=True)
class BranchPolicy:
    cues: Mapping[str, Cue]
    threshold: float
    slope: float

    def evidence(self, span: Span) -> float | None:
        """The strongest cue: a mouth in time with its speech does not excuse one that looks painted."""
        strengths = (cue.strength(span) for cue in self.cues.values())
        strongest = max((strength for strength in strengths if strength is not None), default=None)
        # The signals of a short span are noisier, by about the root of its shortness.
        trust = math.sqrt(min(1.0, (span.end_seconds - span.start_seconds) / _FULLY_TRUSTED_SECONDS))
        return None if strongest is None else trust * strongest

    def score(self, evidence: float) -> float:
        """From 0 to 1, with the threshold at 0.5 in every branch."""
        return sigmoid(self.slope * (evidence - self.threshold))


@dataclass(frozen=True)
class Policy:
    branches: Mapping[str, BranchPolicy]

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Policy":
        try:
            return cls({Branch(name).value: _branch_policy(**branch) for name, branch in stored.items()})
        except (TypeError, ValueError, AttributeError) as error:
            raise ModelError(f"the bundle's policy is damaged: {error}") from error

    def to_json(self) -> dict[str, Any]:
        return {name: asdict(branch) for name, branch in self.branches.items()}

    @cached_property
    def version(self) -> str:
        return short_digest(self.to_json())


def _branch_policy(cues: Mapping[str, Any], threshold: float, slope: float) -> BranchPolicy:
    policy = BranchPolicy({name: Cue(**cue) for name, cue in cues.items()}, float(threshold), float(slope))
    if policy.slope <= 0 or any(cue.spread <= 0 or min(cue.weights.values()) < 0 for cue in policy.cues.values()):
        raise ValueError("slopes and spreads must be positive, and weights must not be negative")
    return policy
