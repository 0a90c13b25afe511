"""Which items a moderator is offered, and in what order."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.pipelines.report.overview import outcomes, upload_days
from deepsift.pipelines.review.index import Snapshot
from deepsift.transforms.arrays import Array
from deepsift.transforms.results.decisions import Choice, Decision

UNDECIDED, ANY = "undecided", "any"
STATES = (UNDECIDED, *Choice, ANY)


@dataclass(frozen=True)
class Filters:
    state: str = UNDECIDED
    outcome: str = ""
    reason: str = ""
    media_type: str = ""
    name: str = ""
    attribute: str = ""  # KEY or KEY=VALUE
    since: date | None = None
    until: date | None = None


def queue(snapshot: Snapshot, decisions: Mapping[int, Decision], filters: Filters) -> Array:
    """A row for each item of which some copy passes the filters, the most suspect first."""
    rows, is_wanted = snapshot.rows, np.ones(len(snapshot.rows), bool)
    if filters.state == UNDECIDED:
        is_wanted &= ~rows_of_items(snapshot, (item for item, found in decisions.items() if found.decision))
    elif filters.state != ANY:
        is_wanted &= rows_of_items(snapshot, (item for item, d in decisions.items() if d.decision == filters.state))
    if filters.outcome:
        is_wanted &= _mask(pc.equal(outcomes(rows), filters.outcome))
    if filters.media_type:
        is_wanted &= _mask(pc.equal(rows["media_type"], filters.media_type))
    if filters.name:
        is_wanted &= _mask(pc.match_substring(rows["uri"], filters.name, ignore_case=True))
    if filters.since:
        is_wanted &= _mask(pc.greater_equal(upload_days(rows), filters.since))
    if filters.until:
        is_wanted &= _mask(pc.less_equal(upload_days(rows), filters.until))
    if filters.reason:
        is_wanted &= _any_in(rows["reasons"], pc.equal(pc.list_flatten(rows["reasons"]), filters.reason))
    if filters.attribute:
        is_wanted &= _has_attribute(rows["attributes"], filters.attribute)
    return snapshot.leading_rows(is_wanted)


def random_sample(snapshot: Snapshot, decisions: Mapping[int, Decision], count: int) -> Array:
    """Rows of the next items to draw. Their keys are hashes, so the order is random, and the same in every window.

    An item that was decided in the queue is drawn like any other. Passing it by would leave the sample
    without the most suspect uploads.
    """
    drawn = [item for item, found in decisions.items() if found.decision and found.in_sample]
    if not len(snapshot.keys):
        return np.empty(0, int)
    first = pc.bottom_k_unstable(snapshot.keys, count + len(drawn)).to_numpy()
    rows = snapshot.leading_rows(rows_of_items(snapshot, first[~np.isin(first, drawn)][:count]))
    return np.asarray(rows[pc.sort_indices(snapshot.keys.take(snapshot.items[rows])).to_numpy()])


def listed(snapshot: Snapshot, decisions: Mapping[int, Decision], rows: Array) -> list[dict[str, Any]]:
    """What the list shows of each row."""
    table, items = snapshot.rows.take(rows), snapshot.items[rows].tolist()
    table = table.select(["uri", "score", "reasons", "media_type"]).append_column("outcome", outcomes(table))
    return [
        row | {"key": snapshot.keys[item].as_py(), "copies": snapshot.copies[item], "decided": decisions.get(item)}
        for row, item in zip(table.to_pylist(), items, strict=True)
    ]


def rows_of_items(snapshot: Snapshot, items: Iterable[int]) -> Array:
    """For each row, whether it is a copy of one of these."""
    is_chosen = np.zeros(len(snapshot.keys), bool)
    is_chosen[list(items)] = True
    return np.asarray(is_chosen[snapshot.items])


def _has_attribute(attributes: pa.ChunkedArray, wanted: str) -> Array:
    key, has_value, value = (part.strip() for part in wanted.partition("="))
    pairs = pc.list_flatten(attributes)
    matches = pc.equal(pc.struct_field(pairs, "key"), key)
    return _any_in(
        attributes, pc.and_(matches, pc.equal(pc.struct_field(pairs, "value"), value)) if has_value else matches
    )


def _any_in(lists: pa.ChunkedArray, matches: pa.ChunkedArray) -> Array:
    """For each list, whether any of its elements matches."""
    found = np.zeros(len(lists), bool)
    found[pc.list_parent_indices(lists).filter(matches).to_numpy()] = True
    return found


def _mask(condition: pa.ChunkedArray) -> Array:
    return np.asarray(condition.fill_null(False).to_numpy())
