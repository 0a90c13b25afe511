"""From a record's spans to its scores, segments and verdict.

Everything here is worked out from what the record stores, so a new policy needs no decoding.
"""

import collections
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from deepsift.transforms.results.record import Abstention, Branch, Record, Segment, Signal, Span, Status, Verdict
from deepsift.transforms.signals import logit_of, sigmoid
from deepsift.transforms.verdicts.policy import BranchPolicy, Policy

FLAGGED_FROM = 0.5

_RUN_LENGTHS = (2, 8)  # in spans of about four seconds; a whole track is a run too
_TYPICAL_THRESHOLD = 2.5
_ROUNDING = 1e-9
_NO_WEIGHED_SIGNAL = "no_weighed_signal"


@dataclass(frozen=True)
class Run:
    """Consecutive spans of one track, with their evidence after the allowance for chance."""

    spans: Sequence[Span]
    evidence: float


def apply_policy(record: Record, policy: Policy) -> Record:
    record = replace(record, policy_version=policy.version)
    if record.status == Status.FAILED:
        return record
    scores: dict[str, float] = {}
    track_scores: dict[int | None, float] = {}
    signals: list[Signal] = []
    segments = [segment for segment in record.segments if segment.signal]
    abstentions = [abstention for abstention in record.abstentions if abstention.reason != _NO_WEIGHED_SIGNAL]
    for branch in Branch:
        if not (spans := [span for span in record.spans if span.branch == branch]):
            continue
        rules = policy.branches[branch]
        runs = sorted(weigh_runs(spans, rules), key=lambda run: run.evidence)
        signals += (_mean_signals(spans) | _mean_signals(runs[-1].spans if runs else [])).values()
        if not runs:
            abstentions.append(Abstention(branch, _NO_WEIGHED_SIGNAL))
            continue
        scores[branch] = rules.score(runs[-1].evidence)
        segments += _suspect_segments(spans, runs, rules)
        if branch == Branch.FACE:
            track_scores = {run.spans[0].track: rules.score(run.evidence) for run in runs}
    score = max(scores.values(), default=None)
    return replace(
        record,
        verdict=_verdict(score),
        score=score,
        face_score=scores.get(Branch.FACE),
        speech_score=scores.get(Branch.SPEECH),
        lip_score=scores.get(Branch.LIP),
        abstentions=abstentions,
        signals=signals,
        faces=[replace(face, score=track_scores.get(track)) for track, face in enumerate(record.faces)],
        segments=sorted(segments, key=lambda segment: (segment.start_seconds, segment.branch, segment.score)),
    )


def weigh_runs(spans: Sequence[Span], rules: BranchPolicy) -> Iterator[Run]:
    """Every run of one branch's spans. The strongest decides, so nothing genuine dilutes a forgery."""
    tracks = [[span for span in track if rules.evidence(span) is not None] for track in _by_track(spans)]
    total = sum(len(track) for track in tracks)
    for track in filter(None, tracks):
        evidence = np.array([rules.evidence(span) for span in track])
        for length in sorted({min(length, len(track)) for length in (*_RUN_LENGTHS, len(track))}):
            means = np.convolve(evidence, np.ones(length) / length, "valid") - allowance(total / length)
            yield from (Run(track[start : start + length], float(mean)) for start, mean in enumerate(means))


def allowance(chances: float) -> float:
    """How far the highest of so many standard normal values must be marked down to be as rare as one.

    This is Bonferroni's correction in the normal tail. It keeps long and crowded uploads at the
    false-alarm rate of short ones.
    """
    return math.sqrt(_TYPICAL_THRESHOLD**2 + 2 * math.log(chances)) - _TYPICAL_THRESHOLD


def _verdict(score: float | None) -> Verdict:
    if score is None:
        return Verdict.INCONCLUSIVE
    return Verdict.FLAGGED if score >= FLAGGED_FROM else Verdict.NOT_FLAGGED


def _by_track(spans: Sequence[Span]) -> list[list[Span]]:
    tracks = collections.defaultdict(list)
    for span in spans:
        tracks[span.track].append(span)
    return list(tracks.values())


def _suspect_segments(spans: Sequence[Span], weakest_first: Sequence[Run], rules: BranchPolicy) -> Iterator[Segment]:
    """The stretches of flagged runs that are suspect in themselves."""
    evidence = {
        id(span): run.evidence
        for run in weakest_first
        if rules.score(run.evidence) >= FLAGGED_FROM
        for span in run.spans
        if (own := rules.evidence(span)) is not None and rules.score(own + _ROUNDING) >= FLAGGED_FROM
    }
    for track in _by_track(spans):
        for is_suspect, group in itertools.groupby(track, key=lambda span: id(span) in evidence):
            if is_suspect and (stretch := list(group)):
                score = rules.score(max(evidence[id(span)] for span in stretch))
                yield Segment(stretch[0].branch, stretch[0].start_seconds, stretch[-1].end_seconds, score)


def _mean_signals(spans: Sequence[Span]) -> dict[str, Signal]:
    logits = collections.defaultdict(list)
    for span in spans:
        for signal in span.signals:
            logits[signal.name].append(logit_of(signal.score))
    return {name: Signal(name, sigmoid(float(np.mean(values)))) for name, values in logits.items()}
