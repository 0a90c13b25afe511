"""ONNX Runtime sessions, set up for one worker per core."""

from pathlib import Path

import onnxruntime

_ERRORS_ONLY = 3

# Keeps our sessions unreported where a host program loaded ONNX Runtime before its switch was set.
onnxruntime.disable_telemetry_events()


def open_session(model: Path | bytes, *, allow_gpu: bool = False) -> onnxruntime.InferenceSession:
    """A single-threaded session: workers supply the parallelism, so more threads would compete."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = _ERRORS_ONLY
    # A plan is kept for every input shape seen, and clips come in every length.
    options.enable_mem_pattern = False
    providers = ["CPUExecutionProvider"]
    if allow_gpu and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, "CUDAExecutionProvider")
    return onnxruntime.InferenceSession(model, options, providers=providers)
