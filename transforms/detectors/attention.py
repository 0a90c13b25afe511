"""How closely one detector looks at one upload."""

import hmac
import os
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from deepsift.serving.cache import cached_file
from deepsift.transforms.common.record import Span
from deepsift.transforms.verdicts.gates import deserving
from deepsift.transforms.verdicts.policy import DetectorPolicy

DRAWN_SECONDS = 4.0
APART_SECONDS = 5.0  # at least, between two stretches of frames that one detector looks at closely

_ONE_DRAWN_IN = 30


class UnsettledError(Exception):
    """Only a thorough scan can judge the upload."""


@dataclass(frozen=True)
class Attention:
    """Without rules, everything gets a close look."""

    rules: DetectorPolicy | None = None
    costly_signals: Collection[str] = ()
    seed: bytes = b""

    @property
    def is_thorough(self) -> bool:
        return self.rules is None

    def deserves_close_look(self, span: Span) -> bool:
        """Given a span with the cheap signals alone. It may also have been drawn at random."""
        return bool(self.deserving([span])) or self.is_drawn(span.start_seconds)

    def deserving(self, spans: Sequence[Span], *, in_bursts: bool = False) -> list[Span]:
        """Of all first looks at an upload. One among many must rank higher, and many in a row less high."""
        if self.rules is None:
            return list(spans)
        return deserving(spans, self.rules, self.costly_signals, in_bursts=in_bursts)

    def is_drawn(self, seconds: float) -> bool:
        """Whether this time lies in the four seconds of every two minutes that get a close look in any case."""
        block, place = divmod(int(seconds // DRAWN_SECONDS), _ONE_DRAWN_IN)
        return int.from_bytes(hmac.digest(self.seed, b"%d" % block, "sha256")) % _ONE_DRAWN_IN == place


@cache
def look_key() -> str:
    """The secret behind the draws. An uploader knows the bytes and the code, so those cannot be enough."""
    made = secrets.token_hex()

    def write(path: Path) -> None:
        path.touch(0o600)
        path.write_text(made)

    try:
        return os.environ.get("DEEPSIFT_LOOK_KEY") or cached_file("look-key", write).read_text()
    except OSError:  # a cache that is read-only, or another user's
        return made
