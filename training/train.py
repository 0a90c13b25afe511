"""Training a bundle: the detectors in turn, each measured and given thresholds on held-out groups."""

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
from deepsift.training.fitting import FEWEST_GENUINE, evidence_of, fit_detector, floors_of
from deepsift.training.labels import LabelsError
from deepsift.training.metrics import Scores, measure, with_interval
from deepsift.training.plan import HeldOutExample, TrainedDetector, TrainingPlan, starter_policy
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.record import MediaType, Span
from deepsift.transforms.verdicts.policy import DetectorPolicy, Policy, Rule

_FALSE_ALARM_RATE = 0.01
_OTHER_SHARE = 0.2  # of that rate, for a detector that the starter lacks
_SLOPE = 2.0  # until it is fitted
_OUT_OF_REACH = 100.0  # standard deviations; the detector then abstains


def trainable_detectors() -> list[str]:
    """Those with a module `training/NAME/train.py`, whose `train` takes a plan."""
    return [
        folder.name
        for folder in pkgutil.iter_modules(training.__path__)
        if folder.ispkg and find_spec(f"{training.__name__}.{folder.name}.train")
    ]


def train_bundle(plan: TrainingPlan, detectors: Sequence[str] | None = None) -> tuple[Bundle, list[str]]:
    """The new bundle, and a line for each detector on how it does on the held-out groups.

    By default a base's detectors are trained, and without a base all of them.
    """
    trainable = trainable_detectors()
    if unknown := set(detectors or ()) - set(trainable):
        raise LabelsError(f"no detector named {min(unknown)!r} can be trained; choose among {', '.join(trainable)}")
    untrained = {name: rules for name, rules in load_bundle().policy.items() if name not in trainable}
    bundle, lines = plan.base or Bundle(policy={} if detectors else untrained), []
    chosen = [name for name in trainable if name in (detectors or (plan.base.policy if plan.base else trainable))]
    for detector in chosen:
        trained = import_module(f"{training.__name__}.{detector}.train").train(_plan_for(detector, plan, bundle))
        bundle = replace(
            bundle,
            weights={**bundle.weights, **trained.weights},
            pretrained={**bundle.pretrained, **trained.pretrained},
            settings={**bundle.settings, **trained.settings},
        )
        rules, line = _assess(detector, trained, bundle, plan.base)
        bundle = replace(bundle, policy={**bundle.policy, **Policy({detector: rules}).to_json()})
        lines.append(line)
    return bundle, lines


def _plan_for(detector: str, plan: TrainingPlan, so_far: Bundle) -> TrainingPlan:
    learn_from, held_out = ([e for e in side if detector not in e.unknown] for side in (plan.learn_from, plan.held_out))
    return replace(plan, learn_from=learn_from, held_out=held_out, trained=so_far.weights)


def _assess(detector: str, trained: TrainedDetector, bundle: Bundle, base: Bundle | None) -> tuple[DetectorPolicy, str]:
    earlier = Policy.from_json(base.policy).detectors.get(detector) if base else None
    usual = starter_policy().detectors.get(detector, DetectorPolicy({}, 0.0, _SLOPE))
    stills = _with_rules(earlier and earlier.image, usual.image or replace(usual, full_seconds=0), trained.image_rules)
    if not trained.rules:  # no weights judge its video, so the thresholds for that still hold
        fitted, line = _fit(detector, trained, bundle, stills, base, MediaType.IMAGE)
        return replace(earlier or usual, image=fitted), line
    fitted, line = _fit(detector, trained, bundle, _with_rules(earlier, usual, trained.rules), base, MediaType.VIDEO)
    # The held-out examples are tracks, so only `calibrate` can set a threshold for stills.
    return replace(fitted, image=replace(stills, threshold=_OUT_OF_REACH) if stills.by_reason else None), line


def _with_rules(earlier: DetectorPolicy | None, usual: DetectorPolicy, by_reason: Mapping[str, Rule]) -> DetectorPolicy:
    """Earlier rules keep their fitted weights, and those that were lacking are added."""
    return (
        replace(earlier, by_reason={**by_reason, **earlier.by_reason})
        if earlier
        else replace(usual, by_reason=by_reason)
    )


def _fit(
    detector: str,
    trained: TrainedDetector,
    bundle: Bundle,
    rules: DetectorPolicy,
    base: Bundle | None,
    medium: MediaType,
) -> tuple[DetectorPolicy, str]:
    judged = _judge(detector, trained.held_out, bundle)
    genuine = [spans for example, spans in judged if not example.is_fake and evidence_of(spans, rules) is not None]
    if len(genuine) >= FEWEST_GENUINE:
        _, share = shares_of(starter_policy(), medium).get(detector, (rules, _OTHER_SHARE))
        floors = floors_of(detector, is_still=medium == MediaType.IMAGE)
        rules, note = fit_detector(rules, genuine, _FALSE_ALARM_RATE * share, floors), ""
    else:
        # Thresholds that no genuine upload has checked would be made up, so the detector must not flag.
        rules, note = (
            replace(rules, threshold=_OUT_OF_REACH),
            f"; with only {len(genuine)} genuine, it abstains until it is calibrated",
        )
    before = ""
    if (
        base
        and detector in base.policy
        and (earlier := Policy.from_json(base.policy).detectors[detector].for_media(medium))
    ):
        before = f"{_auc(_judge(detector, trained.held_out, base), earlier)} before, "
    counts = f"{len(genuine)} genuine, {sum(example.is_fake for example, _ in judged)} forged"
    return rules, f"{detector}: held-out AUC {before}{_auc(judged, rules)} after training ({counts}){note}"


def _judge(
    detector: str, held_out: Sequence[HeldOutExample], bundle: Bundle
) -> list[tuple[HeldOutExample, list[Span]]]:
    models = InProcessBackend(bundle)
    return [
        (example, [Span(detector, None, 0, 4, signals)])
        for example in held_out
        if (signals := example.signals(models, bundle.settings))
    ]


def _auc(judged: Sequence[tuple[HeldOutExample, list[Span]]], rules: DetectorPolicy) -> str:
    scored = [(example, evidence) for example, spans in judged if (evidence := evidence_of(spans, rules)) is not None]
    ranks = np.array([0.5 + np.arctan(evidence) / np.pi for _, evidence in scored])
    scores = Scores(
        np.array([example.is_fake for example, _ in scored], bool),
        ranks,
        np.array([example.group for example, _ in scored]),
    )
    return with_interval(measure(scores), "auc")
