"""Rows with real fingerprints, and deciding on them as a platform does."""

import functools
from datetime import UTC, datetime

from deepsift.transforms.common.record import from_table
from deepsift.transforms.fingerprints.fingerprinter import Fingerprinter
from deepsift.transforms.media.values import Sound
from deepsift.transforms.results.importing import Importer, Ruling
from deepsift.transforms.results.known import Known
from deepsift.transforms.results.reader import read_results
from deepsift.transforms.results.recognition import recognised
from tests import media
from tests.records import judged


@functools.cache
def _fingerprint(is_reversed):
    fingerprinter = Fingerprinter()
    fingerprinter.on_sound(Sound(0, media.speech(5)[:: -1 if is_reversed else 1].copy()), 0)
    return fingerprinter.finish()


def voice(name, logit=0, *, other=False, **columns):
    """Whatever their bytes, all such rows have the same sound, or else the same `other` one."""
    defaults = {"fingerprint": _fingerprint(other), "duration_seconds": 5.0, "scanned_at": datetime.now(UTC)}
    return judged(name, logit, **defaults | columns)


def decide(output, **decisions):
    importer = Importer(output)
    rows = (importer.rows_named(f"/uploads/{name}")[0] for name in decisions)
    importer.store([(row, Ruling(said, (), "", "", True)) for row, said in zip(rows, decisions.values(), strict=True)])


def matched(output, row):
    return recognised(row, Known(output).refresh())


def current(output):
    return {row.uri.rpartition("/")[2]: row for row in from_table(read_results(output))}
