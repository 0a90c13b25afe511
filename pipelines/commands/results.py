"""The commands that work on a results folder."""

import argparse

from deepsift.pipelines.commands.notify import notify_from, send_the_rest
from deepsift.pipelines.exits import DONE, UsageError
from deepsift.pipelines.terminal import warn
from deepsift.transforms.results import compaction
from deepsift.transforms.results.delivery import Sender
from deepsift.transforms.results.layout import result_files
from deepsift.transforms.sources import storage


def compact(arguments: argparse.Namespace) -> int:
    done = compaction.compact(results_folder(arguments, may_be_empty=True))
    print(f"Merged {done.files_merged:,} files into {done.files_written:,}")
    print(f"Dropped {done.rows_dropped:,} superseded rows")
    return DONE


def rescore(arguments: argparse.Namespace) -> int:
    from deepsift.transforms.bundles import load_bundle
    from deepsift.transforms.results import rescoring

    folder, notify = results_folder(arguments), notify_from(arguments)
    try:
        done = rescoring.rescore(folder, load_bundle(arguments.models), notify)
    except rescoring.OtherWeightsError as error:
        raise UsageError(error) from None
    print(f"Rescored {done.rescored:,} uploads; {done.verdicts_changed:,} verdicts changed")
    if done.of_other_weights:
        print(f"Left {done.of_other_weights:,} rows of other weights as they are")
    return send_the_rest(Sender(folder, notify.receiver, warn).start()) if notify else DONE


def report(arguments: argparse.Namespace) -> int:
    from deepsift.pipelines.report.page import render_report

    page = render_report(results_folder(arguments), arguments.models, arguments.top, images=not arguments.no_images)
    storage.write_atomically(storage.absolute(arguments.output), page.encode())
    print(f"Wrote {arguments.output}")
    return DONE


def results_folder(arguments: argparse.Namespace, *, may_be_empty: bool = False) -> str:
    folder = storage.absolute(arguments.results)
    if not result_files(folder) and not (may_be_empty and storage.filesystem(folder).isdir(folder)):
        raise UsageError(f"{arguments.results} holds no results")
    return folder
