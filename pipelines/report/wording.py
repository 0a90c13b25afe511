"""A record in plain words."""

from collections.abc import Mapping, Sequence
from typing import Any

from deepsift.pipelines.report import codes
from deepsift.transforms.common.record import CLOSE, FIRST, Fact, Look, MediaType, Record, Status
from deepsift.transforms.detectors.interface import Detector, Explanation, known_detectors
from deepsift.transforms.results import matches
from deepsift.transforms.verdicts.policy import FLAGGED_FROM

OTHER = "other"  # in place of a detector, for facts that no detector of this release explains

_TITLES = {"provenance": "File labels", "generated": "Picture", "lip": "Lips"}
_KNOWN_FORGERY = "it is a copy of an upload that a moderator confirmed as forged"
_STRETCHES_NAMED = 6
_NARROW_MARGIN = 0.75
_LITTLE_SECONDS = 3
_SEARCHED_CHARACTERS = 10_000


def title_of(detector: str) -> str:
    return _TITLES.get(detector, detector.replace("_", " ").capitalize())


def describe_signal(name: str) -> str:
    return next(filter(None, (detector.describe_signal(name) for detector in known_detectors().values())), "")


def describe_fact(name: str) -> str:
    return next((detector.facts[name] for detector in known_detectors().values() if name in detector.facts), "")


def fact_value(fact: Fact) -> str:
    unit = next((found.units[fact.name] for found in known_detectors().values() if fact.name in found.units), None)
    if unit:
        return f"{fact.value} {unit}"
    is_code = describe_fact(fact.name).startswith("Whether")  # any other may be the uploader's text
    return codes.FACT_VALUES.get(fact.value, fact.value) if is_code else fact.value


def describe_reason(reason: str) -> str:
    if reason == matches.KNOWN_FORGERY:
        return _KNOWN_FORGERY
    found = (detector.reasons[reason] for detector in known_detectors().values() if reason in detector.reasons)
    return next((explanation.finding for explanation in found), codes.plain(reason))


def searchable(row: Mapping[str, Any]) -> str:
    """A stored row's reasons, causes, facts and attributes, as codes and in words."""
    causes = filter(
        None, [row["error_code"], *(entry["reason"] for entry in row["abstentions"] if not entry["signal"])]
    )
    texts = [
        *(f"{reason} {describe_reason(reason)}" for reason in row["reasons"]),
        *(f"{cause} {codes.plain(cause)}" for cause in causes),
        *(f"{entry['key']}={entry['value']}" for copy in (row, *row["copies"]) for entry in copy["attributes"]),
        *(f"{entry['name']}={entry['value']}" for entry in row["facts"]),
    ]
    return "\n".join(texts)[:_SEARCHED_CHARACTERS]


def facts_by_detector(record: Record) -> dict[str, list[Fact]]:
    """Every detector that ran, the most suspect first, with the facts that it found."""
    detectors = [entry.branch for entry in record.strongest_first] + [entry.branch for entry in record.abstentions]
    facts: dict[str, list[Fact]] = {detector_name: [] for detector_name in detectors}
    for fact in matches.without_facts(record, matches.MATCH_FACTS).facts:
        owners = (name for name, detector in known_detectors().items() if name in facts and fact.name in detector.facts)
        facts.setdefault(next(owners, OTHER), []).append(fact)
    return facts


def why(record: Record) -> str:
    """It names no other upload, so that an appeal may quote it."""
    if matches.KNOWN_FORGERY in record.reasons:
        found = "; and ".join(_findings(record, detector) for detector in _flagging(record))
        return f"Flagged because {_KNOWN_FORGERY}{_matching_seconds(record)}{f'; and {found}' * bool(found)}."
    if record.fact(matches.CLEARED):
        return f"Cleared: it is a copy of an upload that a moderator confirmed as genuine. {_why_scored(record)}"
    return _why_scored(record)


def matched(record: Record) -> list[tuple[str, str]]:
    """A title for the decided upload that it matches, and its URI."""
    shares = f"It shares a picture or a sound{_matching_seconds(record)} with a decided upload, but is no copy of it"
    titles = {matches.COPY_OF: "It copies", matches.RESEMBLES: f"{shares}. It resembles"}
    return [(title, uri) for name, title in titles.items() if (uri := record.fact(name))]


