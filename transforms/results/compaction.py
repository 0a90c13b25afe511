"""Merging small result files and dropping superseded rows.

A row is dropped only for a newer one, or for its copy in a file with a later name. A merged file is
named after every file that was seen, and written before its parts are deleted. So a kill, a scan or
a second compaction can leave a row twice for a while, but never loses it.
"""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.results.current import SCAN_KEYS, is_newest
from deepsift.transforms.results.files import read_file, write_file
from deepsift.transforms.results.layout import new_file
from deepsift.transforms.results.reader import read_files
from deepsift.transforms.results.sweep import sweep
from deepsift.transforms.results.tombstones import obeying_erasures
from deepsift.transforms.sources import storage

_ROWS_PER_FILE = 100_000
_BYTES_PER_FILE = 256 * 2**20  # in memory


@dataclass
class Compaction:
    files_merged: int = 0
    files_written: int = 0
    rows_dropped: int = 0


class _Part(NamedTuple):
    uri: str
    keep: Array


def compact(output: str) -> Compaction:
    parts = _survey(output)
    last = max((part.uri for part in parts), key=os.path.basename, default=None)
    done = Compaction()
    for folder, in_folder in itertools.groupby(parts, key=lambda part: os.path.dirname(part.uri)):
        untidy = [part for part in in_folder if len(part.keep) < _ROWS_PER_FILE / 2 or not part.keep.all()]
        for merged, table in _merge(untidy):
            if len(merged) == 1 and merged[0].keep.all():
                continue
            with obeying_erasures(output) as erasures:
                if len(kept := erasures.spared(table)):
                    write_file(new_file(folder, after=last), kept)
                    done.files_written += 1
            for part in merged:
                storage.delete(part.uri)
                done.files_merged += 1
                done.rows_dropped += int((~part.keep).sum())
    sweep(output)
    return done


def _survey(output: str) -> list[_Part]:
    """Every file, in the order of their names, with the rows of it that win."""
    uris, lengths, keys = [], [], []
    files = read_files(output, SCAN_KEYS)
    while batch := list(itertools.islice(files, 512)):
        uris += [uri for uri, _ in batch]
        lengths += [len(table) for _, table in batch]
        keys.append(pa.concat_tables(table for _, table in batch).combine_chunks())
    if not uris:
        return []
    ranks = np.argsort(np.argsort(uris))
    order = np.argsort(np.repeat(ranks, lengths), kind="stable")
    keep = np.empty(len(order), bool)
    keep[order] = is_newest(pa.concat_tables(keys).take(order))
    return sorted(map(_Part, uris, np.split(keep, np.cumsum(lengths)[:-1])), key=lambda part: part.uri)


def _merge(parts: list[_Part]) -> Iterator[tuple[list[_Part], pa.Table]]:
    merged, tables, rows, size = [], [], 0, 0
    for part in parts:
        try:
            table = read_file(part.uri).filter(part.keep)
        except FileNotFoundError:  # another compaction took it
            continue
        merged.append(part)
        tables.append(table)
        if len(merged) % 256 == 0:  # thousands of tiny tables weigh more than their rows
            tables[-256:] = [pa.concat_tables(tables[-256:]).combine_chunks()]
        rows, size = rows + len(table), size + table.nbytes
        if rows >= _ROWS_PER_FILE or size >= _BYTES_PER_FILE:
            yield merged, pa.concat_tables(tables)
            merged, tables, rows, size = [], [], 0, 0
    if merged:
        yield merged, pa.concat_tables(tables)
