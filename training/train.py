"""Training a bundle: the branches in turn, each measured and given thresholds on held-out groups."""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from deepsift import training
from deepsift.serving.backend import InProcessBackend
from deepsift.serving.bundle import Bundle
from deepsift.training.calibration import shares_of
from deepsift.training.fitting import FEWEST_GENUINE, evidence_of, fit_branch, floors_of
from deepsift.training.labels import LabelsError
from deepsift.training.metrics import Scores, measure, with_interval
from deepsift.training.plan import HeldOutExample, TrainedDetector, TrainingPlan, starter_policy
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.record import MediaType, Span
from deepsift.transforms.verdicts.policy import BranchPolicy, Cue, Policy

_FALSE_ALARM_RATE = 0.01
_OTHER_SHARE = 0.2  # of that rate, for a detector that the starter lacks
_SLOPE = 2.0  # puts the median genuine upload near a score of 0.005
_OUT_OF_REACH = 100.0  # standard deviations; the detector then abstains


def trainable_detectors() -> list[str]:
    """Those with a module `training/NAME/train.py`, whose `train` takes a plan."""
    return [
        folder.name
        for folder in pkgutil.iter_modules(training.__path__)
        if folder.ispkg and find_spec(f"{training.__name__}.{folder.name}.train")
    ]


def train_bundle(plan: TrainingPlan, branches: Sequence[str] | None = None) -> tuple[Bundle, list[str]]:
    """The new bundle, and a line for each branch on how it does on the held-out groups.

    By default a base's detectors are trained, and without a base all of them.
    """
    trainable = trainable_detectors()
    if unknown := set(branches or ()) - set(trainable):
        raise LabelsError(f"no detector named {min(unknown)!r} can be trained; choose among {', '.join(trainable)}")
    untrained = {name: rules for name, rules in load_bundle().policy.items() if name not in trainable}
    bundle, lines = plan.base or Bundle(policy={} if branches else untrained), []
    chosen = [name for name in trainable if name in (branches or (plan.base.policy if plan.base else trainable))]
    for branch in chosen:
        trained = import_module(f"{training.__name__}.{branch}.train").train(_plan_for(branch, plan, bundle))
        bundle = replace(
            bundle,
            weights={**bundle.weights, **trained.weights},
            pretrained={**bundle.pretrained, **trained.pretrained},
            settings={**bundle.settings, **trained.settings},
        )
        rules, line = _assess(branch, trained, bundle, plan.base)
        bundle = replace(bundle, policy={**bundle.policy, **Policy({branch: rules}).to_json()})
        lines.append(line)
    return bundle, lines


def _plan_for(branch: str, plan: TrainingPlan, so_far: Bundle) -> TrainingPlan:
    learn_from, held_out = ([e for e in side if branch not in e.unknown] for side in (plan.learn_from, plan.held_out))
    return replace(plan, learn_from=learn_from, held_out=held_out, trained=so_far.weights)


def _assess(branch: str, trained: TrainedDetector, bundle: Bundle, base: Bundle | None) -> tuple[BranchPolicy, str]:
    earlier = Policy.from_json(base.policy).branches.get(branch) if base else None
    usual = starter_policy().branches.get(branch, BranchPolicy({}, 0.0, _SLOPE))
    stills = _with_cues(earlier and earlier.image, usual.image or replace(usual, full_seconds=0), trained.image_cues)
    if not trained.cues:  # no weights judge its video, so the thresholds for that still hold
        fitted, line = _fit(branch, trained, bundle, stills, base, MediaType.IMAGE)
        return replace(earlier or usual, image=fitted), line
    fitted, line = _fit(branch, trained, bundle, _with_cues(earlier, usual, trained.cues), base, MediaType.VIDEO)
    # The held-out examples are tracks, so only `calibrate` can set a threshold for stills.
    return replace(fitted, image=replace(stills, threshold=_OUT_OF_REACH) if stills.cues else None), line


def _with_cues(earlier: BranchPolicy | None, usual: BranchPolicy, cues: Mapping[str, Cue]) -> BranchPolicy:
    """Earlier cues keep their fitted weights, and those that were lacking are added."""
    return replace(earlier, cues={**cues, **earlier.cues}) if earlier else replace(usual, cues=cues)


def _fit(
    branch: str, trained: TrainedDetector, bundle: Bundle, rules: BranchPolicy, base: Bundle | None, medium: MediaType
) -> tuple[BranchPolicy, str]:
    judged = _judge(branch, trained.held_out, bundle)
    genuine = [spans for example, spans in judged if not example.is_fake and evidence_of(spans, rules) is not None]
    if len(genuine) >= FEWEST_GENUINE:
        _, share = shares_of(starter_policy(), medium).get(branch, (rules, _OTHER_SHARE))
        floors = floors_of(branch, is_still=medium == MediaType.IMAGE)
        rules, note = fit_branch(rules, genuine, _FALSE_ALARM_RATE * share, floors), ""
    else:
        # Thresholds that no genuine upload has checked would be made up, so the branch must not flag.
        rules, note = (
            replace(rules, threshold=_OUT_OF_REACH),
            f"; with only {len(genuine)} genuine, it abstains until it is calibrated",
        )
    before = ""
    if base and branch in base.policy and (earlier := Policy.from_json(base.policy).branches[branch].for_media(medium)):
        before = f"{_auc(_judge(branch, trained.held_out, base), earlier)} before, "
    counts = f"{len(genuine)} genuine, {sum(example.is_fake for example, _ in judged)} forged"
    return rules, f"{branch}: held-out AUC {before}{_auc(judged, rules)} after training ({counts}){note}"


def _judge(branch: str, held_out: Sequence[HeldOutExample], bundle: Bundle) -> list[tuple[HeldOutExample, list[Span]]]:
    models = InProcessBackend(bundle)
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
