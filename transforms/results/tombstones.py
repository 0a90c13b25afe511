"""What erasures leave behind for a week, and the check that everything stored or sent must pass.

A tombstone holds two kinds of hash. The *names* that `forget` was given are easy to guess, so unless there is a key
their hash is slow, and is computed only for new rows of uploads that are older than the tombstone. The *versions* of
the uploads that it found are hard to guess, so their hash is quick enough for a pass over every stored row.
"""

import collections
import contextlib
import functools
import hashlib
import json
import os
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.output_names import ERASURES
from deepsift.transforms.common.record import SCHEMA
from deepsift.transforms.results import matches
from deepsift.transforms.results.files import ResultsError
from deepsift.transforms.results.leases import lease
from deepsift.transforms.sources import links, storage
from deepsift.transforms.sources.upload import MISSING, Upload, as_text

KEY_VARIABLE = "DEEPSIFT_ERASURE_KEY"
KEYS = ["uri", "source_version", "attributes", "scanned_at"]  # the columns by which a stored thing is erased

_KEPT_SECONDS = 7 * 86400  # as long as Pub/Sub keeps a notice
_UNSALTED_KEPT_SECONDS = 86400
SLACK_SECONDS = 1  # for a rescoring or a decision that happened while the tombstone was being written
_SCRYPT_COST = 2**15  # 32 MB and a tenth of a second
_EXPIRED = ".expired"  # a file that says that some names are no longer known
_URI = ""  # in place of an attribute's key
_MENTION = "\0mention"  # after a version that may be scanned again, but that other rows may not name
_NEVER = -np.inf

Pair = tuple[str, str]


class Subject(NamedTuple):
    """The upload that something new is about."""

    uri: str
    version: str
    attributes: Sequence[Pair]
    uploaded_at: datetime | None = None

    @classmethod
    def of(cls, upload: Upload) -> "Subject":
        attributes = [(as_text(key), as_text(value)) for key, value in upload.attribute_pairs]
        return cls(as_text(upload.uri), upload.version, attributes, upload.uploaded_at)


@dataclass(frozen=True)
class Tombstone:
    """Times are in seconds since 1970. Release 0.2.0 stored only the first three fields, and used no salt."""

    made_at: float
    before: float | None  # everything older is erased
    digests: list[str]  # of names
    salt: str = ""
    key_check: str = ""  # tells whether we have the key that it was made with, if any
    kinds: list[str] = field(default_factory=list)  # the keys of the attributes among its names
    versions: list[str] = field(default_factory=list)

    @property
    def has_expired(self) -> bool:
        return self.made_at + (_KEPT_SECONDS if self.salt else _UNSALTED_KEPT_SECONDS) < time.time()


class _Hasher(NamedTuple):
    secret: bytes
    has_key: bool

    def quick(self, pair: Pair) -> str:
        return hashlib.blake2b(_joined(pair), key=self.secret, digest_size=16).hexdigest()

    def of_name(self, name: Pair) -> str:
        return self.quick(name) if self.has_key else _slow_digest(self.secret, name)


