"""Networks to a bundle's weights and back."""

import importlib
import pkgutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from torch import Tensor, nn

from deepsift.serving import networks
from deepsift.serving.bundle import Weights
from deepsift.serving.errors import ModelError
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


def conversion_named(name: str) -> Callable[[Path, Path], None]:
    """What writes a published checkpoint as an ONNX file. A module of this package lists it in its `CONVERSIONS`."""
    known = {key: convert for module in _modules() for key, convert in getattr(module, "CONVERSIONS", {}).items()}
    if name not in known:
        raise ModelError(f"this release does not know the conversion {name}; upgrade deepsift")
    return cast(Callable[[Path, Path], None], known[name])


def _network_classes() -> dict[str, type[nn.Module]]:
    """Every network that this package defines, by the class name that a manifest gives."""
    return {
        name: value
        for module in _modules()
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, nn.Module) and value.__module__ == module.__name__
    }


def _modules() -> list[ModuleType]:
    found = pkgutil.walk_packages(networks.__path__, f"{networks.__name__}.")
    return [importlib.import_module(module.name) for module in found]
