"""Real servers for the tests, on loopback. `.ci/install-services` installs them."""

import contextlib
import os
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.commands import run, wait_until

INSTALLED = Path(__file__).parent.parent / ".services"


def require(path):
    if path is None or not Path(path).exists():
        stop = pytest.fail if os.environ.get("DEEPSIFT_REQUIRE_SERVICES") else pytest.skip
        stop(f"needs {path or 'a program'} from .ci/install-services")
    return str(path)


class Server:
    def __init__(self, command_for_port):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.address, self._command = f"127.0.0.1:{self.port}", command_for_port(self.port)

    def start(self):
        self._process = subprocess.Popen(
            self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
        )
        wait_until(self._is_listening)

    def stop(self, how=signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, how)
        self._process.wait()

    def _is_listening(self):
        assert self._process.poll() is None, f"{self._command} exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


@contextlib.contextmanager
def triton_server(repository, *options):
    program, tag = require(INSTALLED / "triton/run"), f"deepsift{uuid.uuid4().hex[:8]}"
    # A killed server leaves its shared memory behind, so that gets a name to clean up by.
    shared_memory = f"--backend-config=python,shm-region-prefix-name={tag}"
    try:
        with Server(
            lambda port: [program, f"--model-repository={repository}", f"--grpc-port={port}", shared_memory, *options]
        ) as server:
            yield server
    finally:
        for region in Path("/dev/shm").glob(f"{tag}*"):
            region.unlink()


@pytest.fixture(scope="session")
def triton_repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    run("export-triton", folder, "--python-backend")
    return folder


@pytest.fixture(scope="module")
def triton(triton_repository):
    with triton_server(triton_repository) as server:
        yield server


@contextlib.contextmanager
def gcs_emulator():
    program = require(INSTALLED / "gcs/bin/gcp-storage-emulator")
    with (
        Server(lambda port: [program, "start", "--host=127.0.0.1", f"--port={port}", "--in-memory"]) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://{server.address}")
        from gcsfs.core import GCSFileSystem

        GCSFileSystem.clear_instance_cache()
        yield GCSFileSystem(token="anon", project="test-proj", use_listings_cache=False)


@pytest.fixture(scope="module")
def gcs():
    with gcs_emulator() as filesystem:
        yield filesystem


@pytest.fixture
def bucket(gcs):
    name = f"bucket-{uuid.uuid4().hex[:8]}"
    gcs.mkdir(name)
    return name


@contextlib.contextmanager
def pubsub_emulator():
    program = require(INSTALLED / "pubsub")
    with (
        Server(lambda port: [program, "--host=127.0.0.1", f"--port={port}"]) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("PUBSUB_EMULATOR_HOST", server.address)
        yield


@pytest.fixture(scope="module")
def pubsub():
    with pubsub_emulator():
        yield


@pytest.fixture
def subscription(pubsub):
    return new_subscription()


def new_subscription():
    """Its name, and a function that publishes to it."""
    from google.cloud import pubsub_v1

    name = f"uploads-{uuid.uuid4().hex[:8]}"
    topic, path = f"projects/test-proj/topics/{name}", f"projects/test-proj/subscriptions/{name}"
    publisher = pubsub_v1.PublisherClient()
    publisher.create_topic(name=topic)
    pubsub_v1.SubscriberClient().create_subscription(name=path, topic=topic, ack_deadline_seconds=10)
    return path, lambda data=b"", **attributes: publisher.publish(topic, data, **attributes).result()
