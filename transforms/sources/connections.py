"""One request for a link, through its redirects. No error that leaves this module holds a link's secrets."""

import asyncio
import atexit
import contextlib
import functools
import socket
import urllib.request
from collections.abc import Iterator, Mapping
from http.client import responses
from typing import Any, cast
from urllib.parse import quote, urlsplit

import aiohttp
import tenacity
import urllib3
from fsspec.asyn import get_loop, sync
from yarl import URL

from deepsift.transforms.sources import addresses, allowed, links
from deepsift.transforms.sources.addresses import Reach
from deepsift.transforms.sources.links import LinkError

_URL_CHARACTERS = "%/:=&?~#+!$,;'@()*[]"
_FILE, _EXPIRED, _BUSY = {200, 203}, {400, 401, 403, 410}, {429, 503}
_REDIRECTS, _MOST_REDIRECTS = {301, 302, 303, 307, 308}, 10
_ATTEMPTS, _PATIENCE_SECONDS = 5, 90
_BACKOFF = tenacity.wait_exponential_jitter(0.25, jitter=0.25)


class BusyError(LinkError):
    """The server asks us to come back later."""

    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message)
        self.seconds = seconds


@contextlib.contextmanager
def request(
    method: str, link: str, timeout: aiohttp.ClientTimeout, headers: Mapping[str, str] | None = None
) -> Iterator[aiohttp.ClientResponse]:
    """An answer that carries a file, or the part that was asked for. A 404 raises `FileNotFoundError`."""
    response = _answer(method, link, timeout, {"Accept-Encoding": "identity", **(headers or {})})
    try:
        yield response
    finally:
        get_loop().call_soon_threadsafe(response.release)


def read(response: aiohttp.ClientResponse, size: int) -> bytes:
    """Fewer bytes than were asked for only at the end."""
    with _without_secrets():
        try:
            return cast(bytes, sync(get_loop(), response.content.readexactly, size))
        except asyncio.IncompleteReadError as end:
            return end.partial


def _pause(state: tenacity.RetryCallState) -> float:
    return max(_BACKOFF(state), getattr(state.outcome and state.outcome.exception(), "seconds", 0))


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(BusyError),
    wait=_pause,
    stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_before_delay(_PATIENCE_SECONDS),
    reraise=True,
)
def _answer(method: str, link: str, timeout: aiohttp.ClientTimeout, headers: dict[str, str]) -> aiohttp.ClientResponse:
    with _without_secrets():
        return cast(aiohttp.ClientResponse, sync(get_loop(), _follow, method, _url(link), timeout, dict(headers)))


async def _follow(
    method: str, url: URL, timeout: aiohttp.ClientTimeout, headers: dict[str, str]
) -> aiohttp.ClientResponse:
    cookies, reach = aiohttp.CookieJar(), None
    for _ in range(_MOST_REDIRECTS):
        allowed.check(str(url))
        reaches = await asyncio.to_thread(addresses.reaches_of, url.raw_host or "")
        reach, proxy = addresses.allowed_reach(reaches, after_public=reach == Reach.PUBLIC), proxy_for(url)
        connector = _connector(asyncio.get_running_loop(), None if proxy else reach)
        async with aiohttp.ClientSession(connector=connector, connector_owner=False, cookie_jar=cookies) as session:
            response = await session.request(
                method, url, headers=headers, proxy=proxy, timeout=timeout, allow_redirects=False
            )
        if response.status in _FILE or (response.status == 206 and "Range" in headers):
            return response
        response.release()
        if response.status not in _REDIRECTS or "Location" not in response.headers:
            raise _refusal(response.status, response.headers)
        target = url.join(URL(response.headers["Location"], encoded=True))
        if not links.is_link(str(target)):
            break
        if (target.scheme, target.raw_host, target.port) != (url.scheme, url.raw_host, url.port):
            headers.pop("Authorization", None)
        elif url.user and not target.user:
            target = target.with_user(url.user).with_password(url.password)
        url = target
    raise LinkError("the link is redirected in a circle, or to something other than http and https")


@functools.cache
def _connector(loop: asyncio.AbstractEventLoop, reach: Reach | None) -> aiohttp.TCPConnector:
    """Its connections, new or kept open, go only to addresses of one reach. That of a proxy is the user's choice."""

    def new_socket(address: tuple[Any, ...]) -> socket.socket:
        if reach:
            addresses.check_address(address[4][0], reach)
        return socket.socket(*address[:3])

    async def close() -> None:
        await connector.close()

    connector = aiohttp.TCPConnector(socket_factory=new_socket)
    atexit.register(lambda: loop is get_loop() and sync(loop, close))  # a fork has a loop of its own
    return connector


def proxy_for(url: URL) -> str | None:
    """aiohttp would find it too, but only by also reading `.netrc` and sending its passwords."""
    proxy = urllib.request.getproxies().get(url.scheme)
    if not proxy or urllib.request.proxy_bypass(url.host or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _url(link: str) -> URL:
    """A signature covers the URL as it is spelt, so only what cannot be sent is quoted."""
    parts = urlsplit(link)
    path, query = quote(parts.path, _URL_CHARACTERS), quote(parts.query, _URL_CHARACTERS)
    return URL(parts._replace(path=path, query=query, fragment="").geturl(), encoded=True)


def _refusal(status: int, headers: Mapping[str, str]) -> OSError:
    message = f"the server answered {status} {responses.get(status, '')}"
    if status == 404:
        return FileNotFoundError("the server has no such file")
    if status in _BUSY:
        with contextlib.suppress(urllib3.exceptions.InvalidHeader, OverflowError, ValueError):
            return BusyError(message, urllib3.Retry().parse_retry_after(headers.get("Retry-After", "")))
        return BusyError(message)
    return LinkError(
        message + "; the link may have expired" * (status in _EXPIRED) + ", and sent no file" * (status < 300)
    )


@contextlib.contextmanager
def _without_secrets() -> Iterator[None]:
    try:
        yield
    except (LinkError, FileNotFoundError):
        raise
    except (OSError, aiohttp.ClientError, ValueError) as error:
        raise LinkError(_explained(error)) from None


def _explained(error: Exception) -> str:
    match error:
        case TimeoutError():
            return "the server took too long"
        case aiohttp.ClientConnectorError():
            return str(error)  # the host and the reason
        case aiohttp.ClientHttpProxyError(status=status):
            return f"the proxy answered {status} {responses.get(status, '')}"
        case aiohttp.ClientResponseError():
            return "the server's answer is not HTTP"
        case aiohttp.ClientPayloadError():
            return "the download was cut short"
        case ValueError():
            return "the link, or one to which it redirects, is not a valid URL"
    return f"the link cannot be read: {getattr(error, 'strerror', None) or type(error).__name__}"
