"""The part of an upload that decided a branch's score."""

from deepsift.transforms.common.record import Record, Span
from deepsift.transforms.verdicts.fusion import branch_runs
from deepsift.transforms.verdicts.policy import Cue, Policy


def deciding_span(record: Record, branch: str, policy: Policy) -> tuple[Span, str, Cue] | None:
    """The strongest span of the deciding run, with the run's reason and its cue."""
    runs = branch_runs(record, branch, policy)
    if not runs or not (rules := policy.branches[branch].for_media(record.media_type)):
        return None
    # The row may have been scored under other thresholds than these, and its own reasons come first.
    run = next((run for reason in record.reasons for run in reversed(runs) if run.reason == reason), runs[-1])
    cue = rules.cues[run.reason]
    return max(run.spans, key=lambda span: rules.evidence(span, cue) or 0.0), run.reason, cue
