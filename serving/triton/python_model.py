"""Runs the `model.onnx` beside it under Triton's Python backend, for servers built without ONNX Runtime."""

import os
from pathlib import Path
from typing import Any

import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, _arguments: dict[str, str]) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(str(Path(__file__).parent / "model.onnx"), options)
        self._outputs = [output.name for output in self._session.get_outputs()]

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._answer(request) for request in requests]

    def _answer(self, request: Any) -> Any:
        values = self._session.run(self._outputs, {tensor.name(): tensor.as_numpy() for tensor in request.inputs()})
        return triton.InferenceResponse(list(map(triton.Tensor, self._outputs, values)))
