"""ONNX Runtime sessions, set up for one worker per core."""

import ctypes
from pathlib import Path

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from deepsift.serving.cache import cached_file

_ERRORS_ONLY = 3

# Keeps our sessions unreported where a host program loaded ONNX Runtime before its switch was set.
onnxruntime.disable_telemetry_events()


def open_session(model: Path | bytes, *, allow_gpu: bool = False) -> onnxruntime.InferenceSession:
    """A single-threaded session: workers supply the parallelism, so more threads would compete."""
    providers = ["CPUExecutionProvider"]
    if allow_gpu and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, "CUDAExecutionProvider")
    _release_freed_memory()
    session = onnxruntime.InferenceSession(model, _options(), providers=providers)
    _release_freed_memory()
    return session


def unpacked(model: Path | bytes, name: str) -> Path | bytes:
    """A cached copy whose weights are widened already, or the model itself if the cache cannot be written.

    The copy gives the same values, and loads in a third of the time and half the memory.
    """
    name += "-unpacked"

    def build(path: Path) -> None:
        options = _options()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # suits any processor
        options.optimized_model_filepath = str(path)
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", f"{name}.weights")
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    try:
        return cached_file(f"{name}.onnx", build)
    except (OSError, Fail):
        return model


def _options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = _ERRORS_ONLY
    # A plan is kept for every input shape seen, and clips come in every length.
    options.enable_mem_pattern = False
    # Each session would keep an arena for its largest batch, though only one runs at a time.
    options.enable_cpu_mem_arena = False
    return options


def _release_freed_memory() -> None:
    """Loading makes several passing copies of the weights, and glibc would keep their pages."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
