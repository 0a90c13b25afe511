"""The commands that work on a results folder."""

import argparse

from deepsift.pipelines.commands.notify import notify_from, send_the_rest
from deepsift.pipelines.exits import DONE, UsageError
from deepsift.pipelines.terminal import warn
from deepsift.transforms.common.record import Record
from deepsift.transforms.results import compaction
from deepsift.transforms.results.delivery import Sender
from deepsift.transforms.results.layout import result_files
from deepsift.transforms.sources import links, storage
from deepsift.transforms.sources.upload import as_text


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
        done = rescoring.rescore(folder, load_bundle(arguments.models) if arguments.models else None, notify)
    except rescoring.OtherWeightsError as error:
        raise UsageError(error) from None
    print(f"Rescored {done.rescored:,} uploads; {done.verdicts_changed:,} verdicts changed")
    if done.of_other_weights:
        print(f"Left the scores of {done.of_other_weights:,} rows of other weights as they are")
    return send_the_rest(Sender(folder, notify.receiver, warn).start()) if notify else DONE


def report(arguments: argparse.Namespace) -> int:
    from deepsift.pipelines.report.page import render_case, render_report

    if arguments.uri is None and not arguments.output:
        raise UsageError("say where to write the report, with --output FILE")
    folder, images, file = results_folder(arguments), not arguments.no_images, arguments.output
    if arguments.uri is None:
        page = render_report(folder, arguments.models, arguments.top, images=images)
    else:
        record = _record_named(folder, arguments.uri)
        page = render_case(folder, record, arguments.models, images=images)
        file = file or f"case-{record.scan_id[:12]}.html"
    storage.write_atomically(storage.absolute(file), page.encode())
    print(f"Wrote {file}")
    return DONE


def _record_named(folder: str, given: str) -> Record:
    from deepsift.pipelines.commands.forget import names_of
    from deepsift.pipelines.report.appeal import records_named

    records = records_named(folder, set(map(as_text, names_of(given))))
    records = [record for record in records if record.uri == given] or records
    if not records:
        raise UsageError(f"no upload is stored as {links.redacted(given)}")
    if len(records) > 1:
        raise UsageError(f"--uri fits several uploads; name one of {', '.join(record.uri for record in records)}")
    return records[0]


def results_folder(arguments: argparse.Namespace, *, may_be_empty: bool = False) -> str:
    folder = storage.absolute(arguments.results)
    if not result_files(folder) and not (may_be_empty and storage.filesystem(folder).isdir(folder)):
        raise UsageError(f"{arguments.results} holds no results")
    return folder
