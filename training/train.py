"""Training a bundle: the branches in turn, each measured and given thresholds on held-out groups."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deepsift.serving.backend import InProcessBackend
from deepsift.serving.bundle import Bundle
from deepsift.training.calibration import FEWEST_GENUINE, evidence_of, fit_branch
from deepsift.training.face.train import train_faces
from deepsift.training.labels import LabelsError
from deepsift.training.lip.train import train_lips
from deepsift.training.metrics import Scores, measure, with_interval
from deepsift.training.plan import HeldOutExample, TrainedDetector, TrainingPlan
from deepsift.training.speech.train import train_speech
from deepsift.transforms.results.record import Branch, Span
from deepsift.transforms.verdicts.policy import BranchPolicy, Policy

_FALSE_ALARM_RATE = 0.01
_SLOPE = 2.0  # puts the median genuine upload near a score of 0.005
_OUT_OF_REACH = 100.0  # standard deviations; the scores are then tiny, but still in order


def train_bundle(plan: TrainingPlan, branches: Sequence[Branch]) -> tuple[Bundle, list[str]]:
    """The new bundle, and a line for each branch on how it does on the held-out groups."""
    if plan.base is None and set(branches) != set(Branch):
        raise LabelsError("--branch needs --models, the bundle that supplies the other branches")
    bundle, lines = plan.base or Bundle(), []
    for branch in branches:
        trained = _train(branch, plan, bundle)
        bundle = replace(
            bundle,
            weights={**bundle.weights, **trained.weights},
            pretrained={**bundle.pretrained, **trained.pretrained},
            settings={**bundle.settings, **trained.settings},
        )
        rules, line = _assess(branch, trained, bundle, plan.base)
        bundle = replace(bundle, policy={**bundle.policy, **Policy({branch.value: rules}).to_json()})
        lines.append(line)
    return bundle, lines


def _train(branch: Branch, plan: TrainingPlan, so_far: Bundle) -> TrainedDetector:
    if branch == Branch.FACE:
        return train_faces(plan)
    return train_speech(plan) if branch == Branch.SPEECH else train_lips(plan, so_far.weights["face_encoder"])


def _assess(branch: Branch, trained: TrainedDetector, bundle: Bundle, base: Bundle | None) -> tuple[BranchPolicy, str]:
    earlier = Policy.from_json(base.policy).branches[branch] if base else None
    rules = earlier or BranchPolicy(trained.cues, 0.0, _SLOPE)
    judged = _judge(branch, trained.held_out, bundle)
    genuine = [spans for example, spans in judged if not example.is_fake]
    if len(genuine) >= FEWEST_GENUINE:
        rules, note = fit_branch(rules, genuine, [], _FALSE_ALARM_RATE / len(Branch)), ""
    else:
        # Thresholds that no genuine upload has checked would be made up, so the branch must not flag.
        rules, note = (
            replace(rules, threshold=_OUT_OF_REACH),
            f"; with only {len(genuine)} genuine, it flags nothing until it is calibrated",
        )
    before = f"{_auc(_judge(branch, trained.held_out, base), earlier)} before, " if base and earlier else ""
    counts = f"{len(genuine)} genuine, {len(judged) - len(genuine)} forged"
    return rules, f"{branch}: held-out AUC {before}{_auc(judged, rules)} after training ({counts}){note}"


def _judge(
    branch: Branch, held_out: Sequence[HeldOutExample], bundle: Bundle
) -> list[tuple[HeldOutExample, list[Span]]]:
    models = InProcessBackend(replace(bundle, pretrained={}))  # trials carry the encoder's outputs
    return [
        (example, [Span(branch, None, 0, 4, signals)])
        for example in held_out
        if (signals := example.signals(models, bundle.settings))
    ]


def _auc(judged: Sequence[tuple[HeldOutExample, list[Span]]], rules: BranchPolicy) -> str:
    scored = [(example, evidence) for example, spans in judged if (evidence := evidence_of(spans, rules)) is not None]
    ranks = np.array([0.5 + np.arctan(evidence) / np.pi for _, evidence in scored])
    scores = Scores(
        np.array([example.is_fake for example, _ in scored], bool),
        ranks,
        np.array([example.group for example, _ in scored]),
    )
    return with_interval(measure(scores), "auc")
