"""A Triton model repository for a bundle."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from google.protobuf import text_format
from onnx.helper import tensor_dtype_to_np_dtype
from tritonclient.grpc import model_config_pb2 as config
from tritonclient.utils import np_to_triton_dtype

from deepsift.serving.bundle import Bundle
from deepsift.serving.integers import in_integers, runs_in_integers
from deepsift.serving.runtime import open_session
from deepsift.serving.triton.address import MAX_BATCH, served_name

_QUEUE_MICROSECONDS = 2000


def repository_files(bundle: Bundle, *, cpu: bool = False, python_backend: bool = False) -> Iterator[tuple[str, bytes]]:
    """The relative name and content of each file. Other bundles' models can stay beside them."""
    for name in bundle.model_names:
        is_rounded = (cpu or python_backend) and runs_in_integers(bundle, name)
        content = in_integers(bundle, name, signed=False) if is_rounded else bundle.onnx(name)
        model, folder = _with_exact_outputs(content), served_name(bundle, name)
        yield f"{folder}/1/model.onnx", model.SerializeToString()
        if python_backend:
            yield f"{folder}/1/model.py", (Path(__file__).parent / "python_model.py").read_bytes()
        description = model_config(folder, model.graph, cpu=cpu, python_backend=python_backend)
        yield f"{folder}/config.pbtxt", text_format.MessageToString(description).encode()


def model_config(name: str, graph: onnx.GraphProto, *, cpu: bool, python_backend: bool) -> config.ModelConfig:
    """A CPU gains nothing from batches, and its rounding would let one upload's scores depend on another's."""
    on_gpu = not (cpu or python_backend)
    kind = config.ModelInstanceGroup.KIND_GPU if on_gpu else config.ModelInstanceGroup.KIND_CPU
    return config.ModelConfig(
        name=name,
        backend="python" if python_backend else "onnxruntime",
        max_batch_size=MAX_BATCH,
        input=_tensors(graph.input),
        output=_tensors(graph.output),
        dynamic_batching={"max_queue_delay_microseconds": _QUEUE_MICROSECONDS} if on_gpu else None,
        instance_group=[{"kind": kind, "count": 1}],
    )


def _with_exact_outputs(content: Path | bytes) -> onnx.ModelProto:
    """Triton refuses output dims that differ from those that ONNX Runtime infers, which a graph may leave open.

    They are written into the graph, so that the server's own release of ONNX Runtime reports the same.
    """
    model = onnx.load(content) if isinstance(content, Path) else onnx.load_from_string(content)
    for output, inferred in zip(model.graph.output, open_session(content).get_outputs(), strict=True):
        for axis, size in zip(output.type.tensor_type.shape.dim, inferred.shape, strict=True):
            if isinstance(size, int):
                axis.dim_value = size
    return model


def _tensors(values: Iterable[onnx.ValueInfoProto]) -> list[dict[str, object]]:
    return [
        {
            "name": value.name,
            "data_type": "TYPE_" + np_to_triton_dtype(tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)),
            "dims": [axis.dim_value or -1 for axis in value.type.tensor_type.shape.dim[1:]],
        }
        for value in values
    ]
