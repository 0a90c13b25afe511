"""Who is asking. A proxy signs moderators in, and its word counts only if the request proves that it is its own."""

import functools
import hmac
import time
from collections.abc import Callable

import requests
from flask import Request

SECRET_VARIABLE = "DEEPSIFT_PROXY_SECRET"
SHORTEST_SECRET = 24

_IAP_HEADER, _IAP_ISSUER = "X-Goog-IAP-JWT-Assertion", "https://cloud.google.com/iap"
_IAP_KEYS = "https://www.gstatic.com/iap/verify/public_key"
_CLOCK_SKEW_SECONDS, _KEYS_KEPT_SECONDS = 30, 300

SignIn = Callable[[Request], str | None]  # gives the reviewer's name


def by_shared_secret(secret: str) -> SignIn:
    """The proxy sends Basic credentials: the user whom it has signed in, and the secret as the password."""

    def reviewer(request: Request) -> str | None:
        given = request.authorization
        if given and given.type == "basic" and hmac.compare_digest((given.password or "").encode(), secret.encode()):
            return given.username
        return None

    return reviewer


def by_iap(audience: str) -> SignIn:
    """Google's Identity-Aware Proxy signs a token for each request."""
    from google.auth import jwt

    def reviewer(request: Request) -> str | None:
        if not (token := request.headers.get(_IAP_HEADER)):
            return None
        keys = _public_keys(_IAP_KEYS, time.monotonic() // _KEYS_KEPT_SECONDS)
        try:
            claims = jwt.decode(token, keys, audience=audience, clock_skew_in_seconds=_CLOCK_SKEW_SECONDS)
        except (ValueError, TypeError):
            return None
        return claims.get("email") if claims.get("iss") == _IAP_ISSUER else None

    return reviewer


@functools.lru_cache(1)
def _public_keys(url: str, _period: float) -> dict[str, str]:
    answer = requests.get(url, timeout=10)
    answer.raise_for_status()
    return dict(answer.json())
