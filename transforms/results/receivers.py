"""Where events go: a webhook that is signed by the Standard Webhooks convention, or a Pub/Sub topic."""

import base64
import functools
import hmac
import os
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from deepsift.transforms.sources import storage
from deepsift.transforms.sources.storage import InputError

SECRET_VARIABLE = "DEEPSIFT_WEBHOOK_SECRET"

_TIMEOUT_SECONDS = 10
_FEWEST_KEY_BYTES = 24


class UnreachableError(OSError):
    """The receiver gave no answer, so there is no point in trying the next event."""


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)  # even its path may be a secret
    secret_file: str | None = None  # the key itself never travels with a job

    def send(self, event_id: str, body: bytes) -> None:
        import requests

        host, now = urlsplit(self.url).hostname, str(int(time.time()))
        signature = hmac.digest(self.key(), f"{event_id}.{now}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            with requests.post(
                self.url, body, headers=headers, timeout=_TIMEOUT_SECONDS, allow_redirects=False, stream=True
            ) as response:
                status = response.status_code
        except requests.RequestException as error:
            raise UnreachableError(f"no answer from {host} ({type(error).__name__})") from None
        if not 200 <= status < 300:
            raise OSError(f"{host} answered {status}")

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

        try:
            _publisher().publish(self.name, body, retry=None, timeout=_TIMEOUT_SECONDS, scan_id=event_id).result()
        except (DeadlineExceeded, ServiceUnavailable) as error:
            raise UnreachableError(f"no answer from Pub/Sub ({error.message})") from None


Receiver = Webhook | Topic


@functools.cache
def _publisher() -> Any:
    from google.cloud import pubsub_v1

    return pubsub_v1.PublisherClient()
