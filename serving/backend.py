"""The one interface through which a scan calls its models, and its in-process implementation."""

from typing import Any, Protocol

from numpy.typing import NDArray

from deepsift.serving.bundle import Bundle
from deepsift.serving.runtime import open_session

Tensors = dict[str, NDArray[Any]]


class Backend(Protocol):
    def run(self, model: str, /, **inputs: NDArray[Any]) -> Tensors:
        """The model's outputs by name. The first axis of every tensor is the batch."""
        ...


class InProcessBackend:
    """ONNX Runtime in the worker. Threads may share it."""

    def __init__(self, bundle: Bundle) -> None:
        self._sessions = {name: open_session(bundle.onnx(name), allow_gpu=True) for name in bundle.model_names}

    def run(self, model: str, /, **inputs: NDArray[Any]) -> Tensors:
        session = self._sessions[model]
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, inputs), strict=True))
