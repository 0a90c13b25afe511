"""A record in plain words."""

from deepsift.transforms.detectors.interface import Detector, Explanation, known_detectors
from deepsift.transforms.results.record import MediaType, Record, Status
from deepsift.transforms.verdicts.policy import FLAGGED_FROM

_NARROW_MARGIN = 0.75
_LITTLE_SECONDS = 3


def describe_signal(name: str) -> str:
    return next(filter(None, (detector.describe_signal(name) for detector in known_detectors().values())), "")


def describe_fact(name: str) -> str:
    return next((detector.facts[name] for detector in known_detectors().values() if name in detector.facts), "")


def why(record: Record) -> str:
    reasons = [
        f"{', and '.join(found.finding for found in _explanations(record, branch))}{_when(record, branch)}"
        for branch in _flagging(record)
    ]
    return f"Flagged because {'; and '.join(reasons)}." if reasons else "Not flagged: no branch reached its threshold."


def how_far_to_trust(record: Record) -> list[str]:
    flagging, notes = _flagging(record), []
    if not flagging:
        notes.append("This does not show that it is genuine: many forgeries stay under the thresholds.")
    elif len(flagging) > 1:
        notes.append("More than one branch flags it, which is harder to put down to chance.")
    elif (record.score or 0) < _NARROW_MARGIN:
        notes.append("It is only just over the threshold, where most false alarms lie.")
    notes += dict.fromkeys(found.other_causes for branch in flagging for found in _explanations(record, branch))
    judged = sum(span.seconds for span in record.spans if span.branch in flagging or not flagging)
    if 0 < judged < _LITTLE_SECONDS and record.media_type != MediaType.IMAGE:
        notes.append(f"Less than {_LITTLE_SECONDS} seconds could be judged.")
    notes += [note for branch in flagging for note in known_detectors().get(branch, Detector).caveats(record)]
    if record.status == Status.PARTIAL:
        notes.append(f"It was only partly checked: {record.error_message}.")
    return notes


def _flagging(record: Record) -> list[str]:
    strongest_first = sorted(record.scores, key=lambda entry: -entry.score)
    return [entry.branch for entry in strongest_first if entry.score >= FLAGGED_FROM]


def _explanations(record: Record, branch: str) -> list[Explanation]:
    """A row of schema 1 has no reasons, and a row may come from a detector that this program lacks."""
    if (detector := known_detectors().get(branch)) is None:
        return [Explanation(f"the {branch} detector suspects it", "")]
    return [detector.reasons[reason] for reason in record.reasons if reason in detector.reasons] or [
        detector.explanation
    ]


def _when(record: Record, branch: str) -> str:
    segments = [segment for segment in record.segments if segment.branch == branch and not segment.signal]
    worst = max(segments, key=lambda segment: segment.score, default=None)
    return f" ({worst.start_seconds:.1f} to {worst.end_seconds:.1f} s)" if worst and worst.end_seconds else ""
