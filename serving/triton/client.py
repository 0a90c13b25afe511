"""The Triton back end."""

import threading
from collections.abc import Callable, Container
from typing import Any, TypeVar

import numpy as np
import tenacity
from numpy.typing import NDArray
from tritonclient import grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from deepsift.serving.backend import Tensors
from deepsift.serving.bundle import Bundle
from deepsift.serving.errors import ModelError, ModelUnavailableError
from deepsift.serving.triton.address import TritonServer, served_name

Answer = TypeVar("Answer")

# A server that is shutting down cancels the requests in flight.
_TRANSIENT = {"StatusCode.UNAVAILABLE", "StatusCode.DEADLINE_EXCEEDED", "StatusCode.CANCELLED"}
_START_UP_PATIENCE_SECONDS = 10
_CHANNEL = [
    ("grpc.max_send_message_length", 2**31 - 1),
    ("grpc.max_receive_message_length", 2**31 - 1),
    ("grpc.lb_policy_name", "round_robin"),  # or one replica would get all of a worker's requests
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.enable_http_proxy", 0),
]


class TritonBackend:
    """Checks at once that the server has exactly this bundle's models. Threads may share it."""

    def __init__(self, bundle: Bundle, server: TritonServer) -> None:
        self._server = server
        self._retries, self._counting = 0, threading.Lock()
        self._names = {name: served_name(bundle, name) for name in bundle.model_names}
        self._client = triton.InferenceServerClient(
            server.address, ssl=server.tls, root_certificates=server.ca_file, channel_args=_CHANNEL
        )
        self._batch_limits = {name: self._batch_limit(name) for name in self._names}
        if wrong := [self._names[name] for name, limit in self._batch_limits.items() if not limit]:
            raise ModelError(
                f"Triton at {server.address} does not serve this bundle's {', '.join(wrong)}; "
                "export the bundle with `deepsift export-triton` and load that repository"
            )

    def run(self, model: str, /, **inputs: NDArray[Any]) -> Tensors:
        limit, count = self._batch_limits[model], len(next(iter(inputs.values())))
        parts = [
            self._infer(model, {name: values[start : start + limit] for name, values in inputs.items()})
            for start in range(0, count, limit)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def load(self, models: Container[str] | None = None) -> None:
        """The server has done so."""

    def take_retries(self) -> int:
        with self._counting:
            retries, self._retries = self._retries, 0
        return retries

    def _count_retry(self, _state: tenacity.RetryCallState) -> None:
        with self._counting:
            self._retries += 1

    def _batch_limit(self, model: str) -> int:
        """Zero if the server lacks these weights."""
        deadline = self._server.deadline_seconds

        def ask() -> int:
            if not self._client.is_server_ready(client_timeout=deadline):
                raise InferenceServerException("the server is not ready", "StatusCode.UNAVAILABLE")
            if not self._client.is_model_ready(self._names[model], client_timeout=deadline):
                return 0
            config = self._client.get_model_config(self._names[model], client_timeout=deadline).config
            return int(config.max_batch_size)

        return self._patiently(ask, model, min(self._server.patience_seconds, _START_UP_PATIENCE_SECONDS))

    def _infer(self, model: str, inputs: Tensors) -> Tensors:
        tensors = [
            triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype)).set_data_from_numpy(values)
            for name, values in inputs.items()
        ]
        deadline = self._server.deadline_seconds

        def ask() -> Any:
            try:
                return self._client.infer(self._names[model], tensors, client_timeout=deadline)
            except InferenceServerException as error:
                # While it starts or stops, Triton answers NOT_FOUND for models that it does have.
                if not _is_transient(error) and not self._client.is_server_ready(client_timeout=deadline):
                    raise InferenceServerException("the server is not ready", "StatusCode.UNAVAILABLE") from error
                raise

        result = self._patiently(ask, model, self._server.patience_seconds)
        return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}

    def _patiently(self, ask: Callable[[], Answer], model: str, patience_seconds: float) -> Answer:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            wait=tenacity.wait_random_exponential(multiplier=0.1, max=5),
            stop=tenacity.stop_after_delay(patience_seconds),
            before_sleep=self._count_retry,
            reraise=True,
        )
        try:
            return retrying(ask)
        except InferenceServerException as error:
            if _is_transient(error):
                raise ModelUnavailableError(
                    f"Triton at {self._server.address} is unavailable: {error.message()}"
                ) from error
            raise ModelError(f"Triton at {self._server.address} refused a request to {model}: {error}") from error


def _is_transient(error: BaseException) -> bool:
    return isinstance(error, InferenceServerException) and error.status() in _TRANSIENT
