"""Totals over a results folder. Whatever its size, they take a bounded amount of page.

Arrow reads the files, since DuckDB would take a damaged page's values without checking its checksum.
"""

import collections
import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.pipelines.report.near_copies import COMPARED_COLUMNS, NearCopies, first_alike, with_ranks
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import OUTCOMES, SCHEMA, Record, from_table
from deepsift.transforms.results.current import SCAN_KEYS
from deepsift.transforms.results.files import read_file
from deepsift.transforms.results.reader import read_files, read_results

QUEUE_LENGTH = 1000

_MOST_COMPARED, _MOST_COPIES_NAMED = 5000, 20
_DAYS = 31
_BINS = 20
_COLUMNS = [
    "scan_id",
    "uri",
    "uploaded_at",
    "scanned_at",
    "status",
    "verdict",
    "error_code",
    "abstentions",
    "model_version",
    "score",
    "scores",
    "reasons",
    "facts",
    "content_sha256",
]
_QUEUE_COLUMNS = [*SCAN_KEYS, "error_message", "facts", "attributes"]  # read only for the rows shown

Row = dict[str, Any]


@dataclass(frozen=True)
class Overview:
    uploads: int
    detectors: list[str]
    outcomes: dict[str, int]
    statuses: dict[str, int]
    days: dict[str, dict[str, int]]  # the latest days of upload, by outcome
    histograms: dict[str, list[int]]
    failures: list[Row]
    abstentions: list[Row]
    versions: list[str]
    queue: list[Row]


def survey(output: str) -> Overview:
    table = with_ranks(read_results(output, _COLUMNS))
    table = table.append_column("outcome", outcomes(table)).append_column("day", upload_days(table))
    days: dict[str, dict[str, int]] = {}
    for row in sorted(_counts(table, "day", "outcome"), key=lambda row: row["day"], reverse=True):
        days.setdefault(row["day"].isoformat(), {})[row["outcome"]] = row["count"]
    abstentions = pa.Table.from_struct_array(pc.list_flatten(table["abstentions"].combine_chunks()))
    scores = pa.Table.from_struct_array(pc.list_flatten(table["scores"].combine_chunks()))
    detectors = sorted({*scores["branch"].unique().to_pylist(), *abstentions["branch"].unique().to_pylist()})
    by_name = {"score": table} | {f"{name}_score": scores.filter(pc.field("branch") == name) for name in detectors}
    return Overview(
        uploads=len(table),
        detectors=detectors,
        outcomes=dict.fromkeys(OUTCOMES, 0) | {row["outcome"]: row["count"] for row in _counts(table, "outcome")},
        statuses={row["status"]: row["count"] for row in _counts(table, "status")},
        days=dict(list(days.items())[:_DAYS]),
        histograms={
            name: np.histogram(rows["score"].drop_null().to_numpy(), _BINS, (0, 1))[0].tolist()
            for name, rows in by_name.items()
        },
        failures=_counts(table.filter(pc.is_valid(table["error_code"])), "status", "error_code"),
        abstentions=_counts(abstentions.filter(pc.is_null(abstentions["signal"])), "branch", "reason"),
        versions=[row["model_version"] for row in _counts(table, "model_version")],
        queue=_queue(output, table),
    )


def outcomes(table: pa.Table) -> pa.ChunkedArray:
    """`Record.outcome` for every row."""
    is_settled = pc.or_kleene(pc.equal(table["verdict"], "flagged"), pc.equal(table["status"], "ok")).fill_null(False)
    return pc.if_else(is_settled, table["verdict"], table["status"])


def upload_days(table: pa.Table) -> pa.ChunkedArray:
    return pc.coalesce(table["uploaded_at"], table["scanned_at"]).cast(pa.date32())


def whole_records(output: str, rows: list[Row]) -> list[Record]:
    """The records behind some rows of the queue."""
    return from_table(_looked_up(output, rows, SCHEMA.names))


