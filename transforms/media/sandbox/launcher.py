"""The process from which sandboxes are forked. It holds the libraries, and never a byte of an upload."""

import contextlib
import gc
import importlib.machinery
import mmap
import os
import pickle
import pkgutil
import resource
import signal
import socket
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import msgspec

from deepsift.transforms.media.sandbox import seccomp
from deepsift.transforms.media.sandbox.channel import Channel

LONGEST_ORDER_BYTES = 2**17
_SIGNAL_AT_PARENTS_DEATH = 1  # an option of prctl


class _ImportReporter:
    """Tells the parent, so that a library that swallows the error cannot make an upload look damaged."""

    def __init__(self, parent: Channel) -> None:
        self._parent = parent

    def find_spec(self, name: str, *_: object) -> None:
        self._parent.reply("import", name)


def _serve(parent: socket.socket) -> None:
    """Answers each order with a number, or with text if it fails. A sandbox keeps its pid until it is ended."""
    while True:
        order, descriptors, _, _ = socket.recv_fds(parent, LONGEST_ORDER_BYTES, 2)
        if not order:
            return
        answer: int | str
        try:
            match pickle.loads(order):
                case ("start", search_path, *task):
                    sys.path[:] = search_path
                    answer = _start(descriptors, *task)
                case ("end", pid):
                    os.kill(pid, signal.SIGKILL)
                    answer = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except Exception as error:
            answer = repr(error)
        for descriptor in descriptors:
            os.close(descriptor)
        parent.send(msgspec.msgpack.encode(answer))


def _start(descriptors: list[int], target: str, pickled_arguments: bytes, memory_bytes: int) -> int:
    importlib.invalidate_caches()
    function, arguments = pkgutil.resolve_name(target), pickle.loads(pickled_arguments)  # each imports what it needs
    gc.freeze()  # or the fork's first collection would copy every page
    launcher = os.getpid()
    return os.fork() or _run(launcher, descriptors, memory_bytes, lambda parent: function(parent, *arguments))


def _run(launcher: int, descriptors: list[int], memory_bytes: int, task: Callable[[Channel], None]) -> NoReturn:
    try:
        parent = Channel(os.dup2(descriptors[0], 0), descriptors[1])  # in place of the line that brings orders
        try:
            _confine(launcher, memory_bytes)
        except OSError as error:
            parent.reply("unconfined", str(error))
        else:
            sys.meta_path[:] = importlib.machinery.BuiltinImporter, importlib.machinery.FrozenImporter
            sys.meta_path.append(_ImportReporter(parent))
            parent.reply("confined")
            task(parent)
    finally:
        os._exit(1)


def _confine(launcher: int, memory_bytes: int) -> None:
    seccomp.prctl(_SIGNAL_AT_PARENTS_DEATH, signal.SIGKILL)
    if os.getppid() != launcher:
        raise OSError("its launcher died")
    os.environ.clear()
    for name in os.listdir("/proc/self/fd"):
        if int(name) > 2:
            with contextlib.suppress(OSError):  # the listing's own is closed already
                os.close(int(name))
    most = int(Path("/proc/self/statm").read_bytes().split()[0]) * mmap.PAGESIZE + memory_bytes
    with contextlib.suppress(ValueError):  # the user's own limit is lower
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
    seccomp.confine()


if __name__ == "__main__":
    # A signal meant for the whole job must not pass for a crash on the current upload.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, a sandbox would leave no exit status
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")  # showing one reads source files
    with contextlib.suppress(ConnectionError):
        _serve(socket.socket(fileno=0))
    os._exit(0)
