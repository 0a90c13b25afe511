"""Fetching links. No error that leaves this module holds a link's secrets."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator, Mapping
from http.client import responses
from typing import IO, Any
from urllib.parse import quote, urlsplit

import aiohttp
from fsspec.callbacks import Callback
from fsspec.implementations.http import HTTPFileSystem

from deepsift.transforms.limits import Limits

_MAX_GB_VARIABLE, _MAX_GB = "DEEPSIFT_MAX_DOWNLOAD_GB", 16
_LOOK_UP = aiohttp.ClientTimeout(30)
_BLOCK_BYTES = 2**20
_URL_CHARACTERS = "%/:=&?~#+!$,;'@()*[]"
_EXPIRED = {400, 401, 403, 410}

logging.getLogger("fsspec.http").setLevel(logging.INFO)  # below that, it logs every URL


class LinkError(OSError):
    """A link gives no file at present, which says nothing about the upload."""


def look_up(link: str) -> dict[str, Any]:
    """What the server says of the file. Raises `FileNotFoundError` only if the server says so."""
    with _without_secrets():
        info: dict[str, Any] = _filesystem(_LOOK_UP).info(_quoted(link))
    if info.get("mimetype") == "text/html" and info["url"] != _quoted(link):
        raise LinkError("the link is redirected to a web page; it may have expired, or need a sign-in")
    return info


def download(link: str, limits: Limits, headers: Mapping[str, str] | None = None) -> IO[bytes]:
    """A nameless copy on disk. So the server needs no ranges, and the link may expire during the scan."""
    timeout = aiohttp.ClientTimeout(
        limits.processing_seconds, sock_connect=limits.stall_seconds, sock_read=limits.stall_seconds
    )
    size_limit = _SizeLimit(float(os.environ.get(_MAX_GB_VARIABLE) or _MAX_GB))
    with contextlib.ExitStack() as on_failure, _without_secrets():
        file = on_failure.enter_context(tempfile.TemporaryFile())
        headers = {"Accept-Encoding": "identity", **(headers or {})}
        _filesystem(timeout).get_file(_quoted(link), file, callback=size_limit, headers=headers)
        on_failure.pop_all()
    file.seek(0)
    return file


@contextlib.contextmanager
def read_in_parts(link: str, size_bytes: int) -> Iterator[IO[bytes]]:
    """For a look at a header. Without ranges, only the start of the file can be read."""
    with (
        _without_secrets(),
        _filesystem(_LOOK_UP).open(_quoted(link), block_size=_BLOCK_BYTES, size=size_bytes) as file,
    ):
        yield file


class _SizeLimit(Callback):
    def __init__(self, gigabytes: float) -> None:
        super().__init__()
        self._gigabytes = gigabytes

    def call(self, *_: object, **__: object) -> None:
        if max(self.size or 0, self.value) > self._gigabytes * 1e9:
            raise LinkError(f"the download is larger than {self._gigabytes:g} GB; {_MAX_GB_VARIABLE} sets that limit")


def _filesystem(timeout: aiohttp.ClientTimeout) -> HTTPFileSystem:
    # A signature covers the URL as it is spelt. aiohttp follows redirects only to http and https.
    return HTTPFileSystem(
        encoded=True, client_kwargs={"requote_redirect_url": False, "trust_env": True, "timeout": timeout}
    )


def _quoted(link: str) -> str:
    parts = urlsplit(link)
    return parts._replace(
        path=quote(parts.path, _URL_CHARACTERS), query=quote(parts.query, _URL_CHARACTERS), fragment=""
    ).geturl()


@contextlib.contextmanager
def _without_secrets() -> Iterator[None]:
    try:
        yield
    except LinkError:
        raise
    except (OSError, aiohttp.ClientError, ValueError) as error:
        # fsspec's look-up calls every failure a missing file, and gives the real one as its cause.
        raise _explained(error.__cause__ or error if isinstance(error, FileNotFoundError) else error) from None


def _explained(error: BaseException) -> OSError:
    match error:
        case FileNotFoundError() | aiohttp.ClientResponseError(status=404):
            return FileNotFoundError("the server has no such file")
        case aiohttp.TooManyRedirects() | aiohttp.RedirectClientError():
            return LinkError("the link is redirected in a circle, or to something other than http and https")
        case aiohttp.ClientResponseError(status=status):
            hint = "; the link may have expired" * (status in _EXPIRED)
            return LinkError(f"the server answered {status} {responses.get(status, '')}{hint}")
        case TimeoutError():
            return LinkError("the server took too long")
        case aiohttp.ClientConnectorError():
            return LinkError(str(error))  # the host and the reason
        case aiohttp.ClientPayloadError():
            return LinkError("the download was cut short")
    return LinkError(f"the link cannot be read: {getattr(error, 'strerror', None) or type(error).__name__}")
