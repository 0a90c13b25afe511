"""`deepsift review`."""

import argparse
import os
import signal
import socket
import sys
import threading
from typing import Any

from deepsift.pipelines.commands.notify import notify_from
from deepsift.pipelines.exits import DONE, UsageError, exit_now
from deepsift.pipelines.review.guards import LOOPBACK
from deepsift.pipelines.review.index import Index
from deepsift.pipelines.review.sign_in import SECRET_VARIABLE, SHORTEST_SECRET, SignIn, by_iap, by_shared_secret
from deepsift.pipelines.terminal import warn
from deepsift.transforms.results.decision_events import DECISION_EVENTS
from deepsift.transforms.results.delivery import Sender
from deepsift.transforms.results.layout import result_files
from deepsift.transforms.sources import storage

_SERVER: dict[str, Any] = {
    "threads": 64,  # a video that is open holds one
    "connection_limit": 500,
    "max_request_body_size": 2**16,
    # So little is read ahead of a slow browser that no upload spills into a temporary file.
    "outbuf_high_watermark": 2**20,
    "outbuf_overflow": 2**26,
}


def review(arguments: argparse.Namespace) -> int:
    output = storage.absolute(arguments.results)
    # A stream's folder may be empty still. One that holds only other things is more likely a slip.
    if not result_files(output) and not (storage.filesystem(output).isdir(output) and _is_unused(output)):
        raise UsageError(f"{arguments.results} holds no results")
    return _export(output, arguments.export) if arguments.export else _serve(output, arguments)


def _is_unused(output: str) -> bool:
    return all(name.removeprefix(f"{output}/").startswith(("_", ".")) for name in storage.list_names(output))


def _export(output: str, file: str) -> int:
    from deepsift.pipelines.review.decided import DecisionLog
    from deepsift.pipelines.review.export import labels_csv

    index = Index(output)
    index.refresh()
    if index.problem:
        raise OSError(index.problem)
    storage.write_atomically(storage.absolute(file), labels_csv(DecisionLog(output).read(index.snapshot)))
    print(f"Wrote {file}")
    return DONE


def _serve(output: str, arguments: argparse.Namespace) -> int:
    sign_in, notify = _sign_in(arguments), notify_from(arguments)
    index, stop = Index(output), threading.Event()
    reader = threading.Thread(target=index.follow, args=[stop], daemon=True)
    reader.start()  # the rows are read while the rest is imported

    from waitress.server import create_server

    from deepsift.pipelines.review.app import create_app
    from deepsift.transforms.bundles import load_bundle

    try:
        with _listen(arguments.host, arguments.port) as listener:
            bundle = load_bundle(arguments.models)
            app = create_app(output, index, bundle, sign_in, notifies=notify is not None, models=arguments.models)
            server = create_server(app, sockets=[listener], **_SERVER)
            if notify:
                Sender(output, notify.receiver, warn, outbox=DECISION_EVENTS).start()
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())
            host = f"[{arguments.host}]" if ":" in arguments.host else arguments.host
            print(
                f"Reviewing {arguments.results} at http://{host}:{listener.getsockname()[1]}/ until Ctrl-C", flush=True
            )
            server.run()
    finally:
        stop.set()
    exit_now(DONE)  # a decision and its event are stored before it is answered, so nothing is worth waiting for


def _sign_in(arguments: argparse.Namespace) -> SignIn | None:
    secret = os.environ.get(SECRET_VARIABLE)
    if arguments.iap_audience:
        return by_iap(arguments.iap_audience)
    if secret is not None:
        if len(secret) < SHORTEST_SECRET:
            raise UsageError(
                f"{SECRET_VARIABLE} needs at least {SHORTEST_SECRET} characters, as from: openssl rand -hex 32"
            )
        return by_shared_secret(secret)
    if arguments.host not in LOOPBACK:
        raise UsageError(
            f"--host {arguments.host} needs a proxy that signs moderators in; set {SECRET_VARIABLE} or --iap-audience"
        )
    return None


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on {host}, port {port} ({error}); pass another --port, or 0 for any") from None
