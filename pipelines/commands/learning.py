"""`deepsift evaluate`, `calibrate` and `train`."""

import argparse
import os
import shlex
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from deepsift.pipelines.commands.job import job_from
from deepsift.pipelines.evaluation import scan_examples, write_evaluation
from deepsift.pipelines.exits import DONE, UsageError
from deepsift.training import calibration, card
from deepsift.training.labels import read_labels
from deepsift.training.metrics import measure, slices, with_interval
from deepsift.transforms.bundles import load_bundle, save_bundle
from deepsift.transforms.sources import storage
from deepsift.transforms.verdicts.policy import Policy


def evaluate(arguments: argparse.Namespace) -> int:
    examples = read_labels(arguments.labels)
    job = job_from(arguments, f"{arguments.output}/results")
    scanned = scan_examples(job, examples, job.work.policy)
    print(f"\n{write_evaluation(scanned, storage.absolute(arguments.output))}")
    print(f"\nIntervals are 95%, resampled by group. All figures and the plots are in {arguments.output}")
    return DONE


def calibrate(arguments: argparse.Namespace) -> int:
    examples, bundle = read_labels(arguments.labels), load_bundle(arguments.models)
    policy, rate = Policy.from_json(bundle.policy), arguments.false_alarm_rate
    if (
        genuine := sum(not example.is_fake or bool(example.untouched) for example in examples)
    ) < calibration.FEWEST_GENUINE:
        raise UsageError(
            f"thresholds need at least {calibration.FEWEST_GENUINE} genuine uploads, and the labels list {genuine}"
        )
    with tempfile.TemporaryDirectory(prefix="deepsift-") as scratch:
        scanned = scan_examples(job_from(arguments, arguments.results or scratch), examples, policy)
    fitted = calibration.calibrate(policy, scanned, rate)
    lines = [f"Thresholds aim at {rate:.2%} false alarms per upload, from {len(scanned):,} labelled uploads."]
    for part in slices(calibration.cross_validate(policy, scanned, rate)):
        if part.by == "all" and part.score in ("overall", *policy.branches) and len(part.judged.scores):
            figures = measure(part.judged)
            false_alarms = with_interval(figures, "false_alarm_rate")
            line = f"{part.score}, cross-validated: false alarms {false_alarms} of {figures['real']} genuine"
            lines.append(
                f"{line}, recall {with_interval(figures, 'recall')} of {figures['fake']} fakes"
                if figures["fake"]
                else line
            )
    lines += fitted.notes
    text = card.with_section(bundle.card, "Calibration", _command_line(), lines)
    save_bundle(replace(bundle, policy=fitted.policy.to_json(), card=text), arguments.output)
    print("", *lines, f"Wrote {arguments.output}", sep="\n")
    return DONE


def train(arguments: argparse.Namespace) -> int:
    from deepsift.training.plan import TrainingPlan
    from deepsift.training.recipes import PRESETS
    from deepsift.training.splits import split
    from deepsift.training.train import train_bundle
    from deepsift.training.workspace import Workspace

    base = load_bundle(arguments.models) if arguments.models else None
    learn_from, held_out = split(
        read_labels(arguments.labels), arguments.held_out or (0.25 if base else 0.05), arguments.seed
    )
    recipe = PRESETS[arguments.preset].scaled(arguments.effort or (0.1 if base else 1.0), fine_tuning=base is not None)
    work = arguments.work_dir or Path(f"{arguments.output.removeprefix(storage.GCS).rstrip('/')}.work")
    plan = TrainingPlan(learn_from, held_out, recipe, base, Workspace(work), arguments.seed)
    bundle, lines = train_bundle(plan, arguments.branch)
    save_bundle(replace(bundle, card=card.after_training(plan, _command_line(), lines)), arguments.output)
    print(
        "",
        *lines,
        f"Wrote {arguments.output}. Set its thresholds on genuine uploads with `deepsift calibrate`.",
        sep="\n",
    )
    return DONE


def _command_line() -> str:
    """Without this machine's folders, since bundles get passed around."""
    return shlex.join(["deepsift", *(os.path.relpath(word) if os.path.isabs(word) else word for word in sys.argv[1:])])
