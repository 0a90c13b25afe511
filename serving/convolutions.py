"""Rewriting a model whose convolutions run over many short rows."""

from pathlib import Path

import numpy as np
import onnx
from onnx.helper import get_attribute_value, make_node
from onnx.numpy_helper import from_array

_LAST_AXIS, _SWAP = "convolutions:axis", [3, 1, 2, 0]


def with_rows_side_by_side(source: Path) -> bytes:
    """The same function, with the batch as the width of one picture. ONNX Runtime would take one row at a time."""
    model = onnx.load(source)
    weights, nodes = {tensor.name: tensor for tensor in model.graph.initializer}, []
    for node in model.graph.node:
        if node.op_type != "Conv" or (filters := weights[node.input[1]]).dims[2] == 1:
            nodes.append(node)
            continue
        filters.dims.append(1)
        given = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
        (before, after), strides = given["pads"], [*given["strides"], 1]
        rows, picture, convolved, result = (f"{node.output[0]}:{step}" for step in range(4))
        nodes += [
            make_node("Unsqueeze", [node.input[0], _LAST_AXIS], [rows]),
            make_node("Transpose", [rows], [picture], perm=_SWAP),
            make_node("Conv", [picture, *node.input[1:]], [convolved], strides=strides, pads=[before, 0, after, 0]),
            make_node("Transpose", [convolved], [result], perm=_SWAP),
            make_node("Squeeze", [result, _LAST_AXIS], node.output),
        ]
    constants = [*weights.values(), from_array(np.array([3]), _LAST_AXIS)]
    model.graph.CopyFrom(onnx.helper.make_graph(nodes, "rows", model.graph.input, model.graph.output, constants))
    return bytes(model.SerializeToString())
