"""The page answers only itself, and only to a known reviewer: no other site may read, embed or post to it."""

import getpass
from urllib.parse import urlsplit

from flask import Flask, Response, abort, g, request

from deepsift.pipelines.review.sign_in import SignIn

LOOPBACK = ["127.0.0.1", "localhost"]
PROBE = "/healthz"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data: blob:; "
        "media-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # no upload is left in the browser's cache
}


def guard(app: Flask, sign_in: SignIn | None) -> None:
    """Without a sign-in, the reviewer is the user who runs the server."""
    if sign_in is None:
        app.config["TRUSTED_HOSTS"] = LOOPBACK  # another name may be an attacker's, resolved to this machine

    @app.before_request
    def require_reviewer() -> None:
        g.reviewer = sign_in(request) if sign_in else _own_name()
        if not g.reviewer and request.path != PROBE:
            abort(403, "This request did not come through the sign-in proxy.")

    @app.before_request
    def refuse_other_origins() -> None:
        if site := request.headers.get("Sec-Fetch-Site"):  # a browser sends it only over HTTPS and to loopback
            is_ours = site in ("none", "same-origin")
        else:
            is_ours = request.origin is None or urlsplit(request.origin).netloc == request.host
        # A link in a ticket and the return from a sign-in both lead to the page, which holds nothing until it asks.
        if not is_ours and (request.path, request.headers.get("Sec-Fetch-Dest")) != ("/", "document"):
            abort(403, "Requests from other sites are refused.")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _own_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run as a user who has no name
        return "local"
