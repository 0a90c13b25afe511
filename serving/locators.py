"""Third-party networks that find faces and speech, and the transforms that describe sound.

They judge nothing, so they are the same for every bundle and always run in the worker.
"""

import functools
from importlib import metadata
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from deepsift.serving.bundle import short_digest
from deepsift.serving.cache import cached_file
from deepsift.serving.runtime import open_session

MFCCS = 13
RANGE_DB = 80

# The arguments of the functions in `networks.spectra`, for sound at 16 kHz.
_SPECTRA = {
    "decibel_spectrogram": {"fft": 400, "hop": 160, "range_db": RANGE_DB},
    "mfcc": {"sample_rate": 16_000, "fft": 512, "hop": 320, "mels": 40, "coefficients": MFCCS},
}
_MTCNN_STAGES = {
    "PNet": (12, ["offsets", "chances"]),
    "RNet": (24, ["offsets", "chances"]),
    "ONet": (48, ["offsets", "points", "chances"]),
}


@functools.cache
def mtcnn_stage(name: str) -> InferenceSession:
    """facenet-pytorch's `PNet`, `RNet` or `ONet`, converted on first use."""

    def convert(path: Path) -> None:
        import torch
        from facenet_pytorch.models import mtcnn

        from deepsift.serving.export import Storage, export_onnx
        from deepsift.serving.networks.activation import with_quick_activations

        size, outputs = _MTCNN_STAGES[name]
        example = {"images": torch.zeros(1, 3, size, size)}
        varying = dict.fromkeys([*example, *outputs], (2, 3)) if name == "PNet" else None
        network = with_quick_activations(getattr(mtcnn, name)())
        export_onnx(network, example, outputs, path, varying=varying, storage=Storage.SINGLE)

    return open_session(cached_file(f"mtcnn-{name}-2.onnx", convert))


@functools.cache
def face_mesh() -> InferenceSession:
    """MediaPipe's Face Mesh: 468 landmarks from a 192-pixel crop."""
    return open_session(Path(__file__).parent / "assets" / "face_mesh.onnx")


@functools.cache
def voice_activity() -> InferenceSession:
    """Silero's voice activity detector, in a form that takes half the time."""

    def convert(path: Path) -> None:
        from deepsift.serving.convolutions import with_rows_side_by_side

        path.write_bytes(with_rows_side_by_side(silero_file()))

    return open_session(cached_file(f"silero-vad-{metadata.version('silero-vad')}.onnx", convert))


def silero_file() -> Path:
    """Importing its package would reconfigure torch."""
    return Path(str(metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")))


def spectrum(name: str, samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """The `decibel_spectrogram` at steps of 10 ms, or the `mfcc` at steps of 20 ms. Time is the second axis."""
    return np.asarray(_spectrum_transform(name).run(None, {"samples": samples[None]})[0][0])


@functools.cache
def _spectrum_transform(name: str) -> InferenceSession:
    """Converted on first use, since importing torch costs a worker seconds and hundreds of megabytes."""

    def convert(path: Path) -> None:
        import torch

        from deepsift.serving.export import Storage, export_onnx
        from deepsift.serving.networks import spectra

        network, example = getattr(spectra, name)(**_SPECTRA[name]), {"samples": torch.zeros(1, 16_000)}
        varying = {"samples": [1], "values": [2]}
        export_onnx(network, example, ["values"], path, varying=varying, storage=Storage.SINGLE)

    return open_session(cached_file(f"{name}-{short_digest(_SPECTRA[name])}.onnx", convert))


def load_locators(*, faces: bool = True, speech: bool = True) -> None:
    if faces:
        for name in _MTCNN_STAGES:
            mtcnn_stage(name)
        face_mesh()
    if speech:
        for name in _SPECTRA:
            _spectrum_transform(name)
        voice_activity()
