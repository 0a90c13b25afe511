"""What a row says of the decided upload that it matches."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import Record

KNOWN_FORGERY = "known_forgery"  # a reason; the rest are facts
COPY_OF, RESEMBLES, CLEARED = "copy_of", "resembles", "cleared"
SECONDS, ORIGINAL_SECONDS = "match_seconds", "match_original_seconds"
VERSION, DECIDED_AT = "match_version", "match_decided_at"

OF_THE_OTHER = frozenset({COPY_OF, RESEMBLES, SECONDS, ORIGINAL_SECONDS, VERSION, DECIDED_AT})  # erased with it
MATCH_FACTS = OF_THE_OTHER | {CLEARED}

Facts = Mapping[str, str]


def facts_of(record: Record) -> Facts:
    return {fact.name: fact.value for fact in record.facts}


def stored_facts(facts: Iterable[Mapping[str, str]]) -> Facts:
    return {fact["name"]: fact["value"] for fact in facts}


def matched_uri(facts: Facts) -> str | None:
    return facts.get(COPY_OF) or facts.get(RESEMBLES)


def stretch(facts: Facts, name: str) -> tuple[float, float] | None:
    start, _, end = facts.get(name, "").partition("-")
    return (float(start), float(end)) if end else None


def is_marked(record: Record) -> bool:
    """Whether a decision has flagged or cleared it."""
    return KNOWN_FORGERY in record.reasons or record.fact(CLEARED) is not None


def without_facts(record: Record, names: frozenset[str]) -> Record:
    return replace(record, facts=[fact for fact in record.facts if fact.name not in names])


def are_known_forgeries(table: pa.Table) -> Array:
    return any_in(table["reasons"], pc.equal(pc.list_flatten(table["reasons"]), KNOWN_FORGERY))


def have_fact(table: pa.Table, name: str) -> Array:
    return any_in(table["facts"], pc.equal(pc.struct_field(pc.list_flatten(table["facts"]), "name"), name))


def any_in(lists: pa.ChunkedArray, matches: pa.ChunkedArray) -> Array:
    """For each list, whether any of its elements matches."""
    found = np.zeros(len(lists), bool)
    found[pc.list_parent_indices(lists).filter(matches).to_numpy()] = True
    return found


def rows_naming(table: pa.Table, is_wanted: Callable[[Facts], bool]) -> Array:
    """Which rows name another upload with facts that are wanted."""
    found = have_fact(table, VERSION) if "facts" in table.column_names else np.zeros(len(table), bool)
    if found.any():
        found[found] = [is_wanted(stored_facts(facts)) for facts in table["facts"].filter(found).to_pylist()]
    return found


def without_names(table: pa.Table, is_changed: Array) -> pa.Table:
    """These rows lose what they say of another upload."""
    if not is_changed.any():
        return table
    lists = table["facts"].combine_chunks()
    facts, rows = lists.flatten(), pc.list_parent_indices(lists).to_numpy()
    is_kept = ~(is_changed[rows] & np.isin(facts.field("name").to_pylist(), list(OF_THE_OTHER)))
    offsets = np.append(0, np.bincount(rows[is_kept], minlength=len(table)).cumsum()).astype(np.int32)
    kept = pa.ListArray.from_arrays(offsets, facts.filter(is_kept), lists.type)
    return table.set_column(table.column_names.index("facts"), table.field("facts"), kept)
