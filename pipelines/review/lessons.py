"""Which uploads of a results folder `train` learns from, and which of them belong together."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from scipy.cluster.hierarchy import DisjointSet

from deepsift.pipelines.report.near_copies import NearCopies
from deepsift.pipelines.review.decided import Decided
from deepsift.pipelines.review.sample import fair_sample
from deepsift.training.labels import Example
from deepsift.training.refusals import excess_of
from deepsift.transforms.common.record import SCHEMA, Record, from_table
from deepsift.transforms.results import matches
from deepsift.transforms.results.decisions import Choice
from deepsift.transforms.verdicts.policy import FLAGGED_FROM

_MOST_OF_A_LABEL = 1000  # the latest
_WANTED_ORDINARY = 100  # of each kind of media that has forgeries


@dataclass(frozen=True)
class Lesson:
    example: Example
    copies: list[Record]  # the rows that have its bytes
    is_ordinary: bool  # genuine, and as good as drawn at random
    decided_at: datetime | None  # an undecided upload is taken for genuine, which can only raise a threshold


def lessons_of(decided: Decided, group_by: str) -> list[Lesson]:
    """One for each upload and its copies. Its group joins all that share a value of the attribute, or any footage."""
    latest = sorted(decided.decisions, key=lambda item: decided.decisions[item].decided_at, reverse=True)
    forged, genuine = (
        [item for item in latest if decided.decisions[item].decision == choice and decided.leaders[item] == item]
        for choice in (Choice.FORGED, Choice.GENUINE)
    )
    ordinary = _ordinary(decided, genuine)
    genuine.sort(key=lambda item: item not in ordinary)
    forged, genuine = forged[:_MOST_OF_A_LABEL], genuine[:_MOST_OF_A_LABEL]
    drawn = _drawn(decided, forged, ordinary)
    chosen = {*forged, *genuine}
    followers = [item for item in latest if item not in chosen and decided.leaders[item] in chosen]
    copies = _records(decided, [*forged, *genuine, *drawn, *followers])
    groups, near, distinct = DisjointSet(copies), NearCopies(), []
    item_of = {record.uri: item for item, records in copies.items() for record in records}
    for item, records in copies.items():
        leader = int(near.add(str(item), {"fingerprint": records[0].fingerprint, "segments": []}))
        uris = filter(None, (matches.matched_uri(matches.facts_of(record)) for record in records))
        values = [pair.value for record in records for pair in record.attributes if pair.key == group_by]
        for other in [leader, int(decided.leaders[item]), *(item_of.get(uri, item) for uri in uris), *values]:
            groups.add(other)
            groups.merge(item, other)
        if item not in followers and (leader == item or (leader in forged and item in genuine)):
            distinct.append(item)
    names: dict[object, str] = {}
    lessons = []
    for item in distinct:
        found, record = decided.decisions.get(item), copies[item][0]
        example = Example(
            Path(record.uri),
            item in forged,
            names.setdefault(groups[item], str(len(names))),
            untouched=tuple(found.untouched) if found else (),
            uri=record.uri,
            content_sha256=record.content_sha256 or "",
        )
        decided_at = found.decided_at if found else None
        lessons.append(Lesson(example, copies[item], not found or item in ordinary, decided_at))
    return lessons


def _ordinary(decided: Decided, genuine: Sequence[int]) -> set[int]:
    """Those of the random sample, and the rest if they score like undecided uploads, at least below the threshold."""
    scores, ordinary = decided.snapshot.item_scores, fair_sample(decided) & set(genuine)
    for ceiling in (np.inf, FLAGGED_FROM):
        is_below = (scores >= 0) & (scores < ceiling)
        items = [item for item in genuine if is_below[item]]
        if not excess_of(scores[items], scores[is_below & decided.is_undecided]):
            return ordinary | set(items)
    return ordinary


def _drawn(decided: Decided, forged: Sequence[int], ordinary: Collection[int]) -> list[int]:
    """Undecided items without a flag, in the order of the random sample, where too few decided ones are ordinary."""
    snapshot, drawn = decided.snapshot, []
    media = np.empty(len(snapshot.keys), object)
    media[snapshot.items] = snapshot.rows["media_type"].to_numpy()
    is_free = decided.is_undecided & (snapshot.item_scores >= 0) & (snapshot.item_scores < FLAGGED_FROM)
    is_free[snapshot.items[snapshot.is_known]] = False
    in_order = pc.sort_indices(snapshot.keys).to_numpy()
    for medium in sorted(set(filter(None, media[forged]))):
        lacking = _WANTED_ORDINARY - int((media[list(ordinary)] == medium).sum())
        drawn += in_order[(is_free & (media == medium))[in_order]][: max(0, lacking)].tolist()
    return drawn


def _records(decided: Decided, items: Sequence[int]) -> dict[int, list[Record]]:
    snapshot = decided.snapshot
    rows = np.flatnonzero(np.isin(snapshot.items, items))
    found: dict[int, list[Record]] = {item: [] for item in items}
    for item, record in zip(snapshot.items[rows].tolist(), from_table(snapshot.read(rows, SCHEMA.names)), strict=True):
        found[item].append(record)
    return found
