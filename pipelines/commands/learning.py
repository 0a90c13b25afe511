"""`deepsift evaluate`, `calibrate` and `train`."""

import argparse
import os
import shlex
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from deepsift.pipelines.commands.job import job_from
from deepsift.pipelines.evaluation import scan_examples, write_evaluation
from deepsift.pipelines.exits import DONE, UsageError
from deepsift.pipelines.stored import sample_of_others, stored_records
from deepsift.training import calibration, card, refusals, tables
from deepsift.training.calibration import Scanned
from deepsift.training.changes import describe_changes
from deepsift.training.decisions.bundles import learnt_rules, with_rules, without_heads, without_rules
from deepsift.training.labels import Example, LabelsError, Sampling, read_labels
from deepsift.training.metrics import ALL, OVERALL, detectors_in, measure, slices, with_interval
from deepsift.training.originals import with_originals
from deepsift.transforms.bundles import load_bundle, save_bundle
from deepsift.transforms.results.layout import result_files
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import Policy
from deepsift.transforms.work import model_versions


def evaluate(arguments: argparse.Namespace) -> int:
    examples, output = read_labels(arguments.labels), storage.absolute(arguments.output)
    if arguments.results and not result_files(storage.absolute(arguments.results)):
        raise UsageError(f"{arguments.results} holds no results")
    has_same_weights = arguments.compare and (
        model_versions(load_bundle(arguments.compare)) == model_versions(load_bundle(arguments.models))
    )
    scanned = _records(arguments, examples, arguments.models, f"{output}/results")
    rows = write_evaluation(scanned, output)
    if arguments.compare:
        scans = f"{output}/results" if has_same_weights else f"{output}/compared/results"
        other = _records(arguments, examples, arguments.compare, scans)
        other_rows = write_evaluation(other, f"{output}/compared")
        print(f"\nA is {arguments.models}, and B is {arguments.compare}.")
        print(tables.comparison_table(rows, other_rows, detectors_in([*scanned, *other])))
        print(tables.disagreements(scanned, other))
    else:
        print(f"\n{tables.summary_table(rows, detectors_in(scanned))}")
    print("\nUnjudged forgeries count as misses. Intervals are 95%, resampled by group.")
    if queued := sum(example.sampling == Sampling.QUEUE for example in examples):
        print(f"{queued:,} labels come from the queue, which overstates recall and false alarms. Use a random sample.")
    print(f"All figures and the plots are in {arguments.output}")
    return DONE


def calibrate(arguments: argparse.Namespace) -> int:
    listed, bundle = read_labels(arguments.labels), load_bundle(arguments.models)
    arguments.thorough = True  # weights are fitted to every signal
    # A head scores the genuine uploads that it learnt from too low, and these labels may be those.
    whole, rate = Policy.from_json(bundle.policy), arguments.false_alarm_rate
    policy, learnt = without_rules(whole), learnt_rules(whole)
    examples = refusals.usable_labels(listed)
    with tempfile.TemporaryDirectory(prefix="deepsift-") as scratch:
        # Uploads that are named by uri have their rows in a platform's own results, which must not gain any.
        results = storage.absolute(arguments.results or scratch)
        labelled = _records(arguments, examples, arguments.models, scratch if any(e.uri for e in listed) else results)
        others, other_count = sample_of_others(results, {row.uri for _, row in labelled}, model_versions(bundle))
    scanned = refusals.without_copies(labelled)
    refusals.require_fair_sample(scanned, [apply_policy(record, whole) for record in others])
    kept = refusals.unsupported(calibration.targets_of(policy, scanned, rate), extrapolate=arguments.extrapolate)
    fitted = calibration.calibrate(policy, scanned, rate, keep=kept, keep_weights=arguments.keep_weights)
    left_out = calibration.cross_validate(policy, scanned, rate, keep=kept, keep_weights=arguments.keep_weights)
    lines = [f"Thresholds aim at {rate:.2%} false alarms per upload, from {len(scanned):,} labelled uploads."]
    if len(scanned) < len(listed):
        lines.append(f"{len(listed) - len(scanned):,} more were left out as copies, or as chosen from the queue.")
    lines += _cross_validated_rates(left_out, policy) + fitted.notes
    lines += [f"{name} keeps its threshold: {reason}" for name, reason in kept.items()]
    lines += [f"{part} keeps its learnt rule, which these rates leave out: only `train` sets it" for part in learnt]
    new = with_rules(fitted.policy, learnt)
    text = card.with_section(bundle.card, "Calibration", _command_line(), lines)
    save_bundle(replace(bundle, policy=new.to_json(), card=text), arguments.output)
    print("", *lines, "", sep="\n")
    if len(others) < other_count:
        print(f"What changes for {len(others):,} uploads, drawn at random from {other_count:,} stored without a label:")
    else:
        others += [record for _, record in labelled]
        print(f"What changes for the {len(others):,} stored uploads:")
    print(describe_changes(whole, new, others))
    print(f"\nWrote {arguments.output}. Stored rows stay as they are until you run `deepsift rescore`.")
    return DONE


