"""DINOv2 (Oquab et al., 2023) as a describer of face crops. Names follow the published checkpoint."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

_PATCH, _GRID, _HEAD_WIDTH, _EPSILON = 14, 16, 64, 1e-6
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Rows and columns of patches: the crop, the inner face and the mouth. A forgery sets them at odds.
_REGIONS = [(slice(0, 16), slice(0, 16)), (slice(3, 14), slice(4, 12)), (slice(10, 14), slice(5, 11))]


class _Layer(nn.Module):
    def __init__(self, stored: dict[str, Tensor]) -> None:
        super().__init__()
        self.stored = stored

    def forward(self, states: Tensor) -> Tensor:
        normal = self._norm("norm1", states)
        queries, keys, values = (
            self._linear(f"attention.attention.{name}", normal)
            .reshape(states.shape[0], 1 + _GRID**2, -1, _HEAD_WIDTH)
            .transpose(1, 2)
            for name in ("query", "key", "value")
        )
        mixed = ((queries * _HEAD_WIDTH**-0.5) @ keys.transpose(2, 3)).softmax(dim=3) @ values
        attended = self._linear("attention.output.dense", mixed.transpose(1, 2).flatten(2))
        states = states + attended * self.stored["layer_scale1.lambda1"]
        widened = functional.gelu(self._linear("mlp.fc1", self._norm("norm2", states)))
        return states + self._linear("mlp.fc2", widened) * self.stored["layer_scale2.lambda1"]

    def _linear(self, name: str, states: Tensor) -> Tensor:
        return functional.linear(states, self.stored[f"{name}.weight"], self.stored[f"{name}.bias"])

    def _norm(self, name: str, states: Tensor) -> Tensor:
        weight, bias = self.stored[f"{name}.weight"], self.stored[f"{name}.bias"]
        return functional.layer_norm(states, [len(weight)], weight, bias, _EPSILON)


class RegionFeatures(nn.Module):
    """224-pixel RGB crops, as bytes, to the last layer's class token and its mean over each region."""

    def __init__(self, checkpoint: Path) -> None:
        super().__init__()
        stored = load_file(checkpoint)

        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): value for name, value in stored.items() if name.startswith(prefix)}

        depth = sum(name.endswith("fc1.bias") for name in stored)
        self.layers = nn.Sequential(*(_Layer(under(f"encoder.layer.{number}.")) for number in range(depth)))
        self.patches = under("embeddings.patch_embeddings.projection.")
        positions = stored["embeddings.position_embeddings"]
        self.class_token = stored["embeddings.cls_token"] + positions[:, :1]
        side = round((positions.shape[1] - 1) ** 0.5)
        grid = positions[:, 1:].transpose(1, 2).unflatten(2, (side, side))
        self.positions = functional.interpolate(grid, size=_GRID, mode="bicubic")
        self.mean, self.spread = 255 * torch.tensor(_MEAN), 255 * torch.tensor(_SPREAD)

    def forward(self, crops: Tensor) -> Tensor:
        images = ((crops.float() - self.mean) / self.spread).permute(0, 3, 1, 2)
        patches = functional.conv2d(images, self.patches["weight"], self.patches["bias"], _PATCH) + self.positions
        tokens = torch.cat([self.class_token.expand(crops.shape[0], -1, -1), patches.flatten(2).transpose(1, 2)], dim=1)
        width = self.positions.shape[1]
        tokens = functional.layer_norm(self.layers(tokens), [int(width)])
        grid = tokens[:, 1:].reshape(-1, _GRID, _GRID, width)
        features = torch.cat(
            [tokens[:, 0], *(grid[:, rows, columns].mean(dim=(1, 2)) for rows, columns in _REGIONS)], 1
        )
        return features.reshape(-1, (1 + len(_REGIONS)) * int(width))
