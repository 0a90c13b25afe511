"""Finding labelled uploads among stored results, which needs no original."""

import collections
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.pipelines.report.overview import whole_records
from deepsift.training.labels import Example
from deepsift.transforms.common.record import Record
from deepsift.transforms.results.reader import read_results, read_scans
from deepsift.transforms.sources import links

_KEYS = ["scan_id", "scanned_at", "uri", "model_version", "content_sha256", "scope"]
_MOST_SAMPLED = 10_000


def stored_records(results: str, examples: Sequence[Example], versions: Sequence[str]) -> dict[Example, Record]:
    """For each example that has one, its fullest and newest row from these weights, even if others scanned it since."""
    uris = pa.array([example.uri for example in examples if example.uri], pa.string())
    link = pc.replace_substring_regex(pc.field("uri"), links.VERSION_SUFFIX, "")  # as a label with a token names it
    is_wanted = (pc.field("uri").isin(uris) | link.isin(uris)) & pc.field("model_version").isin(versions)
    rows_of = collections.defaultdict(list)
    for row in read_scans(results, _KEYS).filter(is_wanted).to_pylist() if len(uris) else ():
        for name in {row["uri"], links.without_version(row["uri"])}:
            rows_of[name].append(row)
    chosen = {
        example: max(rows, key=lambda row: (row["scope"] is None, row["scanned_at"]))
        for example in examples
        if (rows := [row for row in rows_of[example.uri] if example.may_be(row["content_sha256"])])
    }
    records = {record.scan_id: record for record in whole_records(results, list(chosen.values()))}
    return {example: records[row["scan_id"]] for example, row in chosen.items() if row["scan_id"] in records}


def sample_of_others(results: str, labelled: Collection[str], versions: Sequence[str]) -> tuple[list[Record], int]:
    """Current rows of these weights whose uri has no label, drawn at random if they are many, and how many they are."""
    table = read_results(results, _KEYS)
    table = table.filter(pc.field("model_version").isin(versions) & ~pc.field("uri").isin(list(labelled)))
    drawn = np.random.default_rng(0).choice(len(table), min(len(table), _MOST_SAMPLED), replace=False)
    return whole_records(results, table.take(drawn).to_pylist()), len(table)