def train(arguments: argparse.Namespace) -> int:
    work = arguments.work_dir or Path(f"{arguments.output.rpartition('://')[2].rstrip('/')}.work")
    if folders := [name for name in arguments.labels if storage.is_remote(name) or os.path.isdir(name)]:
        from deepsift.pipelines.commands.decided_training import train_on_decisions

        if len(arguments.labels) > 1:
            raise UsageError(f"{folders[0]} is a results folder, which takes no other labels beside it")
        return train_on_decisions(arguments, storage.absolute(folders[0]), work)
    if arguments.group_by:
        raise UsageError("--group-by is for a results folder; files of labels have the column 'group'")
    return _train_networks(arguments, work)


def _train_networks(arguments: argparse.Namespace, work: Path) -> int:
    from deepsift.training.plan import TrainingPlan
    from deepsift.training.recipes import PRESETS
    from deepsift.training.splits import split
    from deepsift.training.train import train_bundle
    from deepsift.training.workspace import Workspace

    given = load_bundle(arguments.models) if arguments.models else None
    if (base := given and without_heads(given)) is not given:
        print("What the bundle learnt from decisions fits only its present networks, and is left out.")
    recipe = replace(
        PRESETS[arguments.preset], effort=arguments.effort or (0.1 if base else 1.0), fine_tuning=bool(base)
    )
    examples, lost = with_originals(read_labels(map(Path, arguments.labels)), work / "originals")
    if not examples:
        raise LabelsError(f"training needs the originals, and all are gone or changed, such as {lost[0].uri}")
    if lost:
        print(f"Left out {len(lost):,} uploads that are gone or changed, such as {lost[0].uri}")
    learn_from, held_out = split(examples, arguments.held_out or (0.25 if base else 0.05), arguments.seed)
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


def _records(arguments: argparse.Namespace, examples: Sequence[Example], models: str, scans: str) -> list[Scanned]:
    """Each example with its record under the bundle: from --results if it is there, or else scanned into `scans`."""
    bundle = load_bundle(models)
    policy, versions = Policy.from_json(bundle.policy), model_versions(bundle)
    results = arguments.results and storage.absolute(arguments.results)
    stored = stored_records(results, examples, versions) if results else {}
    records = {example: apply_policy(record, policy) for example, record in stored.items()}
    due = [example for example in examples if example not in records]
    lost = [example for example in due if example.uri and (now := Upload.at(example.uri)) == Upload.missing(now.uri)]
    if due and not lost:
        job = job_from(argparse.Namespace(**vars(arguments) | {"models": models}), scans)
        records |= dict(scan_examples(job, due, policy, results))
        lost = [e for e in due if (found := records[e].content_sha256) and not e.may_be(found)]
    if lost:
        raise LabelsError(
            f"{len(lost):,} labelled uploads are gone or changed, such as {lost[0].location}; "
            f"pass as --results a folder that has their rows from the weights of {models}"
        )
    return [(example, records[example]) for example in examples]


def _cross_validated_rates(left_out: Sequence[Scanned], policy: Policy) -> list[str]:
    lines = []
    for part in slices(left_out):
        is_headline = part.by == ALL and part.score in (OVERALL, *policy.detectors)
        if (is_headline or (part.by, part.score) == ("kind", OVERALL)) and len(part.judged.scores):
            figures = measure(part.judged)
            rates = [
                f"{words} {with_interval(figures, rate)} of {figures[count]} {label}"
                for words, rate, count, label in (
                    ("false alarms", "false_alarm_rate", "real", "genuine"),
                    ("recall", "recall", "fake", "fakes"),
                )
                if figures[count]
            ]
            lines.append(f"{part.score if is_headline else part.value}, cross-validated: {', '.join(rates)}")
    return lines


def _command_line() -> str:
    """Without this machine's folders, since bundles get passed around."""
    return shlex.join(["deepsift", *(os.path.relpath(word) if os.path.isabs(word) else word for word in sys.argv[1:])])
