"""The decisions that hold, as copies are matched against them. They stay in Arrow, since there may be very many."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.results.decisions import DECISION_SCHEMA, Choice, identities, identity, versions

NAMES = ["uri", "source_version", "content_sha256"]
COLUMNS = [*NAMES, "decision", "untouched", "decided_at", "is_note", "is_along"]

_ROWS_AT_ONCE = 4096


class Standing(NamedTuple):
    """The latest decision on some bytes, under the name of the first upload that was decided with them."""

    uri: str  # empty once the upload is erased
    source_version: str
    decision: str
    untouched: list[str]
    decided_at: datetime
    is_along: bool


class Standings:
    """The forged and the genuine uploads, by their `identity`."""

    def __init__(self, parts: Iterable[pa.Table], hashed: Iterable[pa.Table] = ()) -> None:
        """`hashed` are rows that tell the hash of a version which was decided without one."""
        log = pa.concat_tables(
            [DECISION_SCHEMA.empty_table().select(COLUMNS), *(part.select(COLUMNS) for part in parts)]
        )
        if log["content_sha256"].null_count:
            known = pa.concat_tables(table.select(NAMES) for table in (log, *hashed)).drop_null()
            found = known["content_sha256"].take(pc.index_in(versions(log), versions(known)))
            log = log.set_column(
                COLUMNS.index("content_sha256"), "content_sha256", pc.coalesce(log["content_sha256"], found)
            )
        rows = pc.sort_indices(log["decided_at"]).to_numpy().astype(np.int64)
        rows = rows[~log["is_note"].to_numpy()[rows]]
        self._log = log
        # Python's hash is salted, so no two names can be made to share one.
        keys = np.concatenate([np.empty(0, np.int64), *map(_hashes, log.to_batches(_ROWS_AT_ONCE))])
        latest, named = rows[::-1], rows[np.argsort(pc.equal(log["uri"], "").to_numpy()[rows], kind="stable")]
        self._keys, places = np.unique(keys[latest], return_index=True)
        last, first = latest[places], named[np.unique(keys[named], return_index=True)[1]]
        holds = pc.is_in(log["decision"], pa.array([Choice.FORGED.value, Choice.GENUINE.value])).to_numpy()[last]
        self._keys, self._first, self._last = self._keys[holds], first[holds], last[holds]

    def __len__(self) -> int:
        return len(self._keys)

    def get(self, name: str | None) -> Standing | None:
        place = self._keys.searchsorted(hash(name))
        if place == len(self) or self._keys[place] != hash(name):
            return None
        first, last = (self._log.slice(rows[place], 1).to_pylist()[0] for rows in (self._first, self._last))
        if name != identity(*(first[column] for column in NAMES)):
            return None
        return Standing(*((first if column in NAMES else last)[column] for column in Standing._fields))

    def seen(self) -> pa.ChunkedArray:
        """The identities of those that were not merely decided along with a copy."""
        return identities(self._log.take(self._last).filter(~pc.field("is_along")))


def _hashes(rows: pa.RecordBatch) -> Array:
    return np.fromiter(map(hash, identities(rows).to_pylist()), np.int64)
