"""With its models cached, a local scan resolves no name and opens nothing but loopback.

Each command runs in a network namespace that has no way out, under strace, and with this file as its resolver.
"""

import ipaddress
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from platformdirs import user_cache_path

from tests.commands import DEEPSIFT, stored_rows
from tests.services import require

ROOT = Path(__file__).parent.parent
UNSHARE = ["unshare", "--map-root-user", "--net", "--mount"]
OWN_ADDRESS = "192.0.2.1"  # the namespace's own, and not loopback
# ONNX Runtime also keeps quiet where it sees a CI service, which would hide a leak.
SWITCHES = {"ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "CI", "GITHUB_ACTIONS", "GITLAB_CI"}
# Prints the switch as ONNX Runtime would find it, and leaves without loading the library.
SWITCH_AT_IMPORT = """
import os, sys
def stop(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(stop)
"""


def run_inside(folder, command):
    """Set the new namespace up, run the command, and write down the names that it asked for."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", OWN_ADDRESS, "dev", "lo"], check=True)
    for name, text in {"resolv.conf": "nameserver 127.0.0.1\n", "nsswitch.conf": "hosts: files dns\n"}.items():
        (folder / name).write_text(text)
        subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)
    resolver, names = socket.socket(type=socket.SOCK_DGRAM), set()
    resolver.bind(("127.0.0.1", 53))

    def refuse_every_name():
        while True:
            query, sender = resolver.recvfrom(4096)
            names.add(b".".join(re.findall(rb"[\w-]+", query[12:].partition(b"\0")[0])).decode())
            resolver.sendto(query[:2] + b"\x81\x83" + query[4:], sender)

    threading.Thread(target=refuse_every_name, daemon=True).start()
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "connect,bind,sendto,sendmsg,sendmmsg", "-o", folder / "calls"]
    environment = {name: value for name, value in os.environ.items() if name not in SWITCHES}
    status = subprocess.call([*strace, *command], env=environment)
    (folder / "names").write_text(json.dumps(sorted(names)))
    return status


@pytest.fixture
def isolated(tmp_path):
    for program in ("unshare", "ip", "strace"):
        require(shutil.which(program))
    if refusal := subprocess.run([*UNSHARE, "strace", "-e", "none", "-qq", "true"], capture_output=True).stderr:
        pytest.skip(f"needs namespaces and ptrace: {refusal.decode().strip()}")

    def run(*command, **environment):
        cache = os.environ.get("DEEPSIFT_CACHE") or str(user_cache_path("deepsift"))
        done = subprocess.run(
            [*UNSHARE, sys.executable, "-m", "tests.test_offline", tmp_path, *command],
            cwd=ROOT,
            # A pool that an earlier test started has set PYTHONSAFEPATH, which would hide this module.
            env=os.environ | {"HOME": str(tmp_path), "DEEPSIFT_CACHE": cache, "PYTHONSAFEPATH": ""} | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        found = re.findall(
            r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)', (tmp_path / "calls").read_text()
        )
        return SimpleNamespace(
            output=done.stdout.strip(),
            names=json.loads((tmp_path / "names").read_text()),
            addresses=sorted({address for address in found if not ipaddress.ip_address(address).is_loopback}),
        )

    return run


def test_a_look_up_or_a_connection_would_be_noticed(isolated):
    code = f"import socket; socket.socket().connect_ex(('{OWN_ADDRESS}', 9)); socket.getaddrinfo('made-up.test.', 9)"
    seen = isolated(sys.executable, "-c", f"import subprocess, sys; subprocess.run([sys.executable, '-c', {code!r}])")
    assert (seen.names, seen.addresses) == (["made-up.test"], [OWN_ADDRESS])


def test_a_scan_with_workers_stays_on_the_machine(isolated, scan, talking_clip, tmp_path):
    scan(talking_clip)  # caches the models
    seen = isolated(DEEPSIFT, "scan", talking_clip, "--output", tmp_path / "results", "--workers", "2")
    assert [row["status"] for row in stored_rows(tmp_path / "results")] == ["ok"]
    assert (seen.names, seen.addresses) == ([], [])


def test_a_cached_checkpoint_is_not_asked_about(isolated):
    from huggingface_hub.constants import HF_HUB_CACHE

    from deepsift.serving.networks.whisper import WHISPER_BASE
    from deepsift.serving.pretrained import download

    checkpoint = download(WHISPER_BASE)
    code = f"from deepsift.serving.pretrained import *; print(download({WHISPER_BASE!r}))"
    seen = isolated(sys.executable, "-c", code, HF_HUB_CACHE=HF_HUB_CACHE)
    assert (seen.output, seen.names, seen.addresses) == (str(checkpoint), [], [])


@pytest.mark.parametrize(
    "code",
    [
        "from deepsift.transforms import score_file",
        "import deepsift.training.train",
        "import runpy; sys.modules['triton_python_backend_utils'] = sys; "
        "runpy.run_path('serving/triton/python_model.py')['TritonPythonModel']().initialize({})",
    ],
    ids=["library", "training", "triton"],
)
def test_telemetry_is_off_before_onnx_runtime_loads(isolated, code):
    assert isolated(sys.executable, "-c", SWITCH_AT_IMPORT + code).output == "1"


def test_a_host_that_loaded_onnx_runtime_first_is_warned_and_our_sessions_go_unreported(isolated):
    code = """
import sys, unittest.mock, warnings
runtime = sys.modules["onnxruntime"] = unittest.mock.MagicMock()
sys.modules["onnxruntime.capi.onnxruntime_pybind11_state"] = runtime
with warnings.catch_warnings(record=True) as warned:
    import deepsift.serving.runtime
print(runtime.disable_telemetry_events.called, warned[0].message)
"""
    assert re.match("True .* set ORT_DISABLE_TELEMETRY=1", isolated(sys.executable, "-c", code).output)


if __name__ == "__main__":
    sys.exit(run_inside(Path(sys.argv[1]), sys.argv[2:]))
