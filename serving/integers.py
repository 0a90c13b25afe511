"""A transformer as a CPU may run it: with its matrix products in 8-bit integers."""

import functools
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from deepsift.serving.bundle import Bundle
from deepsift.serving.cache import cached_file
from deepsift.serving.errors import ModelError
from deepsift.serving.pretrained import converted
from deepsift.serving.runtime import open_session

_QUANTISER = "deepsift.serving.quantiser"
_PROBE_WIDTH = 64


def runs_in_integers(bundle: Bundle, name: str) -> bool:
    """A bundle names the models that bear it, since its thresholds were set with them."""
    return name in bundle.settings.get("integer_models", ())


def in_integers(bundle: Bundle, name: str, *, signed: bool) -> Path | bytes:
    """Signed and unsigned weights give the same values, but signed ones only where `signed_is_exact`."""
    kind = "int8" if signed else "uint8"

    def convert() -> bytes:
        # In a process of its own, which takes its hundreds of megabytes with it.
        command = [sys.executable, "-P", "-m", _QUANTISER, kind]
        if source := bundle.pretrained.get(name):  # a large one, of which neither process then holds a copy
            command.append(str(converted(source)))
        done = subprocess.run(command, input=b"" if source else bundle.onnx(name), capture_output=True)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {done.returncode}"
            raise ModelError(f"cannot convert the bundle's {name} for the CPU: {reason}")
        return done.stdout

    return _kept(f"{bundle.checksum(name)[:16]}-{kind}-2.onnx", convert)


def convert_for_any_processor(bundle: Bundle) -> None:
    """A cache may be filled on one machine and read on another, as in an image."""
    for name in bundle.model_names:
        if runs_in_integers(bundle, name):
            for signed in (True, False):
                in_integers(bundle, name, signed=signed)


@functools.cache
def signed_is_exact() -> bool:
    """With VNNI, products with signed weights take half the time. Without it, they overflow."""

    def build() -> bytes:
        from deepsift.serving.quantiser import largest_product

        return largest_product(_PROBE_WIDTH)

    session = open_session(_kept(f"largest-product-{_PROBE_WIDTH}.onnx", build))
    (sums,) = session.run(None, {"ones": np.ones((_PROBE_WIDTH, _PROBE_WIDTH), np.float32)})
    return bool(np.allclose(sums, _PROBE_WIDTH, rtol=1e-3))


def _kept(name: str, build: Callable[[], bytes]) -> Path | bytes:
    """Built once, or each time if the cache cannot be written."""
    try:
        return cached_file(name, lambda path: path.write_bytes(build()))
    except OSError:
        return build()
