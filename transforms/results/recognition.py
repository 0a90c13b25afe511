"""From a judged row and the moderators' decisions to a known forgery, a cleared copy or a resemblance.

Only decided uploads are matched, never their copies, so that no chain of edits drifts away from what was seen.
No score is touched.
"""

from collections.abc import Sequence
from dataclasses import replace

from deepsift.transforms.common.record import FIRST, Fact, MediaType, Record, Status, Verdict
from deepsift.transforms.results import matches
from deepsift.transforms.results.decisions import Choice, identity
from deepsift.transforms.results.known import Found, Known
from deepsift.transforms.results.standing import Standing
from deepsift.transforms.verdicts.fusion import verdict_of


def recognised(record: Record, known: Known, *, is_repeat: bool = False) -> Record:
    """With what the decisions say of it now, in place of what they said before.

    A decided upload is no copy of itself. It is flagged or cleared only if it `is_repeat`, as when it is sent again.
    """
    record = _unmatched(record)
    if record.status == Status.FAILED or not known.standings:
        return record
    version = record.uri, record.source_version
    own = known.standings.get(record.content_sha256) or known.standings.get(identity(*version, None))
    if own and (own.uri, own.source_version) != version:
        whole = (0.0, record.duration_seconds) if record.duration_seconds else None
        return _marked(_naming(record, matches.COPY_OF, own, whole, whole), own.decision)
    found = known.near(record.fingerprint, but=own)
    if own:  # its own decision overrules any other's, and a later copy is not its original
        earlier = (each for each in found if own.is_along or each.decided.decided_at < own.decided_at)
        copied = (each for each in earlier if _is_copy(record, each))
        original = next((each for each in copied if each.decided.decision == own.decision), None)
        found = [each for each in found if each.decided.decision != own.decision]
    else:
        original = _original(record, found)
    if original:
        return _marked(_naming(record, matches.COPY_OF, *_stretches(original)), original.decided.decision)
    if alike := min(found, key=lambda each: each.decided.decision != Choice.FORGED, default=None):
        record = _naming(record, matches.RESEMBLES, *_stretches(alike))
    return _marked(record, own.decision) if own and is_repeat else record


def may_hide_a_copy(record: Record, known: Known) -> bool:
    """Whether a video resembles a forgery, and first looks may have passed over the faces that would tell."""
    is_skimmed = record.media_type == MediaType.VIDEO and any(look.look == FIRST for look in record.looks)
    if not (is_skimmed and record.fact(matches.RESEMBLES)) or matches.is_marked(record):
        return False
    return any(each.decided.decision == Choice.FORGED for each in known.near(record.fingerprint))


def _original(record: Record, found: Sequence[Found]) -> Found | None:
    """If it passes for a copy of a forgery and of a genuine upload, it is never cleared, and flagged only if nearer."""
    copied = [each for each in found if _is_copy(record, each)]
    forged = next((each for each in copied if each.decided.decision == Choice.FORGED), None)
    if not forged:
        return next(iter(copied), None)
    genuine = (each.match for each in found if each.decided.decision == Choice.GENUINE and each.match.is_covered)
    return forged if all(forged.match.distance < match.distance for match in genuine) else None


def _is_copy(record: Record, found: Found) -> bool:
    """Clearing takes all of the upload, and no finding that the moderator did not see."""
    if found.decided.decision == Choice.FORGED:
        return found.match.is_copy
    flagged_by = {segment.branch for segment in record.segments if not segment.signal}
    return found.match.is_covered and record.status == Status.OK and not record.scope and flagged_by <= found.flagged_by


def _unmatched(record: Record) -> Record:
    record = matches.without_facts(record, matches.MATCH_FACTS)
    if matches.KNOWN_FORGERY not in record.reasons:
        return record
    reasons = [reason for reason in record.reasons if reason != matches.KNOWN_FORGERY]
    return replace(record, verdict=verdict_of(record.score), reasons=reasons)


def _marked(record: Record, decision: str) -> Record:
    if decision == Choice.FORGED:
        return replace(record, verdict=Verdict.FLAGGED, reasons=[matches.KNOWN_FORGERY, *record.reasons])
    return replace(record, facts=[Fact(matches.CLEARED, "true"), *record.facts])


def _stretches(found: Found) -> tuple[Standing, tuple[float, float], tuple[float, float]]:
    match = found.match
    return found.decided, (match.start_seconds, match.end_seconds), (match.known_start_seconds, match.known_end_seconds)


def _naming(
    record: Record, kind: str, decided: Standing, here: tuple[float, float] | None, there: tuple[float, float] | None
) -> Record:
    if not decided.uri:
        return record
    facts = {kind: decided.uri, matches.VERSION: decided.source_version}
    facts[matches.DECIDED_AT] = decided.decided_at.isoformat()
    if here and there and record.media_type != MediaType.IMAGE:
        stretches = {matches.SECONDS: here, matches.ORIGINAL_SECONDS: there}
        facts |= {name: f"{max(0, start):.1f}-{end:.1f}" for name, (start, end) in stretches.items()}
    return replace(record, facts=[*map(Fact, facts, facts.values()), *record.facts])
