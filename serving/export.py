"""Torch networks to ONNX files and back.

The ONNX file is the only copy of a network's weights. Its initializers keep their torch names, so
the file that is served is also the one that is fine-tuned.
"""

import io
import warnings
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

_OPSET = 18
_NARROW, _SCALES = ":narrow", ":scales"
_LARGE_MATRIX = 2**16  # weights

Network = TypeVar("Network", bound=torch.nn.Module)


class Storage(Enum):
    """How matrices are kept in the file. They always compute in single precision."""

    SINGLE = auto()
    HALF = auto()
    BYTES = auto()  # large ones as a byte a weight and a scale a row, the others in half precision


def export_onnx(
    network: torch.nn.Module,
    example: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    path: Path,
    *,
    varying: Mapping[str, Sequence[int]] | None = None,
    storage: Storage = Storage.HALF,
) -> None:
    """Write `network` for any batch size and, for the tensors in `varying`, any size on those axes."""
    axes = {name: {0: "batch"} for name in [*example, *outputs]}
    for name, numbers in (varying or {}).items():
        axes[name] |= {number: f"{name}_{number}" for number in numbers}
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            tuple(example.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=list(outputs),
            dynamic_axes=axes,
            opset_version=_OPSET,
            dynamo=False,
            # These two stop the exporter from merging and renaming weights.
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
        )
    with buffer:
        model = onnx.load_from_string(buffer.getvalue())
    del model.graph.input[len(example) :]
    if storage != Storage.SINGLE:
        _store_matrices(model.graph, storage)
    path.write_bytes(model.SerializeToString())


def restore_weights(network: Network, model: bytes) -> Network:
    """Load the weights of an exported model into the network that it came from."""
    tensors = {
        tensor.name: torch.tensor(numpy_helper.to_array(tensor))
        for tensor in onnx.load_from_string(model).graph.initializer
    }
    stored = {
        name.removesuffix(_NARROW): values * tensors.get(name + _SCALES, 1)
        for name, values in tensors.items()
        if not name.endswith(_SCALES)
    }
    step_counters = {k: v for k, v in network.state_dict().items() if "num_batches_tracked" in k}
    network.load_state_dict(step_counters | stored)
    return network.eval()


def _store_matrices(graph: onnx.GraphProto, storage: Storage) -> None:
    """A runtime widens them once, as it loads the model."""
    for tensor in list(graph.initializer):
        if tensor.data_type != onnx.TensorProto.FLOAT or len(tensor.dims) < 2:
            continue
        name, narrow, values = tensor.name, tensor.name + _NARROW, numpy_helper.to_array(tensor)
        if storage == Storage.BYTES and values.size >= _LARGE_MATRIX:
            scales = np.abs(values).max(axis=tuple(range(1, values.ndim)), keepdims=True).clip(min=1e-12) / 127
            tensor.CopyFrom(numpy_helper.from_array(np.round(values / scales).astype(np.int8), narrow))
            graph.initializer.append(numpy_helper.from_array(scales, narrow + _SCALES))
            graph.node.insert(0, helper.make_node("Mul", [f"{name}:unscaled", narrow + _SCALES], [name]))
            name = f"{name}:unscaled"
        else:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), narrow))
        graph.node.insert(0, helper.make_node("Cast", [narrow], [name], to=onnx.TensorProto.FLOAT))
