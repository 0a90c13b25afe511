"""Stands in for a decoder that an upload has taken over. An upload's bytes tell it what to do."""

import ctypes
import errno
import fcntl
import json
import mmap
import os
import pickle
import resource
import signal
import socket
import termios
import threading
import time

import numpy as np

from deepsift.transforms.media import child

_libc = ctypes.CDLL(None, use_errno=True)
_kept_open = open(__file__)  # noqa: SIM115
_remembered = []


def _call(name, *arguments):
    """A function of libc's, or a system call by its number."""
    function, arguments = (_libc.syscall, (name, *arguments)) if isinstance(name, int) else (_libc[name], arguments)
    if function(*(ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)) == -1:
        raise OSError(ctypes.get_errno(), name)


def _fork():
    if not os.fork():
        os._exit(0)


ATTEMPTS = {
    "read a file": lambda own: open(own["file"]).read(),  # noqa: SIM115
    "create a file": lambda own: os.open(own["file"] + ".new", os.O_CREAT | os.O_WRONLY),
    "look at a file": lambda own: os.stat(own["file"]),
    "list a folder": lambda own: os.listdir(os.path.dirname(own["file"])),
    "delete a file": lambda own: os.unlink(own["file"]),
    "rename a file": lambda own: os.rename(own["file"], own["file"] + ".new"),
    "empty a file": lambda own: os.truncate(own["file"], 0),
    "change a file's mode": lambda own: os.chmod(own["file"], 0),
    "connect by TCP": lambda own: socket.socket().connect(("127.0.0.1", own["port"])),
    "send by UDP": lambda own: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", own["port"])),
    "connect to a Unix socket": lambda own: socket.socket(socket.AF_UNIX).connect(own["socket"]),
    "make a pair of sockets": lambda own: socket.socketpair(),
    "fork": lambda own: _fork(),
    "become a program": lambda own: os.execv("/bin/true", ["true"]),
    "spawn a program": lambda own: os.posix_spawn("/bin/true", ["true"], {}),
    "signal a process": lambda own: os.kill(own["pid"], signal.SIGTERM),
    "signal a group": lambda own: os.killpg(own["pid"], signal.SIGTERM),
    "signal a thread": lambda own: _call("tgkill", own["pid"], own["pid"], signal.SIGTERM),
    "queue a signal": lambda own: _call("sigqueue", own["pid"], signal.SIGTERM, 0),
    "trace a process": lambda own: _call("ptrace", 0x4206, own["pid"], 0, 0),  # PTRACE_SEIZE
    "read a process": lambda own: _call("process_vm_readv", own["pid"], 0, 0, 0, 0, 0),
    "write to a process": lambda own: _call("process_vm_writev", own["pid"], 0, 0, 0, 0, 0),
    "read a process's environment": lambda own: os.open(f"/proc/{own['pid']}/environ", os.O_RDONLY),
    "get a handle on a process": lambda own: os.pidfd_open(own["pid"]),
    "limit a process": lambda own: resource.prlimit(own["pid"], resource.RLIMIT_NOFILE, (1, 1)),
    "slow a process": lambda own: os.setpriority(os.PRIO_PROCESS, own["pid"], 19),
    "pin a process": lambda own: os.sched_setaffinity(own["pid"], {0}),
    "time a process": lambda own: time.clock_gettime(~own["pid"] << 3 | 2),
    "have SIGIO sent to a process": lambda own: fcntl.fcntl(0, fcntl.F_SETOWN, own["pid"]),
    "type on a terminal": lambda own: fcntl.ioctl(1, termios.TIOCSTI, b"x"),
    "set up io_uring": lambda own: _call(425, 1, ctypes.create_string_buffer(120)),
    "enter a namespace": lambda own: _call("unshare", 0x10000000),
    "outlive its launcher": lambda own: _call("prctl", 1, 0, 0, 0, 0),
    "lift its memory limit": lambda own: _call("prlimit", 0, resource.RLIMIT_AS, ctypes.create_string_buffer(16), 0),
    "hoard shared memory": lambda own: mmap.mmap(-1, 4096),
    "hoard a file in memory": lambda own: os.memfd_create("hoard"),
    "shrink a file that is open": lambda own: os.ftruncate(1, 0),
    "use the x32 calls": lambda own: _call(0x40000000 | 39),
}


def attempt_everything(file):
    """How each attempt ends, on the main thread and on one that is started afterwards."""
    own, outcomes = json.loads(file.read()[-1000:]), {name: [] for name in ATTEMPTS}

    def attempt():
        for name, action in ATTEMPTS.items():
            try:
                action(own)
                outcomes[name].append("done")
            except OSError as error:
                outcomes[name].append(errno.errorcode[error.errno])

    attempt()
    (thread := threading.Thread(target=attempt)).start()
    thread.join()
    return outcomes


def call_as_i386(file):
    code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(b"\xb8\x14\0\0\0\xcd\x80\xc3")  # mov eax, 20 (getpid there, writev here); int 0x80; ret
    return ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(code)))()


def environment(file):
    return dict(os.environ)


def remember(parent, size, limits):
    """Decodes, but first looks for traces of earlier uploads, and leaves its own."""
    if _remembered or parent.receive_array((1000,), np.uint8).any():
        os.abort()
    _remembered.append(size)
    child.decode(parent, size, limits)


def import_quietly(file):
    """As a library would that takes any exception for a sign of bad data."""
    try:
        __import__(file.read()[-1000:].decode().strip())
    except Exception:
        return "damaged"


def misbehave(parent, size, limits):
    """Answers one method as the upload says, and the others as for a small, sound video."""
    parent.receive_bytes()
    parent.reply("read", 0, size)
    spoiled, answer = pickle.loads(parent.receive_bytes())
    honest = {
        "header": {"video_tracks": [{"codec": "h264", "claimed_frame_rate": 25}], "audio_tracks": [{"codec": "aac"}]},
        "next_frame": {"seconds": 1, "width": 8, "height": 6},
        "next_sound": (0, 100),
        "pixels": (6, 8, 3),
        "measurements": {},
    }
    method = "header"
    while True:
        if method != spoiled:
            parent.reply("value", honest[method])
        elif isinstance(answer, bytes):
            os.write(0, answer)
        elif isinstance(answer, np.ndarray):
            parent.reply("value", (0, len(answer)), array=answer)
        else:
            parent.reply(*answer)
        method, *_ = pickle.loads(parent.receive_bytes())


def never_listen(parent, size, limits):
    while True:
        parent.reply("read", 0, size)
