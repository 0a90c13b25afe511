"""Which of the stored rows count. The `uploads` views in sql/ say the same in SQL."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import Verdict
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import MISSING

SCAN_KEYS = ["scan_id", "scanned_at"]
UPLOAD_KEYS = [*SCAN_KEYS, "uri", "source_version", "uploaded_at", "scope", "verdict"]


def is_newest(table: pa.Table) -> Array:
    """The newest row of each `scan_id`. Of identical copies, the last in the table wins."""
    return _is_last(table.select(SCAN_KEYS))


def is_current(table: pa.Table) -> Array:
    """The one row of each URI: the latest of its newest version. A narrowed scan can add a flag, but not lift one."""
    is_flagged = pc.equal(table["verdict"], Verdict.FLAGGED.value).fill_null(False).to_numpy()
    decides = pc.is_null(table["scope"]).to_numpy().copy()
    if (is_flagged & ~decides).any():
        decides |= is_flagged & is_newest(table)  # or a flag that `rescore` has lifted would stand
    keys = _version_order(table) | {"decides": pa.array(decides)}
    return _is_last(pa.table(keys | {name: table[name] for name in ("scanned_at", "scan_id")}))


def is_of_newest_version(table: pa.Table) -> Array:
    versions = _versions(table)
    return np.isin(versions, versions[_is_last(pa.table(_version_order(table)))])


def _version_order(table: pa.Table) -> dict[str, pa.Array]:
    """The version that a scan saw last is the newest, since a copy or a move can give a file an older time.

    Cloud Storage announces generations in any order, so there the time of creation decides.
    That a file was missing is no version of it, and hides no verdict.
    """
    created = pc.if_else(pc.starts_with(table["uri"], storage.GCS), table["uploaded_at"], None)
    times = pc.coalesce(created, table["scanned_at"]).cast(pa.int64())
    times = pc.if_else(pc.equal(table["source_version"], MISSING), 0, times).to_numpy()
    versions, latest = _versions(table), np.full(len(table), np.iinfo(np.int64).min)
    np.maximum.at(latest, versions, times)
    return {"uri": table["uri"], "seen_at": pa.array(latest[versions]), "source_version": table["source_version"]}


def _versions(table: pa.Table) -> Array:
    """A number for each row, the same for the rows of one version of one URI."""
    uris, versions = (pc.rank(table[name], tiebreaker="dense").to_numpy() for name in ("uri", "source_version"))
    return np.unique(uris * (len(table) + 1) + versions, return_inverse=True)[1]


def _is_last(keys: pa.Table) -> Array:
    """Among the rows that share the first column, the one that sorts last by the others."""
    order = pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names])  # a stable sort
    groups, is_last = keys[0].take(order), np.ones(len(keys), bool)
    if len(keys) > 1:
        is_last[order.to_numpy()[:-1]] = pc.not_equal(groups[:-1], groups[1:]).to_numpy()
    return is_last
