"""ONNX Runtime sessions, set up for one worker per core."""

import contextlib
import ctypes
import functools
import sys
from pathlib import Path

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from deepsift.serving.cache import cached_file
from deepsift.serving.errors import ModelError

_ERRORS_ONLY = 3
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_CUDA_OPTIONS = {
    "cudnn_conv_algo_search": "HEURISTIC",  # or each new length of sound would start a search
    "arena_extend_strategy": "kSameAsRequested",  # all workers share the GPU's memory
    "use_tf32": "0",
}

# Keeps our sessions unreported where a host program loaded ONNX Runtime before its switch was set.
onnxruntime.disable_telemetry_events()


@functools.cache
def has_gpu() -> bool:
    """Whether ONNX Runtime was built for CUDA, and the driver shows this process a device."""
    try:
        return _CUDA in onnxruntime.get_available_providers() and ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def open_session(model: Path | bytes, *, allow_gpu: bool = False) -> onnxruntime.InferenceSession:
    """A single-threaded session: workers supply the parallelism, so more threads would compete."""
    _release_freed_memory()
    if allow_gpu and has_gpu():
        session = _gpu_session(model)
    else:
        session = onnxruntime.InferenceSession(model, _options(), providers=[_CPU])
    _release_freed_memory()
    return session


def _gpu_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    _load_cuda()
    providers = [(_CUDA, _CUDA_OPTIONS), _CPU]
    session = onnxruntime.InferenceSession(model, _options(), providers=providers, enable_fallback=False)
    if _CUDA not in session.get_providers():
        raise ModelError(
            "onnxruntime-gpu cannot load CUDA's libraries; install 'onnxruntime-gpu[cuda,cudnn]', "
            "or set CUDA_VISIBLE_DEVICES to nothing to scan on the CPU"
        )
    return session


@functools.cache
def _load_cuda() -> None:
    """The libraries that pip installs are not on the loader's path. Complaints must not mix with a command's output."""
    with contextlib.redirect_stdout(sys.stderr):
        onnxruntime.preload_dlls(directory="")


def unpacked(model: Path | bytes, name: str) -> Path | bytes:
    """A cached copy whose weights are widened already, or the model itself if the cache cannot be written.

    The copy gives the same values, and loads in a third of the time and half the memory.
    """
    try:
        return cached_file(f"{name}-unpacked.onnx", lambda path: unpack(model, path, f"{name}-unpacked.weights"))
    except (OSError, Fail):
        return model


def unpack(model: Path | bytes, path: Path, weights_name: str) -> None:
    """Write such a copy, with its weights in a file beside it."""
    options = _options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # suits any processor
    options.optimized_model_filepath = str(path)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", weights_name)
    onnxruntime.InferenceSession(model, options, providers=[_CPU])


def _options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = _ERRORS_ONLY
    # A plan is kept for every input shape seen, and clips come in every length.
    options.enable_mem_pattern = False
    # Each session would keep an arena for its largest batch, though only one runs at a time. So they share one.
    _register_arena()
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    return options


@functools.cache
def _register_arena() -> None:
    kind, memory = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    onnxruntime.create_and_register_allocator(onnxruntime.OrtMemoryInfo("Cpu", kind, 0, memory), None)


def _release_freed_memory() -> None:
    """Loading makes several passing copies of the weights, and glibc would keep their pages."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