class Erasures:
    """The tombstones of a folder at one moment."""

    def __init__(self, tombstones: Iterable[Tombstone], *, some_expired: bool = False) -> None:
        self.tombstones, self._some_expired = list(tombstones), some_expired
        self._before = max((stone.before or _NEVER for stone in self.tombstones), default=_NEVER)
        # Up to when each digest is erased, by how it was hashed.
        self._unsalted: dict[str, float] = {}
        self._names: dict[_Hasher, dict[str, float]] = collections.defaultdict(dict)
        self._versions: dict[_Hasher, dict[str, float]] = collections.defaultdict(dict)
        self._kinds: dict[str, float] = {}
        for stone in sorted(self.tombstones, key=lambda stone: stone.made_at):
            hasher = _hasher(stone.salt, stone.key_check)
            self._kinds |= dict.fromkeys(stone.kinds, stone.made_at)
            if stone.digests:
                names = self._names[hasher] if stone.salt else self._unsalted
                names |= dict.fromkeys(stone.digests, stone.made_at)
            if stone.versions:
                self._versions[hasher] |= dict.fromkeys(stone.versions, stone.made_at)

    def refuse(self, upload: Subject, listed_at: float) -> bool:
        """Whether an upload is erased. One that arrived after its owner's erasure is a new one, and is not."""
        if not self.tombstones:
            return False
        dated = min(upload.uploaded_at.timestamp(), listed_at) if upload.uploaded_at else _NEVER
        if self._version_until(upload.uri, upload.version) > dated:
            return True
        arrived = _arrival(upload, listed_at)
        names = [(_URI, uri) for uri in {upload.uri, links.without_version(upload.uri)}]
        names += [(key.casefold(), value) for key, value in upload.attributes]
        return self._unsalted_until(upload.uri, upload.attributes) > arrived or any(
            until.get(hasher.of_name(name), _NEVER) > arrived
            for name in names
            if self._kinds.get(name[0], _NEVER) > arrived
            for hasher, until in self._names.items()
        )

    def may_keep_attributes(self, upload: Subject) -> bool:
        """Once a tombstone has expired, a listed file that is gone may be anyone's who was erased."""
        return not (self._some_expired and upload.version == MISSING)

    def cover(self, table: pa.Table, time_column: str = "scanned_at") -> Array:
        """Which of these rows, that were stored earlier, are erased."""
        until = np.full(len(table), self._before)
        uris = table["uri"].to_pylist() if self._versions or self._unsalted else []
        if self._versions:
            erased_at = np.fromiter(map(self._version_until, uris, table["source_version"].to_pylist()), float)
            until = np.maximum(until, erased_at + SLACK_SECONDS)
        if self._unsalted:
            lists = table["attributes"].to_pylist() if "attributes" in table.column_names else [[]] * len(table)
            pairs = ([(pair["key"], pair["value"]) for pair in attributes] for attributes in lists)
            until = np.maximum(until, np.fromiter(map(self._unsalted_until, uris, pairs), float))
        return np.asarray(table[time_column].cast(pa.int64()).to_numpy() / 1e6 <= until)

    def spared(self, table: pa.Table, time_column: str = "scanned_at") -> pa.Table:
        """The rows that are not erased, without what they say of an upload that is."""
        if not self.tombstones:
            return table
        table = table.filter(~self.cover(table, time_column))
        return matches.without_names(table, matches.rows_naming(table, self.cover_match))

    def cover_match(self, facts: matches.Facts) -> bool:
        """Whether a row's facts name a decided upload that is erased."""
        if not (self.tombstones and (uri := matches.matched_uri(facts))):
            return False
        erased_at = max(self._version_until(uri, facts[matches.VERSION] + ending) for ending in ("", _MENTION))
        until = max(self._before, erased_at + SLACK_SECONDS)
        return datetime.fromisoformat(facts[matches.DECIDED_AT]).timestamp() <= until

    def _version_until(self, uri: str, version: str) -> float:
        found = (until.get(hasher.quick((uri, version)), _NEVER) for hasher, until in self._versions.items())
        return max(found, default=_NEVER)

    def _unsalted_until(self, uri: str, attributes: Sequence[Pair]) -> float:
        digests = (hashlib.sha256(_joined(name)).hexdigest()[:24] for name in [(uri,), *attributes])
        return max(self._unsalted.get(digest, _NEVER) for digest in digests)


def keys_of(uploads: Sequence[Subject], times: Sequence[datetime]) -> pa.Table:
    columns = [[getattr(upload, name) for upload in uploads] for name in ("uri", "version", "attributes")]
    return pa.table([*columns, times], pa.schema(map(SCHEMA.field, KEYS)))


@contextlib.contextmanager
def obeying_erasures(output: str) -> Iterator[Erasures]:
    """Around one write or one delivery, and nothing slow: an erasure that these lack waits for the block to end."""
    with lease(output):
        yield read_erasures(output)


def read_erasures(output: str) -> Erasures:
    erasures = _erasures_in(tuple(storage.list_names(f"{output}/{ERASURES}")), os.environ.get(KEY_VARIABLE))
    if any(stone.salt and stone.has_expired for stone in erasures.tombstones):
        delete_expired(output, unsalted_too=False)
        return read_erasures(output)
    return erasures


