"""The file behind a link: which version the server has, and its bytes."""

import contextlib
import functools
import hashlib
import mimetypes
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import IO, Any, cast
from urllib.parse import urlsplit

import aiohttp

from deepsift.transforms.common.limits import Limits
from deepsift.transforms.sources import connections, remote
from deepsift.transforms.sources.links import LinkError
from deepsift.transforms.sources.remote import UploadChangedError

_LOOK_UP = aiohttp.ClientTimeout(30)
_SNIFFED_BYTES, _PART_BYTES = 2**14, 2**20
_HASHED = "sha256:"
_TEXT_TYPE = re.compile(r"text/.*|application/(.*\+)?(json|xml)")
_BINARY = re.compile(rb"[\0-\x08\x0e-\x1a]")


@dataclass(frozen=True)
class Served:
    """What an answer says of its file."""

    tag: str
    size_bytes: int | None
    modified: datetime | None
    marks_its_end: bool = True  # otherwise a broken connection looks like the end of the file

    @classmethod
    def of(cls, response: aiohttp.ClientResponse) -> "Served":
        headers = response.headers
        tag = headers.get("ETag", "").encode(errors="surrogateescape").decode(errors="backslashreplace")
        is_packed = headers.get("Content-Encoding", "") not in ("", "identity")
        return cls(
            tag.removeprefix("W/").strip('"'),
            None if is_packed else response.content_length,
            _time(headers.get("Last-Modified", "")),
            "Content-Length" in headers or "chunked" in headers.get("Transfer-Encoding", "").lower(),
        )

    @property
    def version(self) -> str:
        """Empty if only the content would show that the file was replaced, or cut short."""
        dated = self.modified and f"{self.size_bytes or 0}-{self.modified.timestamp():.0f}"
        return (self.tag or dated or "") if self.marks_its_end else ""


def look_up(link: str) -> Served:
    """Its version is never empty. Raises `FileNotFoundError` only if the server says so."""
    try:
        with connections.request("HEAD", link, _LOOK_UP) as response:
            served = Served.of(response)
            if served.version and served.size_bytes and not _may_be_a_message(link, response):
                return served
    except connections.BusyError:
        raise
    except OSError:  # many servers refuse HEAD, and a signature often covers the method
        pass
    with connections.request("GET", link, _LOOK_UP) as response:
        served = Served.of(response)
        if _may_be_a_message(link, response):
            _refuse_text(connections.read(response, _SNIFFED_BYTES))
    if served.version:
        return served
    with download(link, Limits()) as file:
        return Served(_hashed(file), os.fstat(file.fileno()).st_size, served.modified)


def open_version(
    link: str, version: str, size_bytes: int | None, modified: datetime | None, limits: Limits
) -> IO[bytes]:
    """A copy of what `look_up` described. So the server needs no ranges, and the link may expire during the scan."""
    with connections.request("GET", link, _timeout(limits)) as response, contextlib.ExitStack() as on_failure:
        file, served = on_failure.enter_context(_copied(response)), Served.of(response)
        if _may_be_a_message(link, response):
            _refuse_text(file.read(_SNIFFED_BYTES))
        size = os.fstat(file.fileno()).st_size
        if not served.marks_its_end and (size_bytes is None or size < size_bytes):
            raise LinkError("the download may have been cut short")
        if version.startswith(_HASHED) and _hashed(file) == version:
            is_same = True
        elif version == Served("", size_bytes, modified).version:
            # Some servers give the time of each answer as that of the file.
            is_same = served.modified in (None, modified, _time(response.headers.get("Date", "")))
        else:
            is_same = served.tag == version or not (served.tag or version.startswith(_HASHED))
        if not is_same or size_bytes not in (None, size):
            raise UploadChangedError
        on_failure.pop_all()
    file.seek(0)
    return file


def download(link: str, limits: Limits, headers: Mapping[str, str] | None = None) -> IO[bytes]:
    with connections.request("GET", link, _timeout(limits), headers) as response:
        return _copied(response)


def read_in_parts(link: str, size_bytes: int) -> IO[bytes]:
    """For a look at a header. Without ranges, only the start of the file can be read."""

    def fetch(start: int, end: int) -> bytes:
        with connections.request("GET", link, _LOOK_UP, {"Range": f"bytes={start}-{end - 1}"}) as response:
            if start and response.status != 206:
                raise LinkError("the server sends no parts of a file")
            return connections.read(response, end - start)

    if not size_bytes:
        raise LinkError("the server gives no size")
    return remote.by_ranges(fetch, size_bytes, _PART_BYTES)


def _may_be_a_message(link: str, response: aiohttp.ClientResponse) -> bool:
    """Servers answer an expired link with 200 and a page, too. A link that is named as text is meant to be text."""
    is_text = "Content-Type" not in response.headers or _TEXT_TYPE.fullmatch(response.content_type)
    return bool(is_text) and not _TEXT_TYPE.fullmatch(mimetypes.guess_type(urlsplit(link).path)[0] or "")


def _refuse_text(start: bytes) -> None:
    """The content decides, since an uploader can often choose the type under which a video is served."""
    if start and not _BINARY.search(start):
        raise LinkError("the link gives a web page or a message, not a file; it may have expired, or need a sign-in")


def _copied(response: aiohttp.ClientResponse) -> IO[bytes]:
    return remote.copied(functools.partial(connections.read, response), response.content_length or 0)


def _hashed(file: IO[bytes]) -> str:
    file.seek(0)
    return _HASHED + hashlib.file_digest(cast(Any, file), "sha256").hexdigest()


def _timeout(limits: Limits) -> aiohttp.ClientTimeout:
    stall = limits.stall_seconds
    return aiohttp.ClientTimeout(limits.processing_seconds, sock_connect=stall, sock_read=stall)


def _time(header: str) -> datetime | None:
    try:
        return parsedate_to_datetime(header).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
