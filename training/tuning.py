"""Making a pretrained convolutional network quick to fine-tune on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from deepsift.training.loop import device


class _StridedDepthwise(nn.Conv2d):
    """oneDNN's gradient of a strided depthwise convolution is forty times slower in bfloat16."""

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            result = functional.conv2d(
                images.float(), self.weight, self.bias, self.stride, self.padding, groups=self.groups
            )
        return result.to(images.dtype)


def prepare_for_tuning(backbone: nn.Module, frozen_stages: int) -> None:
    """Freeze an EfficientNet's stem, its first stages and its depthwise filters; 0 freezes nothing.

    On a CPU, the gradient of the depthwise filters alone costs more than all the rest.
    """
    backbone.to(memory_format=torch.channels_last)
    if not frozen_stages:
        return
    for name in ["conv_stem", "bn1", *(f"blocks.{stage}" for stage in range(frozen_stages))]:
        backbone.get_submodule(name).requires_grad_(False)
    for layer in backbone.modules():
        if type(layer) is nn.Conv2d and layer.groups > 1:
            layer.requires_grad_(False)
            if layer.stride != (1, 1) and device().type == "cpu":
                layer.__class__ = _StridedDepthwise


def keep_frozen_statistics(network: nn.Module, *, everywhere: bool = False) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d) and (everywhere or not layer.weight.requires_grad):
            layer.eval()