def add_tombstone(output: str, made_at: float, **erased: Any) -> Tombstone:
    stone = new_tombstone(output, made_at, **erased)
    storage.write_atomically(f"{output}/{ERASURES}/{secrets.token_hex(16)}.json", json.dumps(asdict(stone)).encode())
    return stone


def new_tombstone(
    output: str,
    made_at: float,
    *,
    uris: Iterable[str] = (),
    attributes: Iterable[Pair] = (),
    versions: Iterable[Pair] = (),
    mentions: Iterable[Pair] = (),
    before: datetime | None = None,
) -> Tombstone:
    """It shares the salt of those that are there, so that a check costs one slow hash however many they are."""
    salt = next((stone.salt for stone in read_erasures(output).tombstones if stone.salt), secrets.token_hex(16))
    key_check = _from_key(salt, "check") if os.environ.get(KEY_VARIABLE) else ""
    hasher = _hasher(salt, key_check)
    names = {(_URI, uri) for uri in uris} | {(key.casefold(), value) for key, value in attributes}
    versions = [*versions, *((uri, version + _MENTION) for uri, version in mentions)]
    return Tombstone(
        made_at,
        before.timestamp() if before else None,
        sorted(hasher.of_name(name) for name in names),
        salt,
        key_check,
        sorted({kind for kind, _ in names}),
        sorted(hasher.quick(version) for version in versions),
    )


def delete_expired(output: str, *, unsalted_too: bool) -> None:
    """An unsalted tombstone did not stop commits, so it may go only after a pass over the folder."""
    for uri, stone in _read(storage.list_names(f"{output}/{ERASURES}")):
        if stone.has_expired and (stone.salt or unsalted_too):
            if stone.digests:
                storage.write_atomically(f"{output}/{ERASURES}/{_EXPIRED}", b"")
            storage.delete(uri)


@functools.lru_cache(8)
def _erasures_in(files: tuple[str, ...], _key: str | None) -> Erasures:
    return Erasures((stone for _, stone in _read(files)), some_expired=any(uri.endswith(_EXPIRED) for uri in files))


def _read(files: Iterable[str]) -> Iterator[tuple[str, Tombstone]]:
    for uri in (uri for uri in files if uri.endswith(".json")):
        with contextlib.suppress(FileNotFoundError):  # it has just expired
            yield uri, _read_file(uri)


@functools.lru_cache(2**16)
def _read_file(uri: str) -> Tombstone:
    try:
        return Tombstone(**json.loads(storage.read_bytes(uri)))
    except (ValueError, TypeError) as error:
        raise ResultsError(f"{uri} is damaged ({error}); delete it, and repeat the latest erasures") from None


def _arrival(upload: Subject, listed_at: float) -> float:
    """The earliest time at which an upload is known to have been there."""
    if upload.version == MISSING:
        return _NEVER
    arrived = upload.uploaded_at.timestamp() if upload.uploaded_at else listed_at
    if os.path.isabs(upload.uri):
        with contextlib.suppress(OSError):  # a copy or a move can keep an old modification time, but not this one
            arrived = max(arrived, os.stat(upload.uri).st_ctime)
    return min(arrived, listed_at)


def _hasher(salt: str, key_check: str) -> _Hasher:
    if not key_check:
        return _Hasher(salt.encode(), has_key=False)
    if key_check != _from_key(salt, "check"):
        raise ResultsError(f"erasures in this results folder were made with a key; set {KEY_VARIABLE} to that key")
    return _Hasher(_from_key(salt, "secret").encode(), has_key=True)


def _from_key(salt: str, purpose: str) -> str:
    return _slow_digest(f"{purpose} {salt}".encode(), (os.environ.get(KEY_VARIABLE, ""),))


@functools.lru_cache(2**16)
def _slow_digest(salt: bytes, parts: tuple[str, ...]) -> str:
    return hashlib.scrypt(_joined(parts), salt=salt, n=_SCRYPT_COST, r=8, p=1, maxmem=2**26, dklen=16).hex()


def _joined(parts: Sequence[str]) -> bytes:
    return "\0".join(parts).encode(errors="backslashreplace")
