"""The order of a queue, and giving the copies of one upload a single slot in it."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import Segment
from deepsift.transforms.fingerprints.comparison import compare
from deepsift.transforms.fingerprints.index import Index, search_keys
from deepsift.transforms.results import matches

COMPARED_COLUMNS = ["fingerprint", "segments"]

_RECENT = 32  # leaders, whose index is quick to build again


def with_ranks(table: pa.Table) -> pa.Table:
    """In place of the facts: each row's `rank` in a queue, and the `original` that a known forgery copies.

    Known forgeries come first, whatever their score. A cleared copy ranks below every flag.
    """
    scores, is_known = table["score"].fill_null(-1).to_numpy(), matches.are_known_forgeries(table)
    ranks = np.where(is_known, 3 + scores, np.where(matches.have_fact(table, matches.CLEARED), scores / 2.1, scores))
    originals = np.full(len(table), None, object)
    for row, facts in zip(np.flatnonzero(is_known), table["facts"].filter(is_known).to_pylist(), strict=True):
        if uri := (found := matches.stored_facts(facts)).get(matches.COPY_OF):
            originals[row] = f"{uri}\0{found[matches.VERSION]}"
    ranked = table.drop_columns("facts").append_column("rank", pa.array(ranks, pa.float64()))
    return ranked.append_column("original", pa.array(originals, pa.string()))


def first_alike(values: pa.ChunkedArray) -> Array:
    """For each value, the place of the first that equals it. A null equals no other."""
    codes = values.combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy()
    _, first, kinds = np.unique(codes, return_index=True, return_inverse=True)
    return np.where(codes < 0, np.arange(len(codes)), first[kinds])


class _Leader(NamedTuple):
    name: str
    fingerprint: bytes
    keys: bytes
    flagged: list[Segment]


class NearCopies:
    """Uploads join the first one that they are wholly a copy of. They are never compared with its other followers."""

    def __init__(self) -> None:
        self.leader_of: dict[str, str] = {}  # of every upload that was added, which may be itself
        self._indexed: list[_Leader] = []
        self._recent: list[_Leader] = []
        self._index = self._recent_index = Index([])

    def add(self, name: str, row: Mapping[str, Any]) -> str:
        """Gives its leader. The row has the `COMPARED_COLUMNS`, and the most suspect should come first."""
        self.leader_of[name] = self._followed_by(row["fingerprint"]) or name
        if self.leader_of[name] == name and (keys := search_keys(row["fingerprint"])):
            flagged = [Segment(**segment) for segment in row["segments"] if not segment["signal"]]
            self._recent.append(_Leader(name, row["fingerprint"], keys, flagged))
            if len(self._recent) >= _RECENT:
                self._index_all([*self._indexed, *self._recent])
            self._recent_index = Index([leader.keys for leader in self._recent])
        return self.leader_of[name]

    def keep_only(self, names: Collection[str]) -> None:
        """The followers of a leader that goes must be added again."""
        self.leader_of = {name: to for name, to in self.leader_of.items() if name in names and to in names}
        leaders = [*self._indexed, *self._recent]
        if len(kept := [leader for leader in leaders if leader.name in names]) < len(leaders):
            self._index_all(kept)

    def _index_all(self, leaders: list[_Leader]) -> None:
        self._indexed, self._index = leaders, Index([leader.keys for leader in leaders])
        self._recent, self._recent_index = [], Index([])

    def _followed_by(self, fingerprint: bytes | None) -> str | None:
        for leaders, index in (self._indexed, self._index), (self._recent, self._recent_index):
            for leader in (leaders[place] for place, _ in index.candidates(fingerprint)):
                match = compare(fingerprint, leader.fingerprint, leader.flagged)
                if match and match.is_copy and match.is_covered:  # so either decision would hold for it
                    return leader.name
        return None
