"""`deepsift check`: verdicts on the terminal. It runs no pipeline and stores nothing."""

import argparse
import shutil
import textwrap
from collections.abc import Iterator

from deepsift.pipelines.commands.settings import settings_from, warn_of_missing_detectors
from deepsift.pipelines.exits import DONE, WORK_REMAINS, cause_of
from deepsift.pipelines.report import wording
from deepsift.pipelines.terminal import printable, score_text, warn
from deepsift.serving.errors import ModelError
from deepsift.transforms.common.record import Record, to_json
from deepsift.transforms.media.sandbox.process import SandboxError
from deepsift.transforms.scanner import shared_scanner
from deepsift.transforms.sources.listing import Unlisted, merged_uploads, resolve_input
from deepsift.transforms.sources.storage import InputError

_STRETCHES_SHOWN = 5
_WIDEST = 100


def check(arguments: argparse.Namespace) -> int:
    inputs = [resolve_input(given) for given in arguments.inputs]
    scanner, status, found = shared_scanner(settings_from(arguments)), DONE, None
    warn_of_missing_detectors(arguments, scanner.work)
    for found in merged_uploads(inputs):
        try:
            if isinstance(found, Unlisted):
                raise OSError(found.reason)
            record = scanner.scan(found)
        except (ModelError, SandboxError):
            raise
        except Exception as error:
            warn(f"not checked: {found.uri}: {cause_of(error)}")
            status = WORK_REMAINS
        else:
            print(to_json(record) if arguments.json else describe(record), flush=True)
    if found is None:
        raise InputError(f"there are no files in {', '.join(arguments.inputs)}")
    return status


def describe(record: Record) -> str:
    score = "" if record.score is None else f", score {score_text(record.score)}"
    width = min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)
    lines = [wording.why(record), *_findings(record), *wording.how_far_to_trust(record)]
    body = (textwrap.fill(printable(line), width, initial_indent="  ", subsequent_indent="    ") for line in lines)
    return "\n".join([f"{printable(record.uri)}: {record.outcome.replace('_', ' ')}{score}", *body, ""])


def _findings(record: Record) -> Iterator[str]:
    for detector, facts in wording.facts_by_detector(record).items():
        score = record.branch_score(detector)
        reasons = [entry.reason for entry in record.abstentions if entry.branch == detector and not entry.signal]
        suspect = [part for part in record.segments if part.branch == detector and not part.signal and part.end_seconds]
        times = [f"{part.start_seconds:.1f} to {part.end_seconds:.1f} s" for part in suspect[:_STRETCHES_SHOWN]]
        times += [f"and {len(suspect) - len(times):,} more"] * (len(suspect) > len(times))
        parts = [f"not judged ({', '.join(reasons).replace('_', ' ')})"] * bool(reasons)
        if score is not None:
            parts = [score_text(score) + f", suspect from {', '.join(times)}" * bool(times)]
        parts += [f"{fact.name.replace('_', ' ')}: {wording.fact_value(fact)}" for fact in facts]
        if parts:
            yield f"- {detector}: {'; '.join(parts)}"
