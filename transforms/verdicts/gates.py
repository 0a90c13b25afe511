"""Which first looks deserve a close one. A gate lies part of the way to its rule's threshold, and moves with it."""

from collections.abc import Collection, Sequence

from deepsift.transforms.common.record import Span
from deepsift.transforms.verdicts.fusion import weigh_runs
from deepsift.transforms.verdicts.policy import DetectorPolicy, Rule

_LEAST_SEEN = 0.2  # of a rule's weight; a first look that measures less cannot stand in for it


def deserving(spans: Sequence[Span], rules: DetectorPolicy, costly_signals: Collection[str]) -> list[Span]:
    """Those of one detector's first looks that lie in a run that passes a gate."""
    seen = {reason: _share_seen(rule, costly_signals) for reason, rule in rules.by_reason.items() if rule.flags}
    if min(seen.values(), default=1) < _LEAST_SEEN:
        return list(spans)
    passed = {
        id(span)
        for run in weigh_runs(spans, rules)
        if run.reason in seen
        and rules.reaches(run.evidence, rule := rules.by_reason[run.reason], rule.gate * seen[run.reason])
        for span in run.spans
    }
    return [span for span in spans if id(span) in passed]


def _share_seen(rule: Rule, costly_signals: Collection[str]) -> float:
    left_out = sum(weight for name, weight in rule.weights.items() if name in costly_signals)
    return 1 - left_out / sum(rule.weights.values()) if left_out else 1.0
