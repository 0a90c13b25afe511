"""The places from which the service may fetch an upload that a request names."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import IO
from urllib.parse import unquote, urlsplit

from deepsift.transforms.common.limits import Limits
from deepsift.transforms.sources import links, storage
from deepsift.transforms.sources.upload import Upload

_PORTS = {"http": 80, "https": 443}
_DECODINGS = 4  # a path may be decoded again by each server on its way
_UPWARDS = re.compile(r"(^|[/\\])\.\.[\s\0]*([/\\;?#]|$)")

_prefixes: ContextVar[Sequence[str] | None] = ContextVar("prefixes", default=None)


class NotAllowedError(links.LinkError):
    """A name, or a redirect, leads out of the allowed places."""


@dataclass(frozen=True, kw_only=True)
class AllowedUpload(Upload):
    """It is checked again when it is opened, since a redirect or a symbolic link may have changed by then."""

    prefixes: tuple[str, ...]

    def open(self, limits: Limits = Limits()) -> IO[bytes]:  # noqa: B008
        with only_under(self.prefixes):
            check(self.link or self.uri)
            return super().open(limits)


def prefix_from(given: str) -> str:
    """A prefix is a whole folder: `/data/up` does not cover `/data/uploads`."""
    if not links.is_link(given):
        if given and not (storage.is_remote(given) and not storage.bucket_and_key(given)[0]):
            return storage.absolute(given)
    elif _is_under(given, given) and not set(given) & set("?#*") and "@" not in urlsplit(given).netloc:
        return given
    raise storage.InputError(f"--allow takes a folder, a bucket's prefix or a plain URL, not {links.redacted(given)!r}")


@contextlib.contextmanager
def only_under(prefixes: Sequence[str]) -> Iterator[None]:
    """Within this block, `check` refuses everything else. Each request for a link, and each redirect, calls it."""
    token = _prefixes.set(prefixes)
    try:
        yield
    finally:
        _prefixes.reset(token)


def check(location: str) -> None:
    prefixes = _prefixes.get()
    if prefixes is not None and not any(_is_under(location, prefix) for prefix in prefixes):
        raise NotAllowedError("it leads to a place that --allow does not name")


def real(location: str) -> str:
    """A local name with its symbolic links resolved."""
    is_local = not (links.is_link(location) or storage.is_remote(location))
    return os.path.realpath(storage.absolute(location)) if is_local else location


def _is_under(location: str, prefix: str) -> bool:
    try:
        (store, path), (allowed_store, folder) = _place(location), _place(prefix)
    except ValueError:
        return False
    return store == allowed_store and f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _place(location: str) -> tuple[object, str]:
    """Its server, bucket or machine, and its path there. Servers disagree about `..`, so none is resolved for them."""
    if links.is_link(location):
        parts = urlsplit(location)
        if not parts.hostname or "\\" in parts.netloc:
            raise ValueError("it has no host")
        store: object = parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme]
        path = decoded = parts.path
        for _ in range(_DECODINGS):
            decoded = unquote(decoded)
        path = "/".join(unquote(part).replace("/", "%2F") for part in path.split("/"))
    elif storage.is_remote(location):
        bucket, key = storage.bucket_and_key(location)
        store, path, decoded = (location.partition(":")[0], bucket), f"/{key}", key
    elif os.path.isabs(location.removeprefix("file://")):
        return None, real(location)
    else:
        raise ValueError("it is relative")
    if _UPWARDS.search(decoded):
        raise ValueError("it leads upwards")
    return store, path
