"""Where events go: a webhook that is signed by the Standard Webhooks convention, or a Pub/Sub topic."""

import asyncio
import base64
import contextlib
import functools
import json
import os
import ssl
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import standardwebhooks

from deepsift.transforms.sources import storage
from deepsift.transforms.sources.storage import InputError

SECRET_VARIABLE = "DEEPSIFT_WEBHOOK_SECRET"

_TIMEOUT_SECONDS = 10
_FEWEST_KEY_BYTES = 24
_BUSY = {429, 503}


class DeliveryError(OSError):
    """An event was not taken. If the receiver `is_unavailable`, there is no point in trying the next one."""

    def __init__(self, message: str, *, is_unavailable: bool, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.is_unavailable, self.retry_after_seconds = is_unavailable, retry_after_seconds


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)  # even its path may be a secret
    secret_file: str | None = None  # the key itself never travels with a job

    def send(self, event_id: str, body: bytes) -> None:
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": standardwebhooks.Webhook(self.key()).sign(event_id, now, body),
        }
        asyncio.run(_post(self.url, body, headers))

    def key(self) -> bytes:
        secret = storage.read_bytes(self.secret_file) if self.secret_file else os.environb.get(SECRET_VARIABLE.encode())
        try:
            key = base64.b64decode((secret or b"").strip().removeprefix(b"whsec_"), validate=True)
        except ValueError:
            key = b""
        if len(key) < _FEWEST_KEY_BYTES:
            raise InputError(
                f"a webhook is signed with a secret: put whsec_ and at least {_FEWEST_KEY_BYTES} bytes in base64 in "
                f'{self.secret_file or SECRET_VARIABLE}, as from: echo "whsec_$(openssl rand -base64 32)"'
            )
        return key


@dataclass(frozen=True)
class Topic:
    name: str

    def send(self, event_id: str, body: bytes) -> None:
        from google.api_core.exceptions import DeadlineExceeded, ServiceUnavailable

        ids = {"event_id": event_id, "scan_id": json.loads(body).get("scan_id") or event_id}
        try:
            _publisher().publish(self.name, body, retry=None, timeout=_TIMEOUT_SECONDS, **ids).result()
        except (DeadlineExceeded, ServiceUnavailable) as error:
            raise DeliveryError(f"no answer from Pub/Sub ({error.message})", is_unavailable=True) from None


Receiver = Webhook | Topic


async def _post(link: str, body: bytes, headers: dict[str, str]) -> None:
    """The time limit covers the whole exchange, so an answer that drips cannot stretch it."""
    import aiohttp
    import urllib3
    from yarl import URL

    from deepsift.transforms.sources.connections import proxy_for

    url, trusted = URL(link), _trusted(os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"))
    try:
        async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS)) as session:
            answer = await session.post(url, data=body, proxy=proxy_for(url), ssl=trusted, allow_redirects=False)
            answer.close()
    except (aiohttp.ClientError, OSError) as error:
        raise DeliveryError(f"no answer from {url.host} ({type(error).__name__})", is_unavailable=True) from None
    if not 200 <= answer.status < 300:
        seconds = 0.0
        with contextlib.suppress(urllib3.exceptions.InvalidHeader):
            seconds = urllib3.Retry().parse_retry_after(answer.headers.get("Retry-After", ""))
        message = f"{url.host} answered {answer.status}"
        raise DeliveryError(message, is_unavailable=answer.status in _BUSY, retry_after_seconds=seconds)


@functools.cache
def _trusted(certificates: str | None) -> ssl.SSLContext:
    import certifi

    path = certificates or certifi.where()
    return ssl.create_default_context(capath=path) if os.path.isdir(path) else ssl.create_default_context(cafile=path)


@functools.cache
def _publisher() -> Any:
    from google.cloud import pubsub_v1

    return pubsub_v1.PublisherClient()
