"""An S3 server, and a web server whose answers a test chooses, both on loopback."""

import contextlib
import http.server
import sys
import threading
import uuid

import pytest

from tests.services import Server


@pytest.fixture(scope="session")
def s3_server():
    with Server(lambda port: [sys.executable, "-m", "moto.server", "--host=127.0.0.1", f"--port={port}"]) as server:
        yield server


@pytest.fixture
def s3_bucket(s3_server, monkeypatch):
    """The s3:// name of a new bucket."""
    from deepsift.transforms.sources import storage

    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://{s3_server.address}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
    }.items():
        monkeypatch.setenv(name, value)
    uri = f"s3://bucket-{uuid.uuid4().hex[:8]}"
    storage.filesystem(uri).mkdir(uri)
    return uri


@contextlib.contextmanager
def web_server(answer):
    """Gives its URL. `answer(request)` returns a status, headers and a body or its chunks. It knows no HEAD."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in (({"Content-Length": len(body)} if isinstance(body, bytes) else {}) | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.writelines([body] if isinstance(body, bytes) else body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
