"""The system calls that a sandboxed process may make.

The filter is assembled here, because libseccomp is a system package that pip cannot bring.
"""

import ctypes
import errno
import mmap
import os
import platform
import struct
import sys
from typing import NamedTuple

MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}  # AUDIT_ARCH_* in linux/audit.h


class Call(NamedTuple):
    x86_64: int
    aarch64: int


ALLOWED = {
    # Descriptors that it already has
    "read": Call(0, 63),
    "readv": Call(19, 65),
    "write": Call(1, 64),
    "writev": Call(20, 66),
    # Memory
    "brk": Call(12, 214),
    "madvise": Call(28, 233),
    "mmap": Call(9, 222),
    "mprotect": Call(10, 226),
    "mremap": Call(25, 216),
    "munmap": Call(11, 215),
    # Its own threads, which some decoders insist on
    "clone": Call(56, 220),
    "exit": Call(60, 93),
    "exit_group": Call(231, 94),
    "futex": Call(202, 98),
    "getpid": Call(39, 172),
    "gettid": Call(186, 178),
    "rseq": Call(334, 293),
    "sched_getaffinity": Call(204, 123),
    "sched_yield": Call(24, 124),
    "set_robust_list": Call(273, 99),
    # Its own signals, for abort()
    "restart_syscall": Call(219, 128),
    "rt_sigaction": Call(13, 134),
    "rt_sigprocmask": Call(14, 135),
    "rt_sigreturn": Call(15, 139),
    "sigaltstack": Call(131, 132),
    "tgkill": Call(234, 131),
    # Time and chance
    "clock_gettime": Call(228, 113),
    "clock_nanosleep": Call(230, 115),
    "getrandom": Call(318, 278),
    "gettimeofday": Call(96, 169),
    "nanosleep": Call(35, 101),
}
_SECCOMP, _CLONE3 = Call(317, 277), Call(435, 435)

_THREAD = 0x3D0F00  # the CLONE_* flags with which glibc starts one
_PLAIN_FUTEXES = (0, 1, 3, 4, 5, 9, 10)  # waits and wakes, without those that lend priority
_FUTEX_OPERATION = 0x7F
_PLAIN_ADVICE = (4, 8, 14, 15)  # to free pages, and about huge ones
_OWN_CLOCKS = tuple(range(8))  # not those that time another process
_MAP_TYPE = 0xF

_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06  # classic BPF
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16  # in struct seccomp_data
_ALLOW, _FAIL_WITH, _KILL = 0x7FFF0000, 0x00050000, 0x80000000
_NO_NEW_PRIVILEGES, _SET_FILTER, _ON_ALL_THREADS = 38, 1, 1


class _Condition(NamedTuple):
    """On the lower half of an argument, which is all of these that matters to the kernel."""

    argument: int
    values: tuple[int, ...]
    mask: int = 0xFFFFFFFF


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


_libc = ctypes.CDLL(None, use_errno=True)


def confine() -> None:
    """For good, and on every thread. Raises `OSError` where that cannot be done."""
    machine = platform.machine()
    if machine not in MACHINES or sys.maxsize < 2**32:
        raise OSError(f"there is a seccomp filter only for a 64-bit Python on {' and '.join(MACHINES)}")
    instructions = program(machine, os.getpid())
    prctl(_NO_NEW_PRIVILEGES, 1)
    described = _Program(len(instructions) // 8, instructions)
    arguments = getattr(_SECCOMP, machine), _SET_FILTER, _ON_ALL_THREADS, ctypes.addressof(described)
    if _libc.syscall(*map(ctypes.c_ulong, arguments)):
        raise OSError(f"this system refuses a seccomp filter ({os.strerror(ctypes.get_errno())})")


def prctl(option: int, value: int) -> None:
    if _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(f"this system refuses prctl option {option} ({os.strerror(ctypes.get_errno())})")


def program(machine: str, pid: int) -> bytes:
    """Other calls fail instead of killing, since libraries look for files such as /proc/cpuinfo and do without."""
    conditions = {
        "clock_gettime": _Condition(0, _OWN_CLOCKS),
        "clock_nanosleep": _Condition(0, _OWN_CLOCKS),
        "clone": _Condition(0, (_THREAD,)),
        "futex": _Condition(1, _PLAIN_FUTEXES, _FUTEX_OPERATION),
        "madvise": _Condition(2, _PLAIN_ADVICE),
        "mmap": _Condition(
            3, (mmap.MAP_PRIVATE,), _MAP_TYPE
        ),  # shared pages can outlast their part of the memory limit
        "sched_getaffinity": _Condition(0, (0,)),
        "tgkill": _Condition(0, (pid,)),
    }
    allow, refuse = _step(_RETURN, _ALLOW), _step(_RETURN, _FAIL_WITH | errno.EPERM)
    calls = _step(_LOAD, _NUMBER_AT)
    for name, call in ALLOWED.items():
        verdict = allow
        if condition := conditions.get(name):
            verdict = _step(_LOAD, _ARGUMENTS_AT + 8 * condition.argument) + _step(_AND, condition.mask)
            verdict += b"".join(_if_equal(value, allow) for value in condition.values) + refuse
        calls += _if_equal(getattr(call, machine), verdict)
    # A filter cannot see the flags of clone3. Told that there is no such call, glibc uses clone.
    calls += _if_equal(getattr(_CLONE3, machine), _step(_RETURN, _FAIL_WITH | errno.ENOSYS)) + refuse
    return _step(_LOAD, _ARCHITECTURE_AT) + _if_equal(MACHINES[machine], calls) + _step(_RETURN, _KILL)


def _if_equal(value: int, then: bytes) -> bytes:
    return _step(_JUMP_IF_EQUAL, value, skipped_otherwise=len(then) // 8) + then


def _step(operation: int, operand: int, skipped_otherwise: int = 0) -> bytes:
    return struct.pack("HBBI", operation, 0, skipped_otherwise, operand)
