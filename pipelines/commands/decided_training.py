"""`deepsift train` on a results folder."""

import argparse
import contextlib
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import cv2
import joblib
from tqdm import tqdm

from deepsift.pipelines.exits import DONE, UsageError
from deepsift.pipelines.review.decided import DecisionLog
from deepsift.pipelines.review.index import Index
from deepsift.pipelines.review.lessons import Lesson, lessons_of
from deepsift.pipelines.terminal import warn
from deepsift.serving.bundle import STARTER, Bundle
from deepsift.training import card
from deepsift.training.decisions.bundles import DECIDED_UNTIL
from deepsift.training.decisions.features import LIMITS, Described, Describer, detectors_with_heads
from deepsift.training.decisions.fitting import Case
from deepsift.training.decisions.trial import FEWEST_FORGED, FEWEST_ORDINARY, REQUIREMENT, improved
from deepsift.training.labels import LabelsError
from deepsift.training.originals import with_originals
from deepsift.training.workspace import Workspace
from deepsift.transforms.bundles import load_bundle, save_bundle
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.verdicts.policy import FLAGGED_FROM
from deepsift.transforms.work import model_version, model_versions

_ONLY_FOR_LABELS = ("branch", "effort", "held_out")
_USUAL_GROUP = "account"
_MOST_THREADS = 8


def train_on_decisions(arguments: argparse.Namespace, results: str, work: Path) -> int:
    if given := [name for name in _ONLY_FOR_LABELS if getattr(arguments, name)]:
        raise UsageError(f"--{given[0].replace('_', '-')} is for files of labels, and not for a results folder")
    if storage.absolute(arguments.output) == results:
        raise UsageError("the bundle needs a folder of its own as --output")
    old, key = load_bundle(arguments.models or STARTER), arguments.group_by or _USUAL_GROUP
    lessons = _lessons(results, key, old)
    rows = [row for lesson in lessons for row in lesson.copies]
    if not any(pair.key == key for row in rows for pair in row.attributes):
        if arguments.group_by:
            raise UsageError(f"no decided upload has the attribute {key}")
        warn("no upload names its account, so one person may be on both sides and flatter the result; use --group-by")
    if not {row.model_version for row in rows} & set(model_versions(old)):
        warn(f"other weights scanned these uploads, but the old bundle here is {arguments.models or STARTER}")
    workspace = Workspace(work / "decided")
    _cases(lessons, old, workspace)
    lessons = _lessons(results, key, old)  # without what was erased or undone meanwhile
    cases = _cases(lessons, old, workspace)
    if not arguments.work_dir:  # no erasure would reach it
        shutil.rmtree(workspace.folder)
        with contextlib.suppress(OSError):
            work.rmdir()
    if len(cases) < len(lessons):
        print(f"Left out {len(lessons) - len(cases):,} of {len(lessons):,} uploads: gone, changed or unreadable.")
    if undecided := sum(lesson.decided_at is None for lesson in lessons):
        print(
            f"Too few decisions are on ordinary uploads, so {undecided:,} undecided ones count as genuine. Any forgery "
            "among them raises the thresholds: decide them under Random sample in `deepsift review`."
        )
    bundle, lines = improved(old, cases, arguments.false_alarm_rate)
    until = max(lesson.decided_at for lesson in lessons if lesson.decided_at)
    command = f"deepsift train RESULTS --false-alarm-rate {arguments.false_alarm_rate:g}"  # names none of the folders
    text = card.with_section(old.card, "Learning from decisions", command, lines)
    settings = {**bundle.settings, DECIDED_UNTIL: until.isoformat()}
    save_bundle(replace(bundle, settings=settings, card=text), arguments.output)
    print(*lines, f"Wrote {arguments.output}, with its thresholds set. Scan with it as --models.", sep="\n")
    return DONE


def _lessons(results: str, group_by: str, old: Bundle) -> list[Lesson]:
    index = Index(results)
    index.refresh()
    if index.problem:
        raise OSError(index.problem)
    if not len(index.snapshot.keys):
        raise UsageError(f"{results} holds no results")
    lessons = lessons_of(DecisionLog(results).read(index.snapshot), group_by)
    forged = [lesson for lesson in lessons if lesson.example.is_fake]
    ordinary = sum(lesson.is_ordinary for lesson in lessons)
    if len(forged) < FEWEST_FORGED or ordinary < FEWEST_ORDINARY:
        raise LabelsError(
            f"the decisions are too few: {REQUIREMENT}, and without copies there are {len(forged):,} and {ordinary:,}"
        )
    if not any(_is_new(lesson, old) for lesson in forged):
        raise LabelsError("the old bundle has learnt from all of these forgeries, so none is left to compare it on")
    return lessons


def _is_new(lesson: Lesson, old: Bundle) -> bool:
    until = old.settings.get(DECIDED_UNTIL)
    return not (until and lesson.decided_at) or lesson.decided_at > datetime.fromisoformat(until)


def _cases(lessons: Sequence[Lesson], old: Bundle, workspace: Workspace) -> list[Case]:
    """Of those whose original is there. Each is looked at once, however often the command is stopped."""
    describer, looking, version = Describer(old), detectors_with_heads(old), model_version(old)
    cv2.setNumThreads(1)

    def described(lesson: Lesson) -> Described | None:
        first = lesson.copies[0]
        name = first.content_sha256 or (first.uri, first.source_version)
        with contextlib.suppress(FileNotFoundError):
            return workspace.remember("features", (name, version, LIMITS), lambda: look(lesson))
        return None

    def look(lesson: Lesson) -> Described | None:
        for row in lesson.copies:
            if row.content_sha256 or Upload.at(row.uri).version == row.source_version:
                with tempfile.TemporaryDirectory(prefix="deepsift-") as scratch:
                    found, _ = with_originals([replace(lesson.example, uri=row.uri, path=Path(row.uri))], Path(scratch))
                    if found:
                        return describer.describe(found[0].path)
        raise FileNotFoundError  # which is not remembered, since it may come back

    with contextlib.closing(describer.decoder), ThreadPoolExecutor(min(_MOST_THREADS, joblib.cpu_count())) as pool:
        found = list(tqdm(pool.map(described, lessons), "uploads", len(lessons), disable=None, leave=False))
    return [
        Case(
            lesson.example,
            seen,
            lesson.is_ordinary,
            any(entry.score >= FLAGGED_FROM for entry in lesson.copies[0].scores if entry.branch not in looking),
            _is_new(lesson, old),
        )
        for lesson, seen in zip(lessons, found, strict=True)
        if seen
    ]
