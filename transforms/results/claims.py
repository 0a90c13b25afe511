"""Which uploads are open in a moderator's window, and taking turns to decide on one, across servers.

Each is an empty file, named by a digest of the upload, by its holder and by when it lapses. A holder makes its file and
then lists the others. Listings are consistent, so of two rivals at least one sees the other, and steps back.
"""

import contextlib
import hashlib
import random
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from deepsift.transforms.common.output_names import CLAIMS
from deepsift.transforms.sources import storage

_CLAIM, _TURN = ".claim", ".turn"
_CLAIM_SECONDS = 90
_TURN_SECONDS = 60  # then its holder counts as dead
_PATIENCE_SECONDS = 20


class _Mark(NamedTuple):
    file: str
    upload: str
    holder: str


def claim_first(output: str, keys: Iterable[str], window: str) -> str | None:
    """The first of these uploads that no other window has. It takes the place of this window's earlier claim."""
    marks, holder = _marks(output, _CLAIM), _digest(window)
    taken, earlier = {mark.upload for mark in marks if mark.holder != holder}, [m for m in marks if m.holder == holder]
    for key in (key for key in keys if _digest(key) not in taken):
        if made := _take(output, _CLAIM, key, window, _CLAIM_SECONDS):
            for mark in (mark for mark in earlier if mark.file != made):
                storage.delete(mark.file)
            return key
    return None


def claimed_by_others(output: str, window: str) -> Callable[[str], bool]:
    taken = {mark.upload for mark in _marks(output, _CLAIM) if mark.holder != _digest(window)}
    return lambda key: _digest(key) in taken


def release_claims(output: str, window: str | None = None) -> None:
    """Of one window or of all. One that is still in use claims its upload again."""
    if window is None:
        _marks(output, _TURN)  # deletes what a killed server left
    for mark in _marks(output, _CLAIM):
        if window is None or mark.holder == _digest(window):
            storage.delete(mark.file)


@contextlib.contextmanager
def turn_to_decide(output: str, key: str) -> Iterator[None]:
    deadline, holder = time.monotonic() + _PATIENCE_SECONDS, uuid.uuid4().hex
    while True:
        began = time.monotonic()
        if file := _take(output, _TURN, key, holder, _TURN_SECONDS):
            break
        if began > deadline:
            raise TimeoutError("Another server is still storing a decision on this upload. Try again in a minute.")
        time.sleep(random.uniform(0, 0.05 + 4 * (time.monotonic() - began)))
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # it lapses, and the decision stands
            storage.delete(file)


def _take(output: str, kind: str, key: str, holder: str, seconds: float) -> str | None:
    upload, holder = _digest(key), _digest(holder)
    file = f"{output}/{CLAIMS}/{upload}-{holder}-{time.time() + seconds:.0f}{kind}"
    storage.write_atomically(file, b"")
    if any(mark.upload == upload and mark.holder != holder for mark in _marks(output, kind)):
        storage.delete(file)
        return None
    return file


def _marks(output: str, kind: str) -> list[_Mark]:
    """Those that have not lapsed. The others are deleted."""
    marks = []
    for file in storage.list_names(f"{output}/{CLAIMS}", kind):
        upload, holder, lapses_at = file.rpartition("/")[2].partition(".")[0].split("-")
        if int(lapses_at) < time.time():
            with contextlib.suppress(OSError):  # the folder may be read-only
                storage.delete(file)
        else:
            marks.append(_Mark(file, upload, holder))
    return marks


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
