"""Erasing uploads from every file of a results folder, while other jobs write to it.

The first tombstone holds the names, and stops new rows. Then the stored versions are collected for a second one, which
stops rewrites and deliveries. After each, the erasure waits for the work that began without it. Only then does one
pass remove what is stored, since nothing can bring it back.
"""

import collections
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.results.claims import release_claims
from deepsift.transforms.results.decided_fingerprints import keep_missing_fingerprints
from deepsift.transforms.results.decisions import Decision, add_decisions, read_decisions
from deepsift.transforms.results.later_attributes import attribute_files, flat_attributes
from deepsift.transforms.results.leases import wait_for_leases
from deepsift.transforms.results.notes import read_notes
from deepsift.transforms.results.reader import read_files
from deepsift.transforms.results.sweep import remove_decisions, sweep
from deepsift.transforms.results.tombstones import (
    KEYS,
    SLACK_SECONDS,
    Pair,
    Subject,
    add_tombstone,
    keys_of,
    new_tombstone,
)
from deepsift.transforms.sources import links


def forget(
    output: str, uris: Collection[str] = (), attributes: Collection[Pair] = (), before: datetime | None = None
) -> collections.Counter[str]:
    """Erase the uploads at these URIs or with one of these attributes, and whatever was made `before` a time.

    Gives the number of things that were removed, by their kind.
    """
    add_tombstone(output, time.time(), uris=uris, attributes=attributes, before=before)
    is_certain, own, covered_until = wait_for_leases(output), [], 0.0
    if (uris or attributes) and (versions := _versions_named(output, uris, attributes)):
        _pass_decisions_on(output, versions)
        stone = add_tombstone(output, max(time.time(), *versions.values()), versions=versions)
        own.append(replace(stone, made_at=np.inf))
        covered_until = time.monotonic() + SLACK_SECONDS
        is_certain &= wait_for_leases(output)
    removed = sweep(output, own)
    release_claims(output)
    if before and (orphans := _detach_decisions(output, removed)):
        is_certain &= wait_for_leases(output)
        sweep(output, [new_tombstone(output, time.time(), versions=orphans)])
    keep_missing_fingerprints(output)  # a decision that passed to another copy takes that one's
    if not is_certain:
        raise OSError(f"a job is stuck in a write to {output}; end it or let it go on, and run the same command again")
    # Or the next sweep would take the row of an upload that is sent again as soon as this returns.
    time.sleep(max(0.0, covered_until - time.monotonic()))
    return removed


def stored_keys(output: str) -> Iterator[pa.Table]:
    """The `KEYS` of everything that is stored about uploads."""
    yield from (keys for _, keys in read_files(output, KEYS))
    yield from (keys for _, keys in read_files(output, KEYS, list_files=attribute_files))
    yield from (note.keys for note in read_notes(output))
    log = read_decisions(output).to_pylist()
    uploads = [Subject(row["uri"], row["source_version"], []) for row in log]
    yield keys_of(uploads, [row["decided_at"] for row in log])


def _is_among(stored: pa.ChunkedArray, uris: Collection[str]) -> Array:
    """A link's name without a version stands for all its versions."""
    found = pc.is_in(stored, pa.array(uris, pa.string())).to_numpy().copy()
    if any(map(links.is_link, uris)):
        found |= np.array([links.without_version(uri) in uris for uri in stored.to_pylist()], bool)
    return np.asarray(found)


def _versions_named(output: str, uris: Collection[str], attributes: Collection[Pair]) -> dict[Pair, float]:
    """When each was last stored. An upload goes whole, though its decisions and other rows may lack the attribute."""
    wanted = {(key.casefold(), value) for key, value in attributes}
    versions: dict[Pair, float] = {}

    def collect(is_named: Callable[[pa.Table], Array]) -> None:
        for keys in stored_keys(output):
            for row in keys.filter(is_named(keys)).to_pylist():
                version = row["uri"], row["source_version"]
                versions[version] = max(versions.get(version, 0), row["scanned_at"].timestamp())

    if wanted:
        collect(lambda keys: _has_any(keys, wanted))
    owned = pa.array({uri for uri, _ in versions if uri}, pa.string())
    collect(lambda keys: _is_among(keys["uri"], set(uris)) | pc.is_in(keys["uri"], owned).to_numpy())
    return versions


def _has_any(keys: pa.Table, wanted: Collection[Pair]) -> Array:
    pairs, found = flat_attributes(keys), np.zeros(len(keys), bool)
    for pair in pairs.filter(pc.field("value").isin([value for _, value in wanted])).to_pylist():
        found[pair["row"]] |= (pair["key"].casefold(), pair["value"]) in wanted
    return found


def _pass_decisions_on(output: str, erased: Collection[Pair]) -> None:
    """A decision holds for later copies of the same bytes, so those get rows of their own. Its note is not theirs."""

    def is_erased(row: dict[str, Any]) -> bool:
        return (row["uri"], row["source_version"]) in erased

    log = sorted(read_decisions(output).to_pylist(), key=lambda row: not is_erased(row))
    lost = collections.defaultdict(list)
    for row in {(row["content_sha256"], row["decided_at"]): row for row in log}.values():
        if row["content_sha256"] and is_erased(row) and not row["is_note"]:
            lost[row["content_sha256"]].append(row)
    heirs = {}
    for _, rows in read_files(output, ["uri", "source_version", "content_sha256", "scanned_at"]) if lost else ():
        for copy in rows.filter(pc.field("content_sha256").isin(list(lost))).to_pylist():
            if not is_erased(copy):
                scanned_at = copy.pop("scanned_at")
                for row in lost[copy["content_sha256"]]:
                    heirs[*copy.values(), row["decided_at"]] = Decision(**row | copy | {"note": ""}), scanned_at
    if heirs:
        add_decisions(output, *zip(*heirs.values(), strict=True))


def _detach_decisions(output: str, removed: collections.Counter[str]) -> set[Pair]:
    """No attribute leads to a decision whose upload has no row left. So it keeps only the hash of the bytes.

    Gives those uploads, and counts the decisions that go with them in `removed`.
    """
    log = read_decisions(output).filter(pc.field("uri") != "")
    uris = set(log["uri"].to_pylist())
    for _, rows in read_files(output, ["uri"]) if uris else ():
        uris.difference_update(rows["uri"].to_pylist())

    def is_orphan(log: pa.Table) -> Array:
        return np.asarray(pc.is_in(log["uri"], pa.array(uris, pa.string())).to_numpy())

    orphans = log.filter(is_orphan(log)).to_pylist()
    nameless = {"uri": "", "source_version": "", "note": ""}
    held = {(row["content_sha256"], row["decided_at"]) for row in log.filter(~is_orphan(log)).to_pylist()}
    only_here = [row for row in orphans if (row["content_sha256"], row["decided_at"]) not in held]
    if kept := [Decision(**row | nameless) for row in only_here if row["content_sha256"] and not row["is_note"]]:
        add_decisions(output, kept, [decision.decided_at for decision in kept])
    versions = {(row["uri"], row["source_version"]) for row in orphans}
    if orphans:  # the time limit misses a decision that is newer than its rows, and other rows may name its upload
        add_tombstone(output, time.time(), mentions=versions)
        remove_decisions(output, is_orphan)
        removed += collections.Counter(decision=len(orphans) - len(kept))
    return versions
