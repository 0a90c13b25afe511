"""Networks to a bundle's weights and back."""

import functools
import importlib
import pkgutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from deepsift.serving import networks
from deepsift.serving.bundle import Weights
from deepsift.serving.export import Storage, export_onnx, restore_weights


def to_weights(
    network: nn.Module,
    arguments: Mapping[str, Any],
    example: Mapping[str, Tensor],
    outputs: Sequence[str],
    varying: Mapping[str, Sequence[int]] | None = None,
) -> Weights:
    """`arguments` must rebuild `network`; the others are those of `export_onnx`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        export_onnx(network.cpu(), example, outputs, path, varying=varying, storage=Storage.BYTES)
        return Weights(path.read_bytes(), {"class": type(network).__name__, "arguments": dict(arguments)})


def to_network(weights: Weights) -> Any:
    """The torch network, for fine-tuning or for gradients."""
    return restore_weights(_network_classes()[weights.network["class"]](**weights.network["arguments"]), weights.onnx)


def to_main_network(weights: Weights) -> Any:
    """As `to_network`, but without the boosting copy of a network that has one."""
    network = to_network(weights)
    return getattr(network, "main", network)


@functools.cache
def _network_classes() -> dict[str, type[nn.Module]]:
    """Every network that this package defines, by the class name that a manifest gives."""
    names = (module.name for module in pkgutil.walk_packages(networks.__path__, f"{networks.__name__}."))
    return {
        name: value
        for module in map(importlib.import_module, names)
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, nn.Module) and value.__module__ == module.__name__
    }
