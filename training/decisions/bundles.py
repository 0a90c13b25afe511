"""Adding learnt rules and their heads to a bundle, and taking them out again."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from deepsift.serving.bundle import Bundle
from deepsift.transforms.common.record import MediaType
from deepsift.transforms.detectors.heads import HEADS, learnt
from deepsift.transforms.verdicts.policy import DetectorPolicy, Policy, Rule

LEARNT_SHARE = 0.5  # of its detector's false alarms
DECIDED_UNTIL = "decided_until"  # the setting with the time of the latest decision that the heads learnt from

_USUAL_TAIL = 0.5  # for a rule that was never fitted one


class Part(NamedTuple):
    """What has a threshold of its own."""

    detector: str
    is_still: bool

    def __str__(self) -> str:
        return f"{self.detector}, stills" if self.is_still else self.detector

    @property
    def medium(self) -> MediaType:
        return MediaType.IMAGE if self.is_still else MediaType.VIDEO

    def rules_in(self, policy: Policy) -> DetectorPolicy | None:
        return policy.detectors[self.detector].for_media(self.medium)


def learnt_rules(policy: Policy) -> dict[Part, Rule]:
    """Each with the level from which it flags as its margin."""
    parts = (Part(detector, is_still) for detector in policy.detectors for is_still in (False, True))
    return {
        part: replace(rule, margin=rule.margin + rules.threshold)
        for part in parts
        if (rules := part.rules_in(policy)) and (rule := rules.by_reason.get(learnt(part.detector)))
    }


def with_rules(policy: Policy, added: Mapping[Part, Rule]) -> Policy:
    """A detector's other rules rise along their tails, until they have given up the new rule's share."""
    for part, rule in added.items():
        policy = _changed(policy, part, rule)
    return policy


def without_rules(policy: Policy) -> Policy:
    for part in learnt_rules(policy):
        policy = _changed(policy, part, None)
    return policy


def without_heads(bundle: Bundle) -> Bundle:
    """As it was before it learnt from any decision."""
    if not (heads := list(map(learnt, bundle.settings.get(HEADS, ())))):
        return bundle
    return replace(
        bundle,
        weights={name: weights for name, weights in bundle.weights.items() if name not in heads},
        settings={key: value for key, value in bundle.settings.items() if key not in (HEADS, DECIDED_UNTIL)},
        policy=without_rules(Policy.from_json(bundle.policy)).to_json(),
    )


def _changed(policy: Policy, part: Part, added: Rule | None) -> Policy:
    rules, name = part.rules_in(policy), learnt(part.detector)
    assert rules is not None
    tails = math.log(1 - LEARNT_SHARE) * (-1 if added else 1)
    by_reason = {
        reason: replace(rule, margin=rule.margin + tails * (rule.tail or _USUAL_TAIL) * rule.flags)
        for reason, rule in rules.by_reason.items()
        if reason != name
    }
    by_reason |= {name: replace(added, margin=added.margin - rules.threshold)} if added else {}
    rules = replace(rules, by_reason=by_reason)
    whole = replace(policy.detectors[part.detector], image=rules) if part.is_still else rules
    return Policy({**policy.detectors, part.detector: whole})
