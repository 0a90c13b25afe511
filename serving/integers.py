"""A transformer as a CPU may run it: with its matrix products in 8-bit integers.

That takes about two thirds of the time and a quarter of the memory, and moves a logit by about a tenth. Both sides of a
product are unsigned, since on AVX2 signed weights overflow unless they are held to seven bits, which moves a logit by
0.3. Rounding depends on the whole batch.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from deepsift.serving.bundle import Bundle
from deepsift.serving.cache import cached_file
from deepsift.serving.errors import ModelError
from deepsift.serving.runtime import unpack


def runs_in_integers(bundle: Bundle, name: str) -> bool:
    """A bundle names the models that bear it, since its thresholds were set with them."""
    return name in bundle.settings.get("integer_models", ())


def in_integers(bundle: Bundle, name: str) -> Path | bytes:
    """The model is converted once, or each time if the cache cannot be written."""

    def convert() -> bytes:
        # In a process of its own, since the quantiser configures logging and keeps hundreds of megabytes.
        done = subprocess.run([sys.executable, "-P", "-m", __name__], input=bundle.onnx(name), capture_output=True)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {done.returncode}"
            raise ModelError(f"cannot convert the bundle's {name} for the CPU: {reason}")
        return done.stdout

    try:
        return cached_file(f"{bundle.checksum(name)[:16]}-int8.onnx", lambda path: path.write_bytes(convert()))
    except OSError:
        return convert()


def _quantised(model: bytes) -> bytes:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        folded, done = Path(folder, "folded.onnx"), Path(folder, "quantised.onnx")
        unpack(model, folded, "folded.weights")
        quantize_dynamic(folded, done, op_types_to_quantize=["MatMul"], per_channel=True, weight_type=QuantType.QUInt8)
        return done.read_bytes()


if __name__ == "__main__":
    sys.stdout.buffer.write(_quantised(sys.stdin.buffer.read()))
