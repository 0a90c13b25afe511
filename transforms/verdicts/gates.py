"""Which first looks deserve a close one. A gate lies part of the way to its rule's threshold, and moves with it."""

import itertools
from collections.abc import Collection, Sequence

from deepsift.transforms.common.record import Span
from deepsift.transforms.verdicts.fusion import RUN_LENGTHS, weigh_runs
from deepsift.transforms.verdicts.policy import DetectorPolicy, Rule

_FAR_APART_SECONDS = 5.5  # then ten forged seconds may hold only one burst
_UNSEEN_IN_BURSTS = 1 / 3  # of a close look's evidence, and so of the correction that it would have to overcome
_SAMPLES_OF_A_TRACK = 3
_LEAST_SEEN = 0.2  # of a rule's weight; a first look that measures less cannot stand in for it


def deserving(
    spans: Sequence[Span], rules: DetectorPolicy, costly_signals: Collection[str], *, in_bursts: bool
) -> list[Span]:
    """Those of one detector's first looks that lie in a run that passes a gate."""
    seen = {reason: _share_seen(rule, costly_signals) for reason, rule in rules.by_reason.items() if rule.flags}
    if min(seen.values(), default=1) < _LEAST_SEEN:
        return list(spans)
    gaps = (later.start_seconds - span.end_seconds for span, later in itertools.pairwise(spans))
    lengths = (1, *RUN_LENGTHS) if in_bursts and max(gaps, default=0) > _FAR_APART_SECONDS else RUN_LENGTHS
    passed: set[int] = set()
    for run in weigh_runs(spans, rules, lengths):
        rule, evidence = rules.by_reason[run.reason], run.evidence + in_bursts * _UNSEEN_IN_BURSTS * run.correction
        if rule.flags and rules.reaches(evidence, rule, rule.gate * seen[run.reason]):
            # Of a long track that ranks high only as a whole, a few close looks show whether the rest needs one.
            step = len(run.spans) // _SAMPLES_OF_A_TRACK if in_bursts and len(run.spans) > max(lengths) else 1
            passed.update(map(id, run.spans[step // 2 :: step]))
    return [span for span in spans if id(span) in passed]


def _share_seen(rule: Rule, costly_signals: Collection[str]) -> float:
    left_out = sum(weight for name, weight in rule.weights.items() if name in costly_signals)
    return 1 - left_out / sum(rule.weights.values()) if left_out else 1.0
