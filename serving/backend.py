"""The one interface through which a scan calls its models, and its in-process implementation."""

import threading
from collections.abc import Container
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from deepsift.serving.bundle import Bundle
from deepsift.serving.errors import ModelError
from deepsift.serving.integers import in_integers, runs_in_integers, signed_is_exact
from deepsift.serving.pretrained import converted
from deepsift.serving.runtime import has_gpu, open_session, unpacked

Tensors = dict[str, NDArray[Any]]

_LARGE_BYTES = 2**22  # a smaller model is not worth a copy in the cache


class Backend(Protocol):
    def run(self, model: str, /, **inputs: NDArray[Any]) -> Tensors:
        """The model's outputs by name. The first axis of every tensor is the batch."""
        ...

    def load(self, models: Container[str] | None = None) -> None:
        """Get these models, or all, ready now instead of at their first use."""

    def take_retries(self) -> int:
        """How many requests were repeated since the last call."""
        ...


class InProcessBackend:
    """ONNX Runtime in the worker. A model is loaded when it is first needed. Threads may share it."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._sessions: dict[str, Any] = {}
        self._loading = threading.Lock()

    def run(self, model: str, /, **inputs: NDArray[Any]) -> Tensors:
        session = self._session(model)
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, inputs), strict=True))

    def load(self, models: Container[str] | None = None) -> None:
        for model in self._bundle.model_names:
            if models is None or model in models:
                self._session(model)

    def take_retries(self) -> int:
        return 0

    def _session(self, model: str) -> Any:
        with self._loading:
            if model not in self._sessions:
                try:
                    self._sessions[model] = open_session(self._source(model), allow_gpu=True)
                except ModelError:
                    raise
                except Exception as error:  # or the upload at hand would be deferred, and every later one too
                    raise ModelError(f"cannot load the bundle's {model}: {error!r}") from error
            return self._sessions[model]

    def _source(self, model: str) -> Path | bytes:
        if runs_in_integers(self._bundle, model) and not has_gpu():
            return in_integers(self._bundle, model, signed=signed_is_exact())
        if pretrained := self._bundle.pretrained.get(model):
            return unpacked(file := converted(pretrained), file.stem)
        weights = self._bundle.weights[model]
        return unpacked(weights.onnx, weights.sha256[:16]) if len(weights.onnx) > _LARGE_BYTES else weights.onnx
