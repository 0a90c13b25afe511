"""Which items a moderator is offered, and in what order."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.pipelines.report.overview import outcomes, upload_days
from deepsift.pipelines.review.decided import Decided
from deepsift.pipelines.review.index import Snapshot
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.results.decisions import Choice
from deepsift.transforms.results.matches import any_in

UNDECIDED, ANY = "undecided", "any"
STATES = (UNDECIDED, *Choice, ANY)


@dataclass(frozen=True)
class Filters:
    state: str = UNDECIDED
    outcome: str = ""
    reason: str = ""
    media_type: str = ""
    name: str = ""
    attribute: str = ""  # a part of a key or of a value, or a part of a key, = and a whole value
    since: date | None = None
    until: date | None = None


def queue(decided: Decided, filters: Filters, also: Sequence[int] = ()) -> Array:
    """A row for each item of which some copy passes the filters, the most suspect first.

    An item is left out if its leader is there. `also` pass in any state.
    """
    snapshot = decided.snapshot
    states = np.full(len(snapshot.keys), filters.state in (UNDECIDED, ANY))
    states[list(decided.decisions)] = [filters.state in (found.decision, ANY) for found in decided.decisions.values()]
    states[list(also)] = True
    is_wanted = states[snapshot.items] | (decided.is_new_copy & (filters.state == UNDECIDED))
    rows = snapshot.leading_rows(is_wanted & passes(snapshot.rows, filters))
    items, is_listed = snapshot.items[rows], np.zeros(len(snapshot.keys), bool)
    is_listed[items] = True
    leaders = decided.leaders[items]
    return np.asarray(rows[(leaders == items) | ~is_listed[leaders] | np.isin(items, also)])


def neighbours(decided: Decided, filters: Filters, item: int | None, *, backwards: bool, wraps: bool) -> Array:
    """The items that follow one in the queue, from the place that it has or had before it was decided."""
    items = decided.snapshot.items[queue(decided, filters, [] if item is None else [item])]
    if not len(places := np.flatnonzero(items == item)):
        return np.asarray(items)
    before, after = items[: places[0]], items[places[0] + 1 :]
    return np.asarray(before[::-1] if backwards else np.concatenate([after, before]) if wraps else after)


def passes(rows: pa.Table, filters: Filters) -> Array:
    """For each row, whether it passes every filter but the state."""
    is_wanted = np.ones(len(rows), bool)
    if filters.outcome:
        is_wanted &= _mask(pc.equal(outcomes(rows), filters.outcome))
    if filters.media_type:
        is_wanted &= _mask(pc.equal(rows["media_type"], filters.media_type))
    if filters.name:
        is_wanted &= _mask(_contains(rows["uri"], filters.name))
    if filters.since:
        is_wanted &= _mask(pc.greater_equal(upload_days(rows), filters.since))
    if filters.until:
        is_wanted &= _mask(pc.less_equal(upload_days(rows), filters.until))
    if filters.reason:
        is_wanted &= any_in(rows["reasons"], pc.equal(pc.list_flatten(rows["reasons"]), filters.reason))
    if filters.attribute:
        is_wanted &= _has_attribute(rows["attributes"], filters.attribute)
    return is_wanted


def listed(decided: Decided, rows: Array) -> list[dict[str, Any]]:
    """What the list shows of each row."""
    snapshot = decided.snapshot
    table, items = snapshot.rows.take(rows), snapshot.items[rows].tolist()
    table = table.select(["uri", "score", "reasons", "media_type"]).append_column("outcome", outcomes(table))
    copies = np.maximum(snapshot.copies, np.bincount(decided.leaders, snapshot.copies, len(snapshot.keys)).astype(int))
    return [
        row | {"key": snapshot.keys[item].as_py(), "copies": copies[item], "decided": decided.decisions.get(item)}
        for row, item in zip(table.to_pylist(), items, strict=True)
    ]


@functools.lru_cache(1)  # every window asks every few seconds
def flags_waiting(decided: Decided) -> int:
    items = decided.snapshot.items
    is_waiting = (decided.is_undecided[items] | decided.is_new_copy) & passes(
        decided.snapshot.rows, Filters(outcome="flagged")
    )
    return len(np.unique(items[is_waiting]))


def rows_of_items(snapshot: Snapshot, items: Iterable[int]) -> Array:
    """The most suspect copy of each."""
    is_chosen = np.zeros(len(snapshot.keys), bool)
    is_chosen[list(items)] = True
    return snapshot.leading_rows(is_chosen[snapshot.items])


def _has_attribute(attributes: pa.ChunkedArray, wanted: str) -> Array:
    keys, values = (pc.struct_field(pc.list_flatten(attributes), name) for name in ("key", "value"))
    matches = pc.or_(_contains(keys, wanted), _contains(values, wanted))
    if "=" in wanted:  # account 1 is not account 12
        key, _, value = (part.strip() for part in wanted.partition("="))
        is_value = pc.equal(pc.utf8_lower(values), pc.utf8_lower(value))
        matches = pc.or_(matches, pc.and_(_contains(keys, key), is_value) if value else _contains(keys, key))
    return any_in(attributes, matches)


def _contains(texts: pa.ChunkedArray, part: str) -> pa.ChunkedArray:
    return pc.match_substring(texts, part, ignore_case=True)


def _mask(condition: pa.ChunkedArray) -> Array:
    return np.asarray(condition.fill_null(False).to_numpy())
