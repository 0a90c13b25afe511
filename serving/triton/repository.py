"""A Triton model repository for a bundle."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as config

from deepsift.serving.bundle import Bundle
from deepsift.serving.triton.address import MAX_BATCH, version_of

_QUEUE_MICROSECONDS = 2000
_DATA_TYPES: dict[int, str] = {onnx.TensorProto.FLOAT: "TYPE_FP32", onnx.TensorProto.UINT8: "TYPE_UINT8"}


def repository_files(bundle: Bundle, *, cpu: bool = False, python_backend: bool = False) -> Iterator[tuple[str, bytes]]:
    """The relative name and content of each file. Other bundles' versions can stay beside them."""
    for name in bundle.model_names:
        model, version = bundle.onnx(name), f"{name}/{version_of(bundle, name)}"
        yield f"{version}/model.onnx", model
        if python_backend:
            yield f"{version}/model.py", (Path(__file__).parent / "python_model.py").read_bytes()
        description = model_config(name, onnx.load_from_string(model).graph, cpu=cpu, python_backend=python_backend)
        yield f"{name}/config.pbtxt", text_format.MessageToString(description).encode()


def model_config(name: str, graph: onnx.GraphProto, *, cpu: bool, python_backend: bool) -> config.ModelConfig:
    kind = config.ModelInstanceGroup.KIND_CPU if cpu or python_backend else config.ModelInstanceGroup.KIND_GPU
    return config.ModelConfig(
        name=name,
        backend="python" if python_backend else "onnxruntime",
        max_batch_size=MAX_BATCH,
        version_policy={"all": {}},
        input=_tensors(graph.input),
        output=_tensors(graph.output),
        dynamic_batching={"max_queue_delay_microseconds": _QUEUE_MICROSECONDS},
        instance_group=[{"kind": kind, "count": 1}],
    )


def _tensors(values: Iterable[onnx.ValueInfoProto]) -> list[dict[str, object]]:
    return [
        {
            "name": value.name,
            "data_type": _DATA_TYPES[value.type.tensor_type.elem_type],
            "dims": [axis.dim_value or -1 for axis in value.type.tensor_type.shape.dim[1:]],
        }
        for value in values
    ]
