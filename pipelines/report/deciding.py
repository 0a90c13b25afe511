"""The part of an upload that decided a detector's score."""

from deepsift.transforms.common.record import Record, Span
from deepsift.transforms.verdicts.fusion import runs_of_detector
from deepsift.transforms.verdicts.policy import Policy, Rule


def deciding_span(record: Record, detector: str, policy: Policy) -> tuple[Span, str, Rule] | None:
    """The strongest span of the deciding run, with the run's reason and its rule."""
    runs = runs_of_detector(record, detector, policy)
    if not runs or not (rules := policy.detectors[detector].for_media(record.media_type)):
        return None
    # The row may have been scored under other thresholds than these, and its own reasons come first.
    run = next((run for reason in record.reasons for run in reversed(runs) if run.reason == reason), runs[-1])
    rule = rules.by_reason[run.reason]
    return max(run.spans, key=lambda span: rules.evidence(span, rule) or 0.0), run.reason, rule
