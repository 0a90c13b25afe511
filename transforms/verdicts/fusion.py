"""From a record's spans to its scores, reasons, segments and verdict.

Everything here is worked out from what the record stores, so a new policy needs no decoding.
"""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from deepsift.transforms.common.record import (
    FIRST,
    Abstention,
    DetectorScore,
    Look,
    Record,
    Segment,
    Signal,
    Span,
    Status,
    Verdict,
    with_scores,
)
from deepsift.transforms.common.signals import logit_of, sigmoid
from deepsift.transforms.verdicts.policy import FLAGGED_FROM, NEAR_THRESHOLD, DetectorPolicy, Policy

NEEDS_CLOSE_LOOK = "needs_close_look"

_HIGHEST_AT_FIRST_LOOK = 0.49
RUN_LENGTHS = (2, 8)  # in spans of about four seconds; a whole track is a run too
_TYPICAL_THRESHOLD = 2.5
_ROUNDING = 1e-9
_NO_WEIGHED_SIGNAL, _CANNOT_FLAG = "no_weighed_signal", "cannot_flag"
_OF_THE_POLICY = (_NO_WEIGHED_SIGNAL, _CANNOT_FLAG, NEEDS_CLOSE_LOOK)


@dataclass(frozen=True)
class Run:
    """Consecutive spans of one track, with one rule's evidence after the correction for chance."""

    spans: Sequence[Span]
    reason: str  # the rule's name
    evidence: float
    score: float
    correction: float


def apply_policy(record: Record, policy: Policy) -> Record:
    record = replace(record, policy_version=policy.version)
    if record.status == Status.FAILED:
        return record
    runs_of: dict[str, list[Run]] = {}
    signals: list[Signal] = []
    segments = [segment for segment in record.segments if segment.signal]
    abstentions = [entry for entry in record.abstentions if entry.reason not in _OF_THE_POLICY]
    is_open = False
    for detector in dict.fromkeys(span.branch for span in record.spans):
        spans = [span for span in record.spans if span.branch == detector]
        rules, runs = _rules(record, detector, policy), runs_of_detector(record, detector, policy)
        signals += (_mean_signals(spans) | _mean_signals(runs[-1].spans if runs else [])).values()
        if runs and rules and runs[-1].score < FLAGGED_FROM and is_unsettled(detector, spans, record.looks, rules):
            abstentions.append(Abstention(detector, NEEDS_CLOSE_LOOK))
            is_open = True
        elif runs and rules:
            runs_of[detector] = runs
            segments += _suspect_segments(runs, rules)
        else:
            abstentions.append(
                Abstention(detector, _CANNOT_FLAG if rules and not rules.can_flag else _NO_WEIGHED_SIGNAL)
            )
    scores = [DetectorScore(detector, runs[-1].score, _judged_seconds(runs)) for detector, runs in runs_of.items()]
    by_track = {detector: {run.spans[0].track: run.score for run in runs} for detector, runs in runs_of.items()}
    flagging = [run for runs in runs_of.values() for run in runs if run.score >= FLAGGED_FROM]
    record = with_scores(record, scores, by_track)
    return replace(
        record,
        verdict=Verdict.INCONCLUSIVE if is_open and not flagging else verdict_of(record.score),
        reasons=list(dict.fromkeys(run.reason for run in sorted(flagging, key=lambda run: -run.score))),
        abstentions=abstentions,
        signals=signals,
        segments=sorted(segments, key=lambda segment: (segment.start_seconds, segment.branch, segment.score)),
    )


def runs_of_detector(record: Record, detector: str, policy: Policy) -> list[Run]:
    """Weakest first. The last decides, so nothing genuine dilutes a forgery."""
    rules = _rules(record, detector, policy)
    if not (rules and rules.can_flag):  # its low score would vouch for any forgery
        return []
    runs = weigh_runs([span for span in record.spans if span.branch == detector], rules)
    return sorted(runs, key=lambda run: (run.score, run.evidence))


def _rules(record: Record, detector: str, policy: Policy) -> DetectorPolicy | None:
    return policy.detectors[detector].for_media(record.media_type) if detector in policy.detectors else None


