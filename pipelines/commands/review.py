"""`deepsift review`."""

import argparse
import socket
import threading

from deepsift.pipelines.exits import DONE, UsageError, exit_now
from deepsift.pipelines.review.index import Index
from deepsift.transforms.results.layout import result_files
from deepsift.transforms.sources import storage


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
    storage.write_atomically(
        storage.absolute(file), labels_csv(index.snapshot, DecisionLog(output).by_item(index.snapshot))
    )
    print(f"Wrote {file}")
    return DONE


def _serve(output: str, arguments: argparse.Namespace) -> int:
    index, stop = Index(output), threading.Event()
    reader = threading.Thread(target=index.follow, args=[stop], daemon=True)
    reader.start()  # the rows are read while the rest is imported

    from werkzeug.serving import make_server

    from deepsift.pipelines.review.app import create_app
    from deepsift.pipelines.review.guards import HOST
    from deepsift.transforms.bundles import load_bundle

    try:
        with _listen(HOST, arguments.port) as listener:
            app = create_app(output, index, load_bundle(arguments.models))
            server = make_server(HOST, 0, app, threaded=True, fd=listener.fileno())
            print(f"Reviewing {arguments.results} at http://{HOST}:{server.port}/ until Ctrl-C", flush=True)
            server.serve_forever()
    finally:
        stop.set()
    exit_now(DONE)  # every decision is stored before it is answered, so no request is worth waiting for


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on port {port} ({error}); pass another --port, or 0 for any") from None