def _looked_up(output: str, rows: list[Row], columns: list[str]) -> pa.Table:
    """More columns of those of the rows that are still stored, in their order. Only files that hold one are read."""
    ids, tables = pa.array([row["scan_id"] for row in rows], pa.string()), [SCHEMA.empty_table().select(columns)]
    for uri, keys in read_files(output, ["scan_id"]) if rows else ():
        if pc.any(is_wanted := pc.is_in(keys["scan_id"], ids)).as_py():
            with contextlib.suppress(FileNotFoundError):  # compacted away, so a later file has them
                tables.append(read_file(uri, columns).select(columns).filter(is_wanted))
    table = pa.concat_tables(tables)
    places = {key: at for at, key in enumerate(zip(*(table[name].to_pylist() for name in SCAN_KEYS), strict=True))}
    found = [places.get((row["scan_id"], row["scanned_at"])) for row in rows]
    return table.take(pa.array(found, pa.int64()).drop_null())


def _queue(output: str, table: pa.Table) -> list[Row]:
    """The most suspect uploads with their copies, and some of each outcome that has no score or an incomplete one."""
    order = pc.sort_indices(table.select(["rank", "uri"]), [("rank", "descending"), ("uri", "ascending")]).to_numpy()
    leaders = _leaders(output, table.select([*SCAN_KEYS, "content_sha256", "original", "rank"]).take(order))
    slots = np.flatnonzero(leaders == np.arange(len(order)))
    is_shown, in_order = np.arange(len(slots)) < QUEUE_LENGTH, table["outcome"].take(order[slots])
    for outcome in ("partial", "failed", "inconclusive"):
        is_shown[np.flatnonzero(pc.equal(in_order, outcome).to_numpy())[: QUEUE_LENGTH // 10]] = True
    shown, copies = slots[is_shown].tolist(), collections.defaultdict(list)
    for place in np.flatnonzero(np.isin(leaders, shown)).tolist():
        copies[leaders[place]].append(place)
    named = [place for slot in shown for place in copies[slot][1 : 1 + _MOST_COPIES_NAMED]][:QUEUE_LENGTH]
    places = [*shown, *named]
    rows = dict(zip(places, table.take(order[places]).to_pylist(), strict=True))
    more = {row["scan_id"]: row for row in _looked_up(output, list(rows.values()), _QUEUE_COLUMNS).to_pylist()}
    rows = {place: row | more[row["scan_id"]] for place, row in rows.items() if row["scan_id"] in more}
    for slot in rows.keys() & set(shown):
        rows[slot]["scores"] = {entry["branch"]: entry["score"] for entry in rows[slot]["scores"]}
        rows[slot]["copies"] = [rows[place] for place in copies[slot][1:] if place in rows]
        rows[slot]["copy_count"] = len(copies[slot]) - 1
    return [rows[slot] for slot in shown if slot in rows]


def _leaders(output: str, ranked: pa.Table) -> Array:
    """For each row, the place of the one in whose slot it stands: by its bytes, its original or its fingerprint."""
    leaders = first_alike(ranked["original"])[first_alike(ranked["content_sha256"])]
    is_compared = (leaders == np.arange(len(ranked))) & ranked["original"].is_null().to_numpy()
    places = np.flatnonzero(is_compared & (ranked["rank"].to_numpy() >= 0))[:_MOST_COMPARED]
    keys = ranked.select(SCAN_KEYS).take(places).to_pylist()
    place_of, near, slots = dict(zip((key["scan_id"] for key in keys), places, strict=True)), NearCopies(), 0
    for row in _looked_up(output, keys, [*SCAN_KEYS, *COMPARED_COLUMNS]).to_pylist():
        leaders[place_of[row["scan_id"]]] = place_of[leader := near.add(row["scan_id"], row)]
        if (slots := slots + (leader == row["scan_id"])) == QUEUE_LENGTH:
            break
    while (leaders != leaders[leaders]).any():  # a leader may stand in an earlier slot itself
        leaders = leaders[leaders]
    return np.asarray(leaders)


def _counts(table: pa.Table, *keys: str) -> list[Row]:
    counted = (
        table.select(list(keys))
        .group_by(list(keys))
        .aggregate([([], "count_all")])
        .rename_columns({"count_all": "count"})
    )
    return list(counted.sort_by([("count", "descending"), *((key, "ascending") for key in keys)]).to_pylist())
