"""Which undecided items follow another, so that they take no slot of their own and are decided along with it."""

import contextlib
import threading
import time

import numpy as np
import pyarrow as pa

from deepsift.pipelines.report.near_copies import COMPARED_COLUMNS, NearCopies, first_alike
from deepsift.pipelines.review.index import Snapshot
from deepsift.transforms.common.arrays import Array

_MOST_SLOTS, _MOST_ITEMS = 500, 20_000  # from the top of the queue
_SECONDS = 1.0  # of one request; the next goes on
_READ_AT_ONCE = 250


class Grouping:
    """Threads may share one."""

    def __init__(self) -> None:
        self._near, self._lock = NearCopies(), threading.Lock()

    def follow(self, snapshot: Snapshot, is_undecided: Array, leaders: Array) -> bool:
        """Enter the leader of each undecided item that has one. False if there was no time for all."""
        rows = snapshot.leading_rows(is_undecided[snapshot.items])
        copied = rows[snapshot.rows["original"].take(rows).is_valid().to_numpy()]
        leaders[snapshot.items[copied]] = snapshot.items[copied[first_alike(snapshot.rows["original"].take(copied))]]
        rows = rows[~snapshot.is_known[rows]][:_MOST_ITEMS]
        keys = snapshot.keys.take(pa.array(snapshot.items[rows])).to_pylist()
        with self._lock:
            self._near.keep_only(item_of := dict(zip(keys, snapshot.items[rows].tolist(), strict=True)))
            is_done = False
            with contextlib.suppress(FileNotFoundError):  # compacted, so another snapshot is about to follow
                is_done = self._compare(snapshot, rows, keys)
            for key, leader in self._near.leader_of.items():
                leaders[item_of[key]] = item_of[leader]
        return is_done

    def _compare(self, snapshot: Snapshot, rows: Array, keys: list[str]) -> bool:
        deadline, slots, known = time.monotonic() + _SECONDS, 0, self._near.leader_of
        for start in range(0, len(keys), _READ_AT_ONCE):
            part = slice(start, start + _READ_AT_ONCE)
            is_new = np.array([key not in known for key in keys[part]])
            new = snapshot.read(rows[part][is_new], COMPARED_COLUMNS).to_pylist()
            for key, row in zip(np.array(keys[part])[is_new].tolist(), new, strict=True):
                self._near.add(key, row)
                if time.monotonic() > deadline:
                    return False
            slots += sum(known[key] == key for key in keys[part])
            if slots >= _MOST_SLOTS:
                break
        return True
