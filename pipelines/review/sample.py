"""The random sample. Items are drawn in the order of their keys, which are hashes, and so the same in every window."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.pipelines.review.decided import Decided
from deepsift.transforms.common.arrays import Array


def next_to_draw(decided: Decided, count: int) -> Array:
    """An item that was decided in the queue is drawn like any other, or the sample would lack the most suspect."""
    keys, drawn = decided.snapshot.keys, list(drawn_at(decided))
    if not len(keys):
        return np.empty(0, int)
    first = pc.bottom_k_unstable(keys, count + len(drawn)).to_numpy()
    return np.asarray(first[~np.isin(first, drawn)][:count])


def drawn_at(decided: Decided) -> dict[int, float]:
    """When each item that is in the sample was first decided there, in seconds since 1970."""
    return {
        item: next(entry for entry in decided.histories[item] if entry.in_sample).decided_at.timestamp()
        for item, found in decided.decisions.items()
        if found.in_sample
    }


def fair_sample(decided: Decided) -> set[int]:
    """The drawn items that passed none by. One that was scanned only after their decision was not passed by."""
    snapshot, drawn = decided.snapshot, drawn_at(decided)
    if not drawn:
        return set()
    last = pc.max(snapshot.keys.take(list(drawn)))
    items = np.flatnonzero(pc.less_equal(snapshot.keys, last).to_numpy(zero_copy_only=False))
    items = items[pc.sort_indices(snapshot.keys.take(items)).to_numpy()]
    waiting_since, decided_at = np.full(len(snapshot.keys), np.inf), np.full(len(snapshot.keys), np.inf)
    np.minimum.at(waiting_since, snapshot.items, snapshot.rows["scanned_at"].cast(pa.int64()).to_numpy() / 1e6)
    waiting_since[list(drawn)], decided_at[list(drawn)] = np.inf, list(drawn.values())
    return set(items[decided_at[items] < np.minimum.accumulate(waiting_since[items])].tolist())
