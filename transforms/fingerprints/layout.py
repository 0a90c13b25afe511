"""What a fingerprint holds, and its bytes."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from deepsift.transforms.common.arrays import Array

ACTIVE = np.uint64(1)  # the lowest bit of a code: there was enough sound, change or contrast to trust the others
MOST_POINTS, MOST_PORTRAITS, PORTRAIT_BYTES = 240, 8, 96
KEY_BITS = 40
SLOPES = 24  # bits 1 to 24 of sound. Two angles of three bits follow, and then whether they can be trusted.
_LONGEST_SECONDS = 10**6

Seconds = Annotated[int, Meta(ge=0, le=100 * _LONGEST_SECONDS)]  # in hundredths


class Kind(IntEnum):
    SOUND = 0
    PICTURE = 1
    FACE = 2


@dataclass(frozen=True)
class Coding:
    step_seconds: float
    dtype: str


CODINGS = {Kind.SOUND: Coding(0.081, "<u4"), Kind.PICTURE: Coding(0.2, "<u4"), Kind.FACE: Coding(0.1, "<u8")}


def _waves(count: int) -> list[tuple[int, int]]:
    """The coarsest cosines, as half periods down and across."""
    return sorted(itertools.product(range(32), repeat=2), key=lambda wave: math.hypot(*wave))[1 : count + 1]


WAVES = {Kind.PICTURE: _waves(31), Kind.FACE: _waves(63)}
POINT_WAVES = _waves(KEY_BITS)


def mirror_mask(waves: Sequence[tuple[int, int]]) -> np.uint64:
    """The bits that mirroring a picture flips."""
    return np.uint64(sum(across % 2 << bit for bit, (_, across) in enumerate(waves)))


class Run(Struct, array_like=True, frozen=True):
    """The codes of an unbroken stretch of the sound, the picture or one face, a step apart."""

    kind: Kind
    first_step: Seconds
    data: bytes

    def __post_init__(self) -> None:
        if not len(self.codes):
            raise ValueError("an empty run")

    @property
    def codes(self) -> Array:
        return np.frombuffer(self.data, CODINGS[self.kind].dtype).astype(np.uint64)

    @property
    def seconds(self) -> Array:
        return (self.first_step + np.arange(len(self.codes))) * CODINGS[self.kind].step_seconds


class Keyframe(Struct, array_like=True, frozen=True):
    """The blobs of one frame, strongest first, and for a still a code of each face."""

    hundredths: Seconds
    data: Annotated[bytes, Meta(max_length=8 * MOST_POINTS)]
    portraits: Annotated[bytes, Meta(max_length=MOST_PORTRAITS * PORTRAIT_BYTES)] = b""

    def __post_init__(self) -> None:
        if len(self.data) % 8 or len(self.portraits) % PORTRAIT_BYTES:
            raise ValueError("a broken keyframe")

    @property
    def points(self) -> Array:
        return np.frombuffer(self.data, "<u8")


class Fingerprint(Struct, array_like=True, frozen=True):
    version: Literal[1]
    hundredths: Seconds  # the upload's length; none for a still
    is_whole: bool  # no track and no face was left out
    runs: list[Run]
    keyframes: list[Keyframe]
    cuts: list[Seconds]

    @property
    def seconds(self) -> float:
        return self.hundredths / 100

    def of(self, kind: Kind) -> list[Run]:
        return [run for run in self.runs if run.kind == kind]


_decoder = msgspec.msgpack.Decoder(Fingerprint)


def to_bytes(fingerprint: Fingerprint) -> bytes:
    return msgspec.msgpack.encode(fingerprint)


def from_bytes(data: bytes | None) -> Fingerprint | None:
    """None for what is damaged, or of another version."""
    try:
        return _decoder.decode(data or b"")
    except (msgspec.DecodeError, RecursionError):
        return None


def packed(bits: Array) -> Array:
    """Each row of up to 64 truth values as a number, whose lowest bit is the first."""
    return np.asarray(bits.astype(np.uint64) @ (np.uint64(1) << np.arange(bits.shape[-1], dtype=np.uint64)))


def run_of(kind: Kind, first_step: int, is_active: Array, bits: Array) -> Run:
    return Run(kind, first_step, packed(np.column_stack([is_active, bits])).astype(CODINGS[kind].dtype).tobytes())