def weigh_runs(spans: Sequence[Span], rules: DetectorPolicy, lengths: Sequence[int] = RUN_LENGTHS) -> Iterator[Run]:
    """Every run of one detector's spans, for each rule on its own: one that is content excuses no other."""
    for reason, rule in rules.by_reason.items():
        evidence = {id(span): rules.evidence(span, rule) for span in spans}
        weighed = [span for span in spans if evidence[id(span)] is not None]
        tracks = _by_track(weighed)
        for track in tracks:
            values = np.array([evidence[id(span)] for span in track])
            for length in sorted({min(length, len(track)) for length in (*lengths, len(track))}):
                # Some people look suspect throughout, so the highest of many has a heavier tail than a normal one.
                correction = max(correction_for(len(weighed) / length), rule.tail * math.log(len(tracks)))
                means = np.convolve(values, np.ones(length) / length, "valid") - correction
                for start, mean in enumerate(means.tolist()):
                    run, score = track[start : start + length], rules.score(mean, rule)
                    if score > _HIGHEST_AT_FIRST_LOOK and any(span.look == FIRST for span in run):
                        score = _HIGHEST_AT_FIRST_LOOK
                    yield Run(run, reason, mean, score, correction)


def is_unsettled(detector: str, spans: Sequence[Span], looks: Sequence[Look], rules: DetectorPolicy) -> bool:
    """Whether the detector came near its threshold, and yet gave a part of the upload only a first look."""
    if not any(look.look == FIRST and look.branch == detector for look in looks):
        return False
    found = [(run.reason, run.evidence) for run in weigh_runs(spans, rules)]
    # A close look that was drawn at random is one span, whose neighbours may have been made to pass.
    close = [span for span in spans if span.look != FIRST]
    found += [
        (run.reason, run.evidence - correction_for(len(spans))) for span in close for run in weigh_runs([span], rules)
    ]
    # Several stand for their whole track.
    found += [(run.reason, run.evidence) for run in weigh_runs(close, rules, ()) if len(run.spans) > min(RUN_LENGTHS)]
    return any(
        (rule := rules.by_reason[reason]).flags and rules.reaches(evidence, rule, NEAR_THRESHOLD)
        for reason, evidence in found
    )


def correction_for(chances: float) -> float:
    """How far the highest of so many standard normal values must be marked down to be as rare as one.

    This is Bonferroni's correction in the normal tail. It keeps long and crowded uploads at the
    false-alarm rate of short ones.
    """
    return math.sqrt(_TYPICAL_THRESHOLD**2 + 2 * math.log(chances)) - _TYPICAL_THRESHOLD


def verdict_of(score: float | None) -> Verdict:
    if score is None:
        return Verdict.INCONCLUSIVE
    return Verdict.FLAGGED if score >= FLAGGED_FROM else Verdict.NOT_FLAGGED


def _by_track(spans: Iterable[Span]) -> list[list[Span]]:
    tracks = collections.defaultdict(list)
    for span in spans:
        tracks[span.stream, span.track].append(span)
    return list(tracks.values())


def _spans_of(runs: Iterable[Run]) -> list[Span]:
    spans = {id(span): span for run in runs for span in run.spans}
    return sorted(spans.values(), key=lambda span: span.start_seconds)


def _judged_seconds(runs: Sequence[Run]) -> float:
    """Of the upload: seconds in which several faces or rules were judged count once."""
    total = reached = 0.0
    for span in _spans_of(runs):
        total += min(span.seconds, max(0.0, span.end_seconds - max(reached, span.start_seconds)))
        reached = max(reached, span.end_seconds)
    return total


def _suspect_segments(weakest_first: Sequence[Run], rules: DetectorPolicy) -> Iterator[Segment]:
    """The stretches of flagged runs that are suspect in themselves."""
    segments = []
    for reason, rule in rules.by_reason.items():
        runs = [run for run in weakest_first if run.reason == reason]
        scores = {
            id(span): run.score
            for run in runs
            if run.score >= FLAGGED_FROM
            for span in run.spans
            if rules.score((rules.evidence(span, rule) or 0.0) + _ROUNDING, rule) >= FLAGGED_FROM
        }
        for track in _by_track(_spans_of(runs)):
            for is_suspect, group in itertools.groupby(track, key=lambda span: id(span) in scores):
                if is_suspect and (stretch := list(group)):
                    score = max(scores[id(span)] for span in stretch)
                    segments.append(
                        Segment(stretch[0].branch, stretch[0].start_seconds, stretch[-1].end_seconds, score)
                    )
    # Rules that mark the same stretch give it once, with the highest score.
    yield from {(s.start_seconds, s.end_seconds): s for s in sorted(segments, key=lambda s: s.score)}.values()


def mean_logits(spans: Sequence[Span]) -> dict[str, float]:
    """Of each signal, over the spans that have it."""
    logits = collections.defaultdict(list)
    for span in spans:
        for signal in span.signals:
            logits[signal.name].append(logit_of(signal.score))
    return {name: float(np.mean(values)) for name, values in logits.items()}


def _mean_signals(spans: Sequence[Span]) -> dict[str, Signal]:
    return {name: Signal(name, sigmoid(logit)) for name, logit in mean_logits(spans).items()}
