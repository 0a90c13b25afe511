"""What a decoder that was taken over can reach. Every file, socket and process that it tries is the test's own."""

import contextlib
import ctypes
import io
import json
import os
import platform
import socket
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from deepsift.transforms.common.errors import DecoderError, InspectionError
from deepsift.transforms.media import decoder as decoding
from deepsift.transforms.media.decoder import Decoder
from deepsift.transforms.media.sandbox import seccomp
from deepsift.transforms.media.sandbox.channel import Channel, shared_memory
from tests import media
from tests.commands import is_gone, wait_until
from tests.transforms.media import taken_over


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return media.write(tmp_path_factory.mktemp("sandbox") / "a.mp4", media.pattern(0.2)).read_bytes()


def carrying(clip, text):
    return io.BytesIO(clip + text.encode().rjust(1000))


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120)


def test_it_reaches_no_file_socket_program_or_process(clip, decoder, tmp_path):
    (secret := tmp_path / "secret").write_text("key")
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX),
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander,
    ):
        own = {"file": str(secret), "port": server.getsockname()[1], "socket": f"{tmp_path}/s", "pid": bystander.pid}
        with decoder.open(carrying(clip, json.dumps(own))) as opened:
            outcomes = opened.inspect(taken_over.attempt_everything)
    assert outcomes == {name: ["EPERM", "EPERM"] for name in taken_over.ATTEMPTS}
    assert (bystander.returncode, secret.read_text(), sorted(os.listdir(tmp_path))) == (0, "key", ["s", "secret"])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the machine code is for x86-64")
def test_a_call_through_a_foreign_abi_is_fatal(clip, decoder):
    with decoder.open(io.BytesIO(clip)) as opened, pytest.raises(InspectionError, match=r"SIGSYS|SIGSEGV"):
        opened.inspect(taken_over.call_as_i386)  # a kernel without that ABI sends SIGSEGV


def test_it_inherits_nothing(clip, monkeypatch, tmp_path):
    monkeypatch.setenv("DEEPSIFT_WEBHOOK_SECRET", "whsec_hidden")
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "open").open("w") as file, contextlib.closing(Decoder()) as decoder:
        os.set_inheritable(file.fileno(), True)
        with decoder.open(io.BytesIO(clip)) as opened:
            assert opened.inspect(taken_over.environment) == {}
        with decoder.open(io.BytesIO(clip)) as opened:  # the launcher now holds a file of that module's
            sandbox = psutil.Process(opened._decoding.sandbox.pid)
            held = sorted(os.readlink(link).partition(":")[0] for link in Path(f"/proc/{sandbox.pid}/fd").iterdir())
            assert held == ["/dev/null", "/dev/null", "socket"]
            assert (sandbox.cwd(), sandbox.terminal()) == ("/", None)
            assert "whsec_hidden" not in str([sandbox.environ(), sandbox.cmdline()])


def test_an_upload_finds_no_trace_of_the_one_before(clip, decoder, monkeypatch):
    monkeypatch.setattr(decoding, "_DECODE", f"{taken_over.__name__}:remember")
    for _ in range(2):
        with decoder.open(io.BytesIO(clip)) as opened:
            opened.first_frame()
            assert opened.pixels().ravel()[:1000].any()
        assert not psutil.pid_exists(opened._decoding.sandbox.pid)


def test_a_sandbox_dies_with_its_launcher_and_the_upload_is_read_again(clip, decoder):
    killed = []

    def work(opened):
        if not killed:
            killed.append(sandbox := psutil.Process(opened._decoding.sandbox.pid))
            sandbox.suspend()  # so that it could not leave by itself
            (launcher := sandbox.parent()).kill()
            wait_until(lambda: is_gone(sandbox) and is_gone(launcher))
        return opened.inspect(taken_over.environment), len(list(opened.frames()))

    assert decoder.run(io.BytesIO(clip), work) == ({}, 5)


def test_a_refused_import_is_our_fault_even_if_it_is_swallowed(clip, decoder):
    with decoder.open(carrying(clip, "wave")) as opened, pytest.raises(DecoderError, match="wave cannot be imported"):
        opened.inspect(taken_over.import_quietly)
    with decoder.open(carrying(clip, "an_absent_option")) as opened:
        assert opened.inspect(taken_over.import_quietly) == "damaged"


@pytest.mark.parametrize("name", ["encodings.shift_jis", "av.subtitles.stream", "PIL.MpoImagePlugin", "numpy.ma"])
def test_what_libraries_import_lazily_is_there(name, clip, decoder):
    with decoder.open(carrying(clip, name)) as opened:
        assert opened.inspect(taken_over.import_quietly) is None


