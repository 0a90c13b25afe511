"""`deepsift decide`."""

import argparse
import collections
import os
from collections.abc import Iterator
from typing import NamedTuple

from deepsift.pipelines.commands.forget import names_of
from deepsift.pipelines.commands.results import results_folder
from deepsift.pipelines.exits import DONE, UsageError
from deepsift.pipelines.terminal import counted, warn
from deepsift.transforms.detectors.interface import known_detectors
from deepsift.transforms.results.decisions import LONGEST_NOTE, Choice
from deepsift.transforms.results.importing import Importer, Ruling, Scanned
from deepsift.transforms.sources import links, storage
from deepsift.transforms.sources.lists import Entry, read_list, unquoted
from deepsift.transforms.sources.upload import as_text

_WORDS = {**{choice.value: choice for choice in Choice}, "fake": Choice.FORGED, "real": Choice.GENUINE}
_WITHDRAWN = "withdrawn"


class _Line(NamedTuple):
    number: int
    row: Scanned
    ruling: Ruling


def decide(arguments: argparse.Namespace) -> int:
    importer, file = Importer(results_folder(arguments)), storage.absolute(arguments.decisions)
    entries = [entry._replace(attributes=_by_name(entry, file)) for entry in read_list(file)]
    if not any("decision" in entry.attributes for entry in entries):
        raise UsageError(f"{arguments.decisions} holds no decisions; it needs the columns 'uri' and 'decision'")
    lines, problems, undecided = [], [], 0
    for entry in entries:
        try:
            if line := _checked(entry, importer, os.path.dirname(file)):
                lines.append(line)
            undecided += not line and not entry.may_be_no_upload
        except UsageError as error:
            problems.append(f"line {entry.line}: {error}")
    for problem in (problems := [*problems, *_contradictions(lines)]):
        warn(f"{arguments.decisions}, {problem}")
    if problems:
        raise UsageError(f"nothing was stored; mend {counted(len(problems), 'line')} and run the command again")
    done = importer.store([(line.row, line.ruling) for line in lines])
    held = f"; {done.unchanged:,} held already" * bool(done.unchanged)
    print(f"Stored {counted(done.decisions, 'decision')} and {counted(done.notes, 'note')}{held}.")
    if undecided:
        print(f"Passed over {counted(undecided, 'line')} without a decision.")
    for uri in done.replaced:
        warn(f"{uri} was replaced after this decision; to decide on the new file, add its content_sha256")
    if done.decisions:
        print(f"Next, to match the copies that came earlier: deepsift rescore {arguments.results}")
    return DONE


def _by_name(entry: Entry, file: str) -> dict[str, str]:
    cells = {"_".join(name.lower().replace("-", " ").split()): value for name, value in entry.attributes.items()}
    if len(cells) < len(entry.attributes):
        raise UsageError(f"{file} has two columns of the same name")
    return cells


def _checked(entry: Entry, importer: Importer, folder: str) -> _Line | None:
    cells = collections.defaultdict(str, entry.attributes)
    word, untouched = cells["decision"].lower(), cells["untouched"].lower().replace(",", " ").replace(";", " ").split()
    if not word or (entry.may_be_no_upload and word not in _WORDS):
        return None
    if word not in _WORDS and word != _WITHDRAWN:
        raise UsageError(f"the decision is {cells['decision']!r}; write {', '.join(Choice)} or {_WITHDRAWN}")
    if untouched and not set(untouched) <= set(known := known_detectors()):
        raise UsageError(f"'untouched' is {cells['untouched']!r}; write any of {', '.join(known)}")
    if len(cells["note"]) > LONGEST_NOTE:
        raise UsageError(f"a note has at most {LONGEST_NOTE:,} characters")
    decision, sha256 = _WORDS.get(word), cells["content_sha256"].lower()
    parts = tuple(sorted(set(untouched))) if decision == Choice.FORGED else ()
    ruling = Ruling(decision, parts, cells["note"], cells["reviewer"], names_bytes=bool(sha256))
    return _Line(entry.line, _row_named(unquoted(entry.location), sha256, importer, folder), ruling)


def _row_named(given: str, sha256: str, importer: Importer, folder: str) -> Scanned:
    if not (rows := next(filter(None, map(importer.rows_named, _spellings(given, folder))), None)):
        raise UsageError(f"no upload is stored as {links.redacted(given)}")
    if sha256:
        rows = [row for row in rows if row.content_sha256 == sha256]
        if not rows:
            raise UsageError(f"no version of {links.redacted(given)} has this content_sha256")
    if len(uris := {row.uri for row in rows}) > 1:
        raise UsageError(f"the link has served several files; name one of {', '.join(sorted(uris))}")
    return rows[0]


def _spellings(given: str, folder: str) -> Iterator[str]:
    """A relative path starts from the table's folder, or else from the current one."""
    yield given
    if not (os.path.isabs(given) or ":" in given.partition("/")[0]):
        yield f"{folder}/{given}"
        yield from map(as_text, sorted(names_of(f"{folder}/{given}")))
    if links.is_link(given) or storage.is_supported(given):
        yield from map(as_text, sorted(names_of(given)))


def _contradictions(lines: list[_Line]) -> Iterator[str]:
    first: dict[str, _Line] = {}
    for line in lines:
        other = first.setdefault(line.row.identity, line)
        if (other.ruling.decision, other.ruling.untouched) != (line.ruling.decision, line.ruling.untouched):
            same = "the same upload" if other.row.uri == line.row.uri else "an upload with the same bytes"
            yield f"line {line.number}: line {other.number} decides otherwise on {same}"
