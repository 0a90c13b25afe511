"""Torch networks to ONNX files and back.

The ONNX file is the only copy of a network's weights. Its initializers keep their torch names, so
the file that is served is also the one that is fine-tuned.
"""

import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

_OPSET = 18
_HALF_SUFFIX = ":half"

Network = TypeVar("Network", bound=torch.nn.Module)


def export_onnx(
    network: torch.nn.Module,
    example: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    path: Path,
    *,
    varying: Mapping[str, Sequence[int]] | None = None,
    compact: bool = True,
) -> None:
    """Write `network` for any batch size and, for the tensors in `varying`, any size on those axes.

    With `compact`, matrices are stored in half precision. They still compute in single precision.
    """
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
    model = onnx.load_from_string(buffer.getvalue())
    del model.graph.input[len(example) :]
    if compact:
        _store_matrices_as_half(model.graph)
    path.write_bytes(model.SerializeToString())


def restore_weights(network: Network, model: bytes) -> Network:
    """Load the weights of an exported model into the network that it came from."""
    stored = {
        tensor.name.removesuffix(_HALF_SUFFIX): torch.tensor(numpy_helper.to_array(tensor))
        for tensor in onnx.load_from_string(model).graph.initializer
    }
    step_counters = {k: v for k, v in network.state_dict().items() if "num_batches_tracked" in k}
    network.load_state_dict(step_counters | stored)
    return network.eval()


def _store_matrices_as_half(graph: onnx.GraphProto) -> None:
    for tensor in graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            name, half = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(half, name + _HALF_SUFFIX))
            widen = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, widen)