def test_nothing_is_decoded_where_the_filter_is_refused():
    code = """
import pathlib, sys
from deepsift.transforms.media.decoder import Decoder
from deepsift.transforms.media.sandbox import seccomp as s
number = getattr(s._SECCOMP, s.platform.machine())
refusal = s._if_equal(number, s._step(s._RETURN, s._FAIL_WITH | s.errno.ENOSYS))
s.program = lambda *_: s._step(s._LOAD, s._NUMBER_AT) + refusal + s._step(s._RETURN, s._ALLOW)
s.confine()  # as a container would that has no seccomp call
Decoder().run(open(sys.argv[1], "rb"), print)
"""
    done = python(code, media.SAMPLE)
    assert not done.stdout
    assert "SandboxError: the decoder's sandbox does not start: this system refuses a seccomp filter" in done.stderr


def test_the_filter_needs_no_privilege_and_binds_threads_that_ran_before_it():
    code = """
import os, threading
from deepsift.transforms.media.sandbox import seccomp
def look():
    confined.wait()
    print(os.path.exists("/"), flush=True)
if not os.getuid():
    os.setuid(65534)
confined, thread = threading.Event(), threading.Thread(target=look)
thread.start()
seccomp.confine()
confined.set()
thread.join()
"""
    assert python(code).stdout == "False\n"


def test_the_calls_have_the_numbers_that_libseccomp_knows():
    try:
        resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name_arch
    except OSError:
        pytest.skip("needs libseccomp")
    for name, call in (seccomp.ALLOWED | {"seccomp": seccomp._SECCOMP, "clone3": seccomp._CLONE3}).items():
        known = {machine: resolve(ctypes.c_uint(code), name.encode()) for machine, code in seccomp.MACHINES.items()}
        assert call._asdict() == known, name


@pytest.mark.parametrize("machine", seccomp.MACHINES)
def test_each_machines_filter_allows_only_its_list(machine):
    steps = list(struct.iter_unpack("HBBI", seccomp.program(machine, 77)))

    def verdict(architecture, number, *arguments):
        data = struct.pack("II8x6Q", number, architecture, *arguments, *[0] * (6 - len(arguments)))
        at = value = 0
        while steps[at][0] != seccomp._RETURN:
            operation, if_so, if_not, operand = steps[at]
            if operation == seccomp._JUMP_IF_EQUAL:
                at += if_so if value == operand else if_not
            else:
                value = value & operand if operation == seccomp._AND else struct.unpack_from("I", data, operand)[0]
            at += 1
        return steps[at][3]

    own, numbers = seccomp.MACHINES[machine], {name: getattr(call, machine) for name, call in seccomp.ALLOWED.items()}
    allowed = {number for number in range(600) if verdict(own, number) == seccomp._ALLOW}
    assert allowed == {numbers[name] for name in numbers.keys() - {"clone", "madvise", "mmap", "tgkill"}}
    assert verdict(own, numbers["tgkill"], 77) == verdict(own, numbers["clone"], seccomp._THREAD) == seccomp._ALLOW
    assert {verdict(foreign, numbers["read"]) for foreign in (0x40000003, 0x40000028)} == {seccomp._KILL}


@pytest.fixture
def channels():
    ours, theirs = socket.socketpair()
    with ours, theirs, open(shared_memory(), "rb") as memory:
        yield Channel(ours.fileno(), memory.fileno()), Channel(theirs.fileno(), memory.fileno()), memory.fileno()


@pytest.mark.parametrize("size", [0, 2**30])
def test_shared_memory_keeps_its_size(size, channels):
    with pytest.raises(PermissionError):
        os.ftruncate(channels[2], size)


def test_a_received_array_cannot_be_changed_by_its_sender(channels):
    parent, child, _ = channels
    child.reply(array=(picture := np.arange(60, dtype=np.uint8).reshape(4, 5, 3)[:, ::-1]))
    received = parent.receive_array(picture.shape, np.uint8)
    child.reply(array=np.zeros_like(picture))
    assert np.array_equal(received, picture)


def test_arrays_cross_the_socket_where_there_is_no_shared_memory(decoder):
    code = """
import pathlib, resource, sys
from deepsift.transforms.media.decoder import Decoder
resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
with Decoder().open_path(pathlib.Path(sys.argv[1])) as opened:
    print(next(opened.sounds()).samples.std(), opened.first_frame() and opened.pixels()[::7].sum())
"""
    with decoder.open_path(media.SAMPLE) as opened:
        expected = [next(opened.sounds()).samples.std(), opened.first_frame() and opened.pixels()[::7].sum()]
    assert python(code, media.SAMPLE).stdout.split() == list(map(str, expected))