def looks(record: Record, taken: Sequence[Look]) -> str:
    """Of one detector that took a first look somewhere."""
    close = [f"{look.start_seconds:.1f} to {look.end_seconds:.1f} s" for look in taken if look.look == CLOSE]
    if not close or record.media_type == MediaType.IMAGE:
        return "It got only a first look."
    more = f" and {len(close) - _STRETCHES_NAMED:,} more stretches" * (len(close) > _STRETCHES_NAMED)
    return f"It got a close look from {', '.join(close[:_STRETCHES_NAMED])}{more}, and a first look elsewhere."


def _matching_seconds(record: Record) -> str:
    stretch = matches.stretch(matches.facts_of(record), matches.SECONDS)
    return " ({:.1f} to {:.1f} s)".format(*stretch) if stretch else ""


def _why_scored(record: Record) -> str:
    if record.status == Status.FAILED:
        return f"It could not be checked: {record.error_message}."
    if record.score is None:
        return "Inconclusive: no detector found anything that it could judge."
    if flagging := _flagging(record):
        return f"Flagged because {'; and '.join(_findings(record, detector) for detector in flagging)}."
    raising = [found for entry in record.scores if (found := _findings(record, entry.branch))]
    if raising:
        return f"Not flagged, but higher in the queue because {'; and '.join(raising)}."
    return "Not flagged: no detector reached its threshold."


def how_far_to_trust(record: Record) -> list[str]:
    """What else could cause each finding, and the caveats."""
    causes = (found.other_causes for entry in record.scores for found in explanations(record, entry.branch))
    return [*filter(None, dict.fromkeys(causes)), *caveats(record)]


def caveats(record: Record) -> list[str]:
    flagging, notes = _flagging(record), []
    if matches.KNOWN_FORGERY in record.reasons:
        notes += ["The detectors alone would not flag it, and the score is theirs."] * (not flagging)
    elif (
        not flagging
        and not record.fact(matches.CLEARED)
        and not any(explanations(record, entry.branch) for entry in record.scores)
    ):
        notes.append("This does not show that it is genuine: many forgeries stay under the thresholds.")
    elif len(flagging) > 1:
        notes.append("More than one detector flags it, which is harder to put down to chance.")
    elif flagging and (record.score or 0) < _NARROW_MARGIN:
        notes.append("It is only just over the threshold, where most false alarms lie.")
    judged = sum(span.seconds for span in record.spans if span.branch in flagging or not flagging)
    if 0 < judged < _LITTLE_SECONDS and record.media_type != MediaType.IMAGE:
        notes.append(f"Less than {_LITTLE_SECONDS} seconds could be judged.")
    notes += [note for detector in flagging for note in known_detectors().get(detector, Detector).caveats(record)]
    if any(look.look == FIRST for look in record.looks):
        notes.append("Parts had only a first look, and a thorough scan looks closely at all of it.")
    if record.status == Status.PARTIAL:
        notes.append(f"It was only partly checked: {record.error_message}.")
    return notes if record.score is not None or record.status == Status.PARTIAL else []


def explanations(record: Record, detector_name: str) -> list[Explanation]:
    """Of the reasons for which a detector flags the upload, or else raises it in the queue."""
    detector, flags = known_detectors().get(detector_name), detector_name in _flagging(record)
    if detector is None:  # the row comes from a release with more detectors
        return [Explanation(f"the {detector_name} detector suspects it", "")] * flags
    raising = [reason for fact, reason in detector.raising_facts.items() if fact in record.facts]
    reasons = record.reasons if flags else raising
    # A row of schema 1 has no reasons.
    return [detector.reasons[name] for name in reasons if name in detector.reasons] or [detector.explanation] * flags


def _flagging(record: Record) -> list[str]:
    return [entry.branch for entry in record.strongest_first if entry.score >= FLAGGED_FROM]


def _findings(record: Record, detector: str) -> str:
    return ", and ".join(found.finding for found in explanations(record, detector)) + _when(record, detector)


def _when(record: Record, detector: str) -> str:
    segments = [segment for segment in record.segments if segment.branch == detector and not segment.signal]
    worst = max(segments, key=lambda segment: segment.score, default=None)
    return f" ({worst.start_seconds:.1f} to {worst.end_seconds:.1f} s)" if worst and worst.end_seconds else ""
