"""What a fingerprint holds, and its bytes."""

import itertools
import math
from collections.abc import Iterable
from enum import IntEnum
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from deepsift.transforms.common.arrays import Array


class Kind(IntEnum):
    SOUND = 0
    PICTURE = 1
    FACE = 2


STEP_SECONDS = {Kind.SOUND: 0.081, Kind.PICTURE: 0.2, Kind.FACE: 0.1}
ACTIVE = 1  # the lowest of a code's 32 bits: there was enough sound or change to trust the others
SLOPES = 24  # bits 1 to 24 of sound. Two angles of three bits follow, and then whether the sound is voiced.
MOUTH_BITS = 28  # bits 1 to 28 of a face. Three follow for how much the mouth moves, in half octaves.
KEY_BITS = 40
MOST_POINTS, MOST_FACES = 240, 8
STEPS_PER_APPEARANCE = 10

_BY_SIZE = sorted(itertools.product(range(12), range(-12, 12)), key=lambda wave: math.hypot(*wave))
# Cosines, as half periods down and across.
PICTURE_WAVES, POINT_WAVES = ([wave for wave in _BY_SIZE if wave[1] >= 0][1 : count + 1] for count in (31, KEY_BITS))
# Fourier components, as periods down and across. A mirror swaps each with the one that is negative across.
FACE_WAVES = [(down, across) for down, across in _BY_SIZE if down or across > 0][:34]
APPEARANCE_WAVES = FACE_WAVES[:24]
APPEARANCE_BYTES = 2 * len(APPEARANCE_WAVES)  # of the mouth, then of the eyes

Count = Annotated[int, Meta(ge=0, le=10**8)]
Side = Annotated[int, Meta(ge=0, le=255)]


class Run(Struct, array_like=True, frozen=True):
    """The codes of an unbroken stretch of the sound, the picture or one face, a step apart."""

    kind: Kind
    first_step: Count
    data: bytes
    appearance_data: bytes = b""

    def __post_init__(self) -> None:
        rows = len(appearance_steps(len(self.data) // 4)) if self.kind == Kind.FACE else 0
        if not self.data or len(self.data) % 4 or len(self.appearance_data) != rows * APPEARANCE_BYTES:
            raise ValueError("a broken run")

    @property
    def codes(self) -> Array:
        return np.frombuffer(self.data, "<u4")

    @property
    def seconds(self) -> Array:
        return np.arange(self.first_step, self.first_step + len(self.data) // 4) * STEP_SECONDS[self.kind]


class Keyframe(Struct, array_like=True, frozen=True):
    """The blobs of one frame, strongest first. Lengths are in 255ths of the longer side."""

    hundredths: Count
    width: Side
    height: Side
    data: Annotated[bytes, Meta(max_length=8 * MOST_POINTS)]

    def __post_init__(self) -> None:
        if len(self.data) % 8:
            raise ValueError("a broken keyframe")

    @property
    def points(self) -> Array:
        """Forty bits of the blob's surroundings, then a byte each for x, y and the radius's logarithm."""
        return np.frombuffer(self.data, "<u8")


class Fingerprint(Struct, array_like=True, frozen=True):
    version: Literal[1]
    hundredths: Count  # the upload's length; none for a still
    is_whole: bool  # no track and no face was left out
    runs: list[Run]
    keyframes: list[Keyframe]
    cuts: list[Count]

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


def appearance_steps(steps: int) -> list[int]:
    """The steps of a face's run at which its appearance is stored."""
    count = max(1, round(steps / STEPS_PER_APPEARANCE))
    return [(2 * number + 1) * steps // (2 * count) for number in range(count)]


def packed(bits: Array) -> Array:
    """Each row of up to 64 truth values as a number, whose lowest bit is the first."""
    return np.asarray(bits.astype(np.uint64) @ (np.uint64(1) << np.arange(bits.shape[-1], dtype=np.uint64)))


def mask_of(bits: Iterable[object]) -> int:
    return sum(bool(bit) << place for place, bit in enumerate(bits))


def run_of(kind: Kind, first_step: int, is_active: Array, bits: Array, appearance: bytes = b"") -> Run:
    return Run(kind, first_step, packed(np.column_stack([is_active, bits])).astype("<u4").tobytes(), appearance)


def mirrored_order(waves: list[tuple[int, int]]) -> list[int]:
    """Where a mirror moves the size of each Fourier component."""
    return [waves.index((down, -across if down else across)) for down, across in waves]
