"""What one process knows of a folder's decided uploads, and searching them for a fingerprint."""

import bisect
import contextlib
import functools
import itertools
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pyarrow as pa

from deepsift.transforms.common.record import Segment
from deepsift.transforms.fingerprints.comparison import Match, compare
from deepsift.transforms.fingerprints.index import Index
from deepsift.transforms.results.decided_fingerprints import fingerprint_files, is_small, read_head, read_range
from deepsift.transforms.results.decisions import decision_files, identity, read_decision_file, read_each
from deepsift.transforms.results.standing import COLUMNS, NAMES, Standing, Standings
from deepsift.transforms.sources import storage

_FRESH_SECONDS = {False: 0.2, True: 10}  # by whether the folder is in a bucket
_MOST_COMPARED = 16
_FILES_PER_SHARD = 4  # more are quicker to search, and take more memory to index


class Found(NamedTuple):
    decided: Standing
    match: Match
    flagged_by: set[str]  # the detectors that flagged the decided upload


class _Shard:
    """One index over several files."""

    def __init__(self, heads: Mapping[str, pa.Table]) -> None:
        self.files, self._ends = list(heads), list(itertools.accumulate(map(len, heads.values())))
        whole = pa.concat_tables(heads.values())
        self.head, self.index = whole.select([*NAMES, "segments", "start", "end"]), Index(whole["keys"].to_pylist())

    def entry(self, row: int) -> dict[str, Any]:
        return {"file": self.files[bisect.bisect(self._ends, row)], **self.head.slice(row, 1).to_pylist()[0]}


class Known:
    """It keeps nothing on disk, where no erasure could reach it. Threads may share one."""

    def __init__(self, output: str) -> None:
        self._output, self._lock, self._due = output, threading.Lock(), 0.0
        self._log: dict[str, pa.Table] = {}
        self._small: dict[str, pa.Table] = {}  # heads, whose shard is built again after each decision
        self._shards: list[_Shard] = []
        self.standings = Standings([])

    def refresh(self, *, at_once: bool = False) -> "Known":
        with self._lock:
            if at_once or time.monotonic() >= self._due:
                due = time.monotonic() + _FRESH_SECONDS[storage.is_remote(self._output)]
                log = read_each(lambda: decision_files(self._output), self._part)
                shards = self._current_shards() if log else []
                if (log.keys(), shards) != (self._log.keys(), self._shards):
                    self.standings = Standings(log.values(), (shard.head for shard in shards))
                    pa.default_memory_pool().release_unused()
                self._log, self._shards, self._due = log, shards, due
        return self

    def near(self, fingerprint: bytes | None, but: Standing | None = None) -> list[Found]:
        """The decided uploads that share something with it, the closest first."""
        while True:
            try:
                return self._near(fingerprint, but) if fingerprint else []
            except FileNotFoundError:  # merged, or rewritten by an erasure
                self.refresh(at_once=True)

    def _near(self, fingerprint: bytes, but: Standing | None) -> list[Found]:
        hits = [(votes, shard, row) for shard in self._shards for row, votes in shard.index.candidates(fingerprint)]
        found, seen = [], set()
        for entry in (shard.entry(row) for _, shard, row in sorted(hits, key=lambda hit: -hit[0])):
            name = identity(*(entry[column] for column in NAMES))
            if name in seen or not (decided := self.standings.get(name)) or decided == but:
                continue
            seen.add(name)
            flagged = [Segment(**segment) for segment in entry["segments"] if not segment["signal"]]
            known = read_range(entry["file"], entry["start"], entry["end"])
            if match := compare(fingerprint, known, flagged, decided.untouched):
                found.append(Found(decided, match, {segment.branch for segment in flagged}))
            if len(seen) == _MOST_COMPARED:
                break
        return sorted(found, key=lambda each: each.match.distance)

    def _part(self, uri: str) -> pa.Table:
        return self._log[uri] if uri in self._log else read_decision_file(uri).select(COLUMNS)

    def _current_shards(self) -> list[_Shard]:
        while True:
            with contextlib.suppress(FileNotFoundError):  # a merge writes before it deletes, so listing again helps
                files = fingerprint_files(self._output)
                small, full = list(filter(is_small, files)), set(itertools.filterfalse(is_small, files))
                shards = [shard for shard in self._shards if shard.files == small or full >= set(shard.files)]
                unread = sorted(full.difference(*(shard.files for shard in shards)))
                for start in range(0, len(unread), _FILES_PER_SHARD):
                    shards.append(_Shard(_heads(unread[start : start + _FILES_PER_SHARD], {})))
                    pa.default_memory_pool().release_unused()
                self._small = _heads(small, self._small)
                if small and all(shard.files != small for shard in shards):
                    shards.append(_Shard(self._small))
                return shards


def _heads(files: Sequence[str], read: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
    with ThreadPoolExecutor(_FILES_PER_SHARD) as pool:
        each = pool.map if any(map(storage.is_remote, files)) else map
        return dict(zip(files, each(lambda uri: read[uri] if uri in read else read_head(uri), files), strict=True))


@functools.lru_cache(2)
def _known_in(output: str) -> Known:
    return Known(output)


def known_in(output: str) -> Known:
    """This process's, at most a few seconds behind the folder."""
    return _known_in(output).refresh()
