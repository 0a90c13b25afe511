"""Rewriting a model's matrix products for 8-bit integers.

In the first layers a few channels and tokens are far larger than the rest, and would leave those no precision. So there
the channels are mixed by a rotation that the weights undo (QuaRot; Ashkboos et al., 2024), and each token is scaled on
its own. Rounding depends on the whole batch.
"""

import math
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from scipy.linalg import hadamard

from deepsift.serving.runtime import unpack

_ROTATED_PRODUCTS = 12  # three layers; each costs half as much again
_MIXED_CHANNELS = 32
_PRODUCT, _CONTRIB = "DynamicQuantizeMatMul", "com.microsoft"
_OPSET, _IR_VERSION = 18, 8


class _Graph:
    """Nodes and constants are kept by name, so products share the steps on a shared input."""

    def __init__(self, constants: Iterable[onnx.TensorProto] = ()) -> None:
        self.constants = {tensor.name: tensor for tensor in constants}
        self.nodes: dict[str, onnx.NodeProto] = {}

    def constant(self, name: str, values: NDArray[Any]) -> str:
        self.constants[name] = numpy_helper.from_array(values, name)
        return name

    def step(self, operator: str, inputs: list[str], output: str, domain: str = "") -> str:
        self.nodes[output] = helper.make_node(operator, inputs, [output], domain=domain)
        return output

    def model(self, inputs: Iterable[onnx.ValueInfoProto], outputs: Iterable[onnx.ValueInfoProto]) -> bytes:
        used = {name for node in self.nodes.values() for name in node.input}
        constants = [tensor for name, tensor in self.constants.items() if name in used]
        graph = helper.make_graph(list(self.nodes.values()), "integers", list(inputs), list(outputs), constants)
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(_CONTRIB, 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString())


def quantised(model: Path | bytes, kind: str) -> bytes:
    """`kind` is the weights' type, `int8` or `uint8`."""
    with tempfile.TemporaryDirectory() as folder:
        unpack(model, path := Path(folder, "folded.onnx"), "folded.weights")
        folded = onnx.load(path).graph
    graph, products = _Graph(folded.initializer), 0
    uses = Counter(name for node in folded.node for name in node.input) + Counter(out.name for out in folded.output)
    for node in folded.node:
        stored = graph.constants.get(node.input[1]) if node.op_type == "MatMul" else None
        if stored is not None and len(stored.dims) == 2:
            products += 1
            add = _add_rotated_product if products <= _ROTATED_PRODUCTS else _add_product
            add(graph, node.input[0], numpy_helper.to_array(stored), kind, node.output[0])
        elif node.op_type == "Add" and uses[node.input[1]] == 1 and _is_bias(graph, *node.input):
            product = graph.nodes.pop(node.input[1])
            graph.step(_PRODUCT, [*product.input, node.input[0]], node.output[0], _CONTRIB)
        else:
            graph.nodes[node.output[0]] = node
    return graph.model(folded.input, folded.output)


def largest_product(width: int) -> bytes:
    """A model that multiplies by a square of ones, which become the largest signed weights."""
    _add_product(graph := _Graph(), "ones", np.ones((width, width), np.float32), "int8", "sums")
    ones, sums = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [width] * 2) for name in ("ones", "sums"))
    return graph.model([ones], [sums])


def _is_bias(graph: _Graph, bias: str, sums: str) -> bool:
    """Whether the product that gives `sums` can add it as it goes."""
    product = graph.nodes.get(sums)
    if product is None or product.op_type != _PRODUCT or product.input[4:] or bias not in graph.constants:
        return False
    return bool(graph.constants[bias].dims == graph.constants[product.input[2]].dims)


def _add_product(graph: _Graph, tokens: str, weights: NDArray[Any], kind: str, result: str) -> str:
    scales, zero = np.abs(weights).max(axis=0).clip(min=1e-12) / 127, 0 if kind == "int8" else 128
    operands = [
        graph.constant(f"{result}:weights", (np.round(weights / scales) + zero).astype(kind)),
        graph.constant(f"{result}:scales", scales),
        graph.constant("weights:zero", np.array(zero, kind)),
    ]
    return graph.step(_PRODUCT, [tokens, *operands], result, _CONTRIB)


def _add_rotated_product(graph: _Graph, tokens: str, weights: NDArray[Any], kind: str, result: str) -> str:
    size = math.gcd(len(weights), _MIXED_CHANNELS)
    # Without the signs, a level that all channels share would pile up in one. This generator never changes.
    signs = np.random.RandomState(0).choice([-1, 1], (size, 1))
    rotation = np.asarray(hadamard(size) * signs / size**0.5, np.float32)
    step, constant = graph.step, graph.constant
    groups = step("Reshape", [tokens, constant(f"groups:{size}", np.array([-1, size]))], f"{tokens}:groups")
    mixed = step("MatMul", [groups, constant(f"rotation:{size}", rotation)], f"{tokens}:mixed")
    mixed = step("Reshape", [mixed, step("Shape", [tokens], f"{tokens}:shape")], f"{tokens}:rotated")
    sizes = step("Abs", [mixed], f"{tokens}:sizes")
    peaks = step("ReduceMax", [sizes, constant("axis:last", np.array([-1]))], f"{tokens}:largest")
    peaks = step("Max", [peaks, constant("peak:least", np.array(1e-12, np.float32))], f"{tokens}:peaks")
    undone = (rotation.T @ weights.reshape(-1, size, weights.shape[1])).reshape(weights.shape)
    product = _add_product(
        graph, step("Div", [mixed, peaks], f"{tokens}:scaled"), undone, kind, f"{result}:scaled_sums"
    )
    return step("Mul", [product, peaks], result)


if __name__ == "__main__":
    sys.stdout.buffer.write(quantised(Path(sys.argv[2]) if sys.argv[2:] else sys.stdin.buffer.read(), sys.argv[1]))
