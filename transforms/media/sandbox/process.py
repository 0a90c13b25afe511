"""Starting and ending sandboxes, from the parent's side."""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence

import msgspec

from deepsift.transforms.common.errors import DecoderError
from deepsift.transforms.media.sandbox import launcher
from deepsift.transforms.media.sandbox.channel import Channel, shared_memory

# The launcher finds modules where this process does, however they were put on its path.
_BOOTSTRAP = "import runpy, sys; sys.path[:] = sys.argv[2:]; runpy.run_module(sys.argv[1], run_name='__main__')"
# For the launcher alone. A detector's module may bring ONNX Runtime along.
_SETTINGS = {"MALLOC_ARENA_MAX": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
_NEEDED_BY_PYTHON = ("LD_LIBRARY_PATH", "PYTHONHOME")
_START_SECONDS = 300


class SandboxError(DecoderError):
    """No sandbox can be started, whatever the upload. Nothing is decoded without one."""

    def __str__(self) -> str:
        return f"the decoder's sandbox does not start: {self.args[0]}"


class Launcher:
    """The parent's handle on the process that forks sandboxes. Threads may share one."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise SandboxError("it needs Linux")
        self._turn = threading.Lock()
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.settimeout(_START_SECONDS)
        with theirs:
            theirs.setblocking(True)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP, launcher.__name__, *_search_path()],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=_SETTINGS | {name: os.environ[name] for name in _NEEDED_BY_PYTHON if name in os.environ},
                start_new_session=True,  # out of the reach of Ctrl-C, and without a terminal
            )

    def is_running(self) -> bool:
        return self._process.poll() is None

    def order(self, *fields: object, descriptors: Sequence[int] = ()) -> int:
        with self._turn:
            try:
                socket.send_fds(self._socket, [pickle.dumps(fields)], descriptors)
                answer: int | str = msgspec.msgpack.decode(self._socket.recv(launcher.LONGEST_ORDER_BYTES))
            except (OSError, msgspec.DecodeError):  # the answer is empty if it died
                self.close()
                raise SandboxError(f"its launcher died ({_cause(self._process.returncode)})") from None
            except BaseException:
                self.close()  # or the next order would get this one's answer
                raise
        if isinstance(answer, str):
            raise SandboxError(answer)
        return answer

    def close(self) -> None:
        """Its sandboxes die with it."""
        self._socket.close()
        with self._process:
            self._process.kill()


class Sandbox:
    """A fresh process that calls `target`, given as `module:function`, with its channel and the arguments."""

    def __init__(self, started_by: Launcher, target: str, arguments: Sequence[object], memory_bytes: int) -> None:
        self._launcher, self._death = started_by, ""
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs, open(shared_memory(), "rb", buffering=0) as memory:
            theirs.setblocking(True)
            self.channel = Channel(self._socket.fileno(), memory.fileno())
            task = target, pickle.dumps(arguments), memory_bytes
            self.pid = started_by.order("start", _search_path(), *task, descriptors=[theirs.fileno(), memory.fileno()])
        self.channel.patience = _START_SECONDS
        try:
            reply = self.channel.receive_reply()  # it has seen nothing of the upload yet, so it can be believed
        except (EOFError, OSError):
            raise SandboxError(f"it died ({self.end()})") from None
        if reply != ["confined"]:
            self.end()
            raise SandboxError(reply[1])

    @property
    def has_ended(self) -> bool:
        return bool(self._death)

    def end(self) -> str:
        """Kills it unless it has died, and says what it died of."""
        if not self._death:
            self._death = _cause(-signal.SIGKILL)
            with self._socket, contextlib.suppress(SandboxError):
                self._death = _cause(self._launcher.order("end", self.pid))
        return self._death


def _search_path() -> list[str]:
    return [os.path.abspath(entry) for entry in sys.path]


def _cause(status: int) -> str:
    return next((number.name for number in signal.Signals if number == -status), f"exit status {status}")
