"""Networks to a bundle's weights and back."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from deepsift.serving.bundle import Weights
from deepsift.serving.export import Storage, export_onnx, restore_weights
from deepsift.serving.networks import affect, faces, images, lips, speech, texture, transformer

_NETWORKS: dict[str, type[nn.Module]] = {
    network.__name__: network
    for network in (
        images.ImageEncoder,
        images.BoostedEncoder,
        transformer.FaceTransformer,
        faces.TrackScorer,
        faces.BoostedTrackScorer,
        speech.SpectrogramCnn,
        speech.EncoderProbe,
        texture.TextureCnn,
        lips.PhonemeSubModels,
        lips.LipPredictor,
        affect.Embedder,
    )
}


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
    return restore_weights(_NETWORKS[weights.network["class"]](**weights.network["arguments"]), weights.onnx)


def to_main_network(weights: Weights) -> Any:
    """As `to_network`, but without the boosting copy of a network that has one."""
    network = to_network(weights)
    return getattr(network, "main", network)
