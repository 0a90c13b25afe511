"""Finding the few known uploads that are worth comparing, by multi-probe hashing of their keys."""

import functools
from collections.abc import Sequence

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints.keys import KEY_MASK, POINT_MIRROR, VARIANTS, run_keys, spread
from deepsift.transforms.fingerprints.layout import KEY_BITS, Fingerprint, Kind, from_bytes

_KEY_BYTES = KEY_BITS // 8
_BUCKET_BITS, _POSITION_BITS = 20, 64 - KEY_BITS
_PROBES = np.array([0, *(1 << bit for bit in range(_BUCKET_BITS))])
_KEYS, _KEYS_PER_SECOND, _MOST_KEYS = 96, 4, 20_000  # of one upload
_FULLEST_BUCKET = 200  # a fuller one holds a common pattern, or the many copies of one upload
_QUERY_KEYS = 512  # at a time, to bound memory
_FARTHEST, _MOST_CANDIDATES = 8, 8
_LEAST_VOTES = (12, 30)  # for the fewest and the most keys, as more keys win more votes by chance


def search_keys(fingerprint: bytes | None) -> bytes:
    """The small part of a fingerprint by which an `Index` finds it."""
    if not (known := from_bytes(fingerprint)):
        return b""
    left, keys = min(_MOST_KEYS, max(_KEYS, int(_KEYS_PER_SECOND * known.seconds))), []
    parts = sorted([*(np.unique(run_keys(known, kind)[0]) for kind in Kind), _point_keys(known, 64)], key=len)
    for number, part in enumerate(parts):
        keys.append(spread(part, left // (len(parts) - number)))
        left -= len(keys[-1])
    return np.concatenate(keys).astype("<u8").view(np.uint8).reshape(-1, 8)[:, :_KEY_BYTES].tobytes()


class Index:
    """Of up to 16 million uploads' `search_keys`. It takes 4 MB and eight bytes a key, and threads may share it."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        # An entry is a key's bucket, the rest of the key, and the upload's position.
        self._entries = np.empty(sum(len(data) // _KEY_BYTES for data in keys), np.uint64)
        filled = 0
        for first in range(0, len(keys), 1024):
            batch = [data[: len(data) // _KEY_BYTES * _KEY_BYTES] for data in keys[first : first + 1024]]
            padded = np.pad(
                np.frombuffer(b"".join(batch), np.uint8).reshape(-1, _KEY_BYTES), ((0, 0), (0, 8 - _KEY_BYTES))
            )
            positions = np.repeat(
                first + np.arange(len(batch), dtype=np.uint64), [len(data) // _KEY_BYTES for data in batch]
            )
            self._entries[filled : filled + len(padded)] = (
                _bucket_first(padded.view("<u8")[:, 0]) << _POSITION_BITS | positions
            )
            filled += len(padded)
        self._entries.sort()
        lowest = np.arange(2**_BUCKET_BITS, dtype=np.uint64) << 64 - _BUCKET_BITS
        self._starts = np.append(self._entries.searchsorted(lowest), filled).astype(np.uint32)

    def candidates(self, fingerprint: bytes | None) -> list[tuple[int, float]]:
        """The positions of the likeliest uploads, with their votes, best first."""
        if not len(self._entries) or not len(keys := _query_keys(fingerprint)):
            return []
        found = [self._near(keys[first : first + _QUERY_KEYS]) for first in range(0, len(keys), _QUERY_KEYS)]
        hits, distances = (np.concatenate(column) for column in zip(*found, strict=True))
        order = np.argsort(distances, kind="stable")
        hits, nearest = np.unique(hits[order], return_index=True)  # each known key votes once
        positions, owner = np.unique(hits & np.uint64(2**_POSITION_BITS - 1), return_inverse=True)
        votes = np.bincount(owner, _FARTHEST + 1 - distances[order][nearest])
        least = np.clip(len(keys) / 10, *_LEAST_VOTES)
        best = np.argsort(-votes, kind="stable")[:_MOST_CANDIDATES]
        return [(int(positions[at]), float(votes[at])) for at in best if votes[at] >= least]

    def _near(self, keys: Array) -> tuple[Array, Array]:
        """The entries that are near any of the keys, and how near."""
        buckets = (_PROBES[:, None] ^ (keys >> KEY_BITS - _BUCKET_BITS).astype(int)).ravel()
        starts = self._starts[buckets].astype(int)
        counts = np.minimum(self._starts[buckets + 1] - starts, _FULLEST_BUCKET)
        entries = self._entries[np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())]
        distances = np.bitwise_count(
            entries >> np.uint64(_POSITION_BITS) ^ np.repeat(np.tile(keys, len(_PROBES)), counts)
        )
        return entries[distances <= _FARTHEST], distances[distances <= _FARTHEST]


@functools.lru_cache(1)  # several indexes are asked in turn
def _query_keys(fingerprint: bytes | None) -> Array:
    """All of its keys, under every variant, in the order of their buckets."""
    if not (query := from_bytes(fingerprint)):
        return np.zeros(0, np.uint64)
    points = _point_keys(query, 128)
    runs = [run_keys(query, kind, variant)[0] for kind in Kind for variant in VARIANTS[kind]]
    return np.unique(_bucket_first(np.concatenate([*runs, points, points ^ POINT_MIRROR])))


def _point_keys(fingerprint: Fingerprint, most: int) -> Array:
    """Of the strongest blobs of each keyframe."""
    return np.concatenate(
        [np.zeros(0, np.uint64), *(frame.points[:most] & KEY_MASK for frame in fingerprint.keyframes)]
    )


def _bucket_first(keys: Array) -> Array:
    """The lowest bits are the steadiest, so they choose the bucket."""
    return np.asarray((keys << np.uint64(KEY_BITS - _BUCKET_BITS) | keys >> np.uint64(_BUCKET_BITS)) & KEY_MASK)
