"""An upload whose bytes came in a request to the service, and wait in its spool."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

from deepsift.transforms.common.limits import Limits
from deepsift.transforms.sources.upload import MISSING, Upload

_SCHEME = "upload:"


@dataclass(frozen=True, kw_only=True)
class ReceivedUpload(Upload):
    """Its version is the SHA-256 of its bytes."""

    media: str  # the file that holds them

    def open(self, limits: Limits = Limits()) -> IO[bytes]:  # noqa: B008
        if (spooled := Upload.at(self.media)).version == MISSING:  # no fault of the upload's, so it must get no row
            raise FileNotFoundError("its bytes are no longer in the spool")
        return spooled.open(limits)


def received_uri(sha256: str, name: str, attributes: Iterable[tuple[str, str]]) -> str:
    """Only a repeat of the request has the same one, so users who send the same bytes or name never share a row."""
    request = hashlib.sha256(json.dumps([sha256, name, sorted(set(attributes))]).encode()).hexdigest()[:32]
    return f"{_SCHEME}{request}/{name}" if name else f"{_SCHEME}{request}"


def is_received(uri: str) -> bool:
    return uri.startswith(_SCHEME)
