"""The page has no login, so it answers only itself: no other site may read from it, embed it or post to it."""

from flask import Flask, Response, abort, request

HOST = "127.0.0.1"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data: blob:; "
        "media-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # no upload is left in the browser's cache
}


def guard(app: Flask) -> None:
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]  # another name may be an attacker's, resolved to this machine

    @app.before_request
    def refuse_other_origins() -> None:
        own = f"http://{request.host}"
        is_ours = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        if not is_ours or request.headers.get("Origin", own) != own:
            abort(403, "Requests from other sites are refused. Type or paste the address instead.")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response
