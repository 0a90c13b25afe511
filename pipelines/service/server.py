"""The HTTP server that `serve` and `watch --metrics-port` share: who may ask it, its probes and its metrics."""

import hmac
import ipaddress
import os
import socket
import threading
from importlib import metadata
from urllib.parse import urlsplit

import prometheus_client
import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from deepsift.pipelines import metrics
from deepsift.pipelines.exits import UsageError
from deepsift.pipelines.terminal import say

TOKEN_VARIABLE = "DEEPSIFT_API_TOKEN"

_PROBES = ("/healthz", "/readyz")
_KEEP_ALIVE_SECONDS = 75  # longer than a load balancer's 60, which would otherwise reuse a closing connection
_LAST_ANSWERS_SECONDS = 3


def api_token() -> str:
    return os.environ.get(TOKEN_VARIABLE, "").strip()


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def new_app() -> FastAPI:
    """It has no pages, which would load scripts from other hosts."""
    app = FastAPI(
        title="deepsift",
        version=metadata.version("deepsift"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )

    @app.get("/healthz", response_class=PlainTextResponse)
    async def health() -> str:
        """The process answers."""
        return "ok\n"

    @app.get("/readyz", response_class=PlainTextResponse, responses={503: {"description": "Starting or stopping"}})
    async def readiness() -> Response:
        """The models are loaded."""
        return PlainTextResponse("ok\n") if metrics.READY.is_set() else PlainTextResponse("not ready\n", 503)

    @app.get("/metrics", response_class=PlainTextResponse)
    def prometheus_metrics() -> Response:
        """In Prometheus's text format."""
        text = prometheus_client.generate_latest(metrics.REGISTRY)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)

    return app


def serve_metrics(host: str, port: int, output: str) -> None:
    """For a command that has no server of its own."""
    metrics.follow_outbox(output)
    server = Server(new_app(), listen(host, port))
    threading.Thread(target=server.run, daemon=True).start()
    say(f"Metrics on {server.url}/metrics")


class Server:
    """It runs on a thread of its own, since the main one answers signals."""

    def __init__(self, app: FastAPI, listener: socket.socket) -> None:
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        config = uvicorn.Config(
            _Guard(app, api_token(), on_loopback=is_loopback(host)),
            log_config=None,
            access_log=False,  # a query holds attributes, which `forget` could not erase from a log
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        self._server, self._listener, self._ended = uvicorn.Server(config), listener, threading.Event()

    def run(self) -> None:
        try:
            self._server.run([self._listener])
        finally:
            self._ended.set()

    def stop(self) -> None:
        self._server.should_exit = True
        self._ended.wait(_LAST_ANSWERS_SECONDS)


class _Guard:
    """Refuses a request before its body is read, and counts the answers."""

    def __init__(self, app: ASGIApp, token: str, *, on_loopback: bool) -> None:
        self._app, self._token, self._on_loopback = app, os.fsencode(token), on_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["path"].startswith("/v1/"):
                method = scope["method"] if scope["method"] in ("GET", "POST") else "other"
                metrics.RESPONSES.labels(method, message["status"]).inc()
            await send(message)

        refusal = None if scope["path"] in _PROBES else self._refusal(Headers(scope=scope))
        await (refusal or self._app)(scope, receive, counting)

    def _refusal(self, headers: Headers) -> Response | None:
        if self._token:
            scheme, _, given = headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode("latin-1"), self._token):
                return JSONResponse(
                    {"detail": "the bearer token is missing or wrong"}, 401, {"WWW-Authenticate": "Bearer"}
                )
        elif self._on_loopback and _may_come_from_a_page(headers):
            return JSONResponse({"detail": f"web pages and other host names are refused; set {TOKEN_VARIABLE}"}, 403)
        return None


def _may_come_from_a_page(headers: Headers) -> bool:
    """Any page can post to loopback, and read the answers too if its own name is made to resolve there."""
    try:
        host = urlsplit(f"//{headers.get('Host', 'localhost')}").hostname or ""
    except ValueError:
        return True
    return "Origin" in headers or headers.get("Sec-Fetch-Site", "none") != "none" or not is_loopback(host)
