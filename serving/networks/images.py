"""The convolutional encoder behind the face and mouth models."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional


def standardised(crops: Tensor, mean: Tensor, spread: Tensor, pixels: int) -> Tensor:
    """Channels go first before any arithmetic, which ONNX Runtime does slowly across a short last axis."""
    images = functional.interpolate(crops.permute(0, 3, 1, 2).float(), size=pixels, mode="bilinear")
    return (images - mean.view(3, 1, 1)) / spread.view(3, 1, 1)


class ImageEncoder(nn.Module):
    """Square RGB crops, as bytes, to one feature vector each."""

    def __init__(self, backbone: str, input_pixels: int, *, pretrained: bool = False) -> None:
        super().__init__()
        self.input_pixels = input_pixels
        self.backbone = timm.create_model(backbone, pretrained=pretrained, num_classes=0)
        self.width: int = self.backbone.num_features
        config = timm.data.resolve_model_data_config(self.backbone)
        self.mean: Tensor
        self.spread: Tensor
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]))
        self.register_buffer("spread", 255 * torch.tensor(config["std"]))

    def feature_map(self, crops: Tensor) -> Tensor:
        images = standardised(crops, self.mean, self.spread, self.input_pixels)
        features: Tensor = self.backbone.forward_features(images)
        return features

    def forward(self, crops: Tensor) -> Tensor:
        return self.feature_map(crops).mean(dim=(2, 3))


class BoostedEncoder(nn.Module):
    """The features of a main encoder and of its boosting copy, side by side."""

    def __init__(self, backbone: str, input_pixels: int) -> None:
        super().__init__()
        self.main, self.boost = (ImageEncoder(backbone, input_pixels) for _ in range(2))

    def forward(self, crops: Tensor) -> Tensor:
        return torch.cat([self.main(crops), self.boost(crops)], dim=1)
