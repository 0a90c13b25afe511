"""A vision transformer for crops of a picture, with the architecture of DINOv2's small model (Oquab et al., 2023)."""

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from deepsift.serving.networks.images import standardised

_ARCHITECTURE = "vit_small_patch14_dinov2"


class CropTransformer(nn.Module):
    """Square RGB crops, as bytes, to a logit for each family of forgeries."""

    def __init__(self, input_pixels: int, families: int = 1, depth: int = 12) -> None:
        super().__init__()
        self.input_pixels = input_pixels
        self.backbone = timm.create_model(_ARCHITECTURE, img_size=input_pixels, num_classes=0, depth=depth)
        for block in self.backbone.blocks:
            block.attn.fused_attn = False  # on a CPU, the fused kernel takes four times as long
        self.width: int = 2 * self.backbone.num_features
        self.logit = nn.Linear(self.width, families)
        self.mean, self.spread = 255 * torch.tensor(IMAGENET_DEFAULT_MEAN), 255 * torch.tensor(IMAGENET_DEFAULT_STD)

    def feature_map(self, crops: Tensor) -> Tensor:
        """Each patch's token beside the class token."""
        images = standardised(crops, self.mean.to(crops.device), self.spread.to(crops.device), self.input_pixels)
        tokens = self.backbone.forward_features(images).transpose(1, 2)
        patches = tokens[:, :, 1:]
        both = torch.cat([patches, tokens[:, :, :1].expand_as(patches)], dim=1)
        return both.reshape(-1, self.width, *self.backbone.patch_embed.grid_size)

    def features(self, crops: Tensor) -> Tensor:
        return self.feature_map(crops).mean(dim=(2, 3))

    def forward(self, crops: Tensor) -> Tensor:
        logit: Tensor = self.logit(self.features(crops))
        return logit
