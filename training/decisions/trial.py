"""From decided uploads to a bundle, unless people whom it never saw show that it is no better than the old one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from scipy import stats

from deepsift.serving.bundle import Bundle, Weights
from deepsift.serving.networks.catalogue import to_weights
from deepsift.serving.networks.head import Head
from deepsift.training.calibration import shares_of
from deepsift.training.decisions.bundles import LEARNT_SHARE, Part, with_rules, without_heads
from deepsift.training.decisions.features import detectors_with_heads
from deepsift.training.decisions.fitting import FOLDS, Case, folds_of, learn
from deepsift.training.labels import LabelsError
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import Span
from deepsift.transforms.detectors.heads import HEADS, learnt
from deepsift.transforms.verdicts.fusion import weigh_runs
from deepsift.transforms.verdicts.policy import FLAGGED_FROM, Policy

FEWEST_FORGED, FEWEST_ORDINARY, FEWEST_GROUPS = 20, 50, 2 * FOLDS
REQUIREMENT = (
    f"learning takes {FEWEST_FORGED} forged and {FEWEST_ORDINARY} ordinary uploads, each from {FEWEST_GROUPS} people"
)

_FEWEST_CAUGHT = 3  # by a learnt rule, to show that it has learnt anything
_LEAST_CHANCE = 0.1

_Reasons = Mapping[Part, Collection[str]]  # for which one upload is flagged


class _Change(NamedTuple):
    uploads: int
    before: int  # how many are flagged
    after: int

    def __str__(self) -> str:
        return f"{self.before:,} of {self.uploads:,} before, and {self.after:,} now"


def improved(old: Bundle, cases: Sequence[Case], false_alarm_rate: float) -> tuple[Bundle, list[str]]:
    """The new bundle, and lines on how the two compare."""
    base = without_heads(old)
    policy, old_policy = Policy.from_json(base.policy), Policy.from_json(old.policy)
    every = [Part(detector, is_still) for detector in detectors_with_heads(base) for is_still in (False, True)]
    parts, notes = _with_enough(policy, cases, every)
    compared = [case for case in cases if case.is_new]

    def reasons(rules: Policy, spans: Mapping[Part, Sequence[Span]]) -> _Reasons:
        return {
            part: {run.reason for run in weigh_runs(spans[part], found) if run.score >= FLAGGED_FROM}
            for part in every
            if (found := part.rules_in(rules))
        }

    before = {c: reasons(old_policy, {part: [span for span, _ in c.spans_in(part)] for part in every}) for c in cases}
    plain = {case: reasons(policy, {part: case.judged(part, None) for part in every}) for case in cases}
    tried = {}
    for learn_from, held_out in folds_of([case.example for case in cases]):
        fold = learn(policy, [cases[at] for at in learn_from], parts, false_alarm_rate)
        for case in (cases[at] for at in held_out):
            spans = {part: case.judged(part, fold.heads.get(part.detector)) for part in every}
            tried[case] = reasons(with_rules(policy, fold.rules), spans)

    def change(some: Sequence[Case], start: Mapping[Case, _Reasons], kept: Collection[Part]) -> _Change:
        after = {c: {part: (tried if part in kept else plain)[c][part] for part in plain[c]} for c in some}
        flags = (sum(c.is_flagged_otherwise or any(side[c].values()) for c in some) for side in (start, after))
        return _Change(len(some), *flags)

    final, forged, kept = learn(policy, cases, parts, false_alarm_rate), [c for c in cases if c.example.is_fake], []
    for part in parts:
        caught, alone = sum(learnt(part.detector) in tried[c][part] for c in forged), change(forged, plain, [part])
        if part in final.rules and caught >= _FEWEST_CAUGHT and alone.after >= alone.before:
            kept.append(part)
        else:
            notes.append(f"{part} is left as it was: a learnt rule flags {caught:,}, which makes {alone}")
    if not kept:
        raise LabelsError("\n  ".join(["no bundle was written, since none catches more held-out forgeries:", *notes]))
    caught_now = change([case for case in compared if case.example.is_fake], before, kept)
    alarms = change([case for case in compared if case.is_ordinary], before, kept)
    lines = [
        f"Compared on {len({c.example.group for c in compared}):,} people, each held out of the fit that judged them.",
        f"Forgeries flagged: {caught_now}",
        f"Ordinary uploads flagged: {alarms}",
    ]
    if chosen := [case for case in compared if not case.example.is_fake and not case.is_ordinary]:
        lines.append(f"Genuine uploads from the queue flagged: {change(chosen, before, kept)}")
    more_alarms = stats.binom.sf(alarms.after - alarms.before - 1, alarms.uploads, false_alarm_rate * LEARNT_SHARE / 2)
    if caught_now.after < caught_now.before or more_alarms < _LEAST_CHANCE:
        raise LabelsError("\n  ".join(["no bundle was written, since the new one is worse:", *lines, *notes]))
    heads = sorted({part.detector for part in kept})
    bundle = replace(
        base,
        weights={**base.weights, **{learnt(detector): _weights(final.heads[detector]) for detector in heads}},
        settings={**base.settings, HEADS: heads},
        policy=with_rules(policy, {part: final.rules[part] for part in kept}).to_json(),
    )
    return bundle, [f"Learnt rules for: {'; '.join(map(str, kept))}.", *lines, *notes]


def _with_enough(policy: Policy, cases: Sequence[Case], parts: Sequence[Part]) -> tuple[list[Part], list[str]]:
    """The parts that have enough uploads, and a note on each other one that has any."""
    enough, notes = [], []
    for part in (part for part in parts if part.detector in shares_of(policy, part.medium)):
        judged = [case for case in cases if case.spans_in(part)]
        forged = [case.example.group for case in judged if case.example.is_fake_in(part.detector)]
        ordinary = [case.example.group for case in judged if case.is_ordinary]
        people = len(set(forged)), len(set(ordinary))
        if len(forged) >= FEWEST_FORGED and len(ordinary) >= FEWEST_ORDINARY and min(people) >= FEWEST_GROUPS:
            enough.append(part)
        elif judged:
            counts = f"{len(forged):,} forged uploads of {people[0]:,} people, and {len(ordinary):,} ordinary ones"
            notes.append(f"{part} is left as it was: it judged only {counts} of {people[1]:,}")
    if not enough:
        raise LabelsError("\n  ".join([f"the decisions are too few, since {REQUIREMENT}, of faces or voices", *notes]))
    return enough, notes


def _weights(head: Array) -> Weights:
    network = Head(len(head) - 1)
    network.load_state_dict({"weight": torch.tensor(head[:-1]), "bias": torch.tensor(head[-1:])})
    return to_weights(network, {"features": len(head) - 1}, {"features": torch.zeros(1, len(head) - 1)}, ["logit"])
