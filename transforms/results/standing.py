"""The decisions that hold, as copies are matched against them. They stay in Arrow, since there may be very many."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.results.decisions import DECISION_SCHEMA, Choice, identities, versions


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
        log = pa.concat_tables([DECISION_SCHEMA.empty_table(), *parts]).drop_columns(["note", "reviewer"])
        log = log.filter(~pc.field("is_note")).sort_by("decided_at").combine_chunks()
        names = ["uri", "source_version", "content_sha256"]
        if log["content_sha256"].null_count:
            known = pa.concat_tables(table.select(names) for table in (log, *hashed)).drop_null()
            found = known["content_sha256"].take(pc.index_in(versions(log), versions(known)))
            log = log.set_column(2, "content_sha256", pc.coalesce(log["content_sha256"], found))
        encoded = identities(log).combine_chunks().dictionary_encode()
        of_row, rows = encoded.indices.to_numpy(), np.arange(len(log))
        first, last = np.full(len(encoded.dictionary), 2 * len(log)), np.zeros(len(encoded.dictionary), int)
        np.minimum.at(first, of_row, rows + len(log) * pc.equal(log["uri"], "").to_numpy())
        np.maximum.at(last, of_row, rows)
        holds = pc.is_in(log["decision"].take(last), pa.array([Choice.FORGED.value, Choice.GENUINE.value])).to_numpy()
        first, last = first[holds] % max(len(log), 1), last[holds]
        held = encoded.dictionary.filter(holds)
        self._columns = [log[name].take(first if name in names else last).combine_chunks() for name in Standing._fields]
        self._places = {name: place for place, name in enumerate(held.to_pylist())}
        self.seen: pa.Array = held.filter(pc.invert(self._columns[-1]))  # and not only decided along with a copy

    def __len__(self) -> int:
        return len(self._places)

    def get(self, identity: str | None) -> Standing | None:
        place = self._places.get(identity)
        return None if place is None else Standing(*(column[place].as_py() for column in self._columns))
