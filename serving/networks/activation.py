"""PReLU in a form that ONNX Runtime computes quickly."""

import itertools

from torch import Tensor, nn
from torch.nn import functional


class ConvolvedPReLU(nn.Module):
    """The same function of feature maps, as two scalings by depthwise convolution.

    ONNX Runtime's own PRelu is not vectorised, and took more than half of MTCNN's time.
    """

    def __init__(self, original: nn.PReLU) -> None:
        super().__init__()
        self.below = original.weight.detach().view(-1, 1, 1, 1)
        self.above = 1 - self.below

    def forward(self, maps: Tensor) -> Tensor:
        channels = len(self.below)
        everywhere = functional.conv2d(maps, self.below, groups=channels)
        return everywhere + functional.conv2d(maps.relu(), self.above, groups=channels)


def with_quick_activations(network: nn.Module) -> nn.Module:
    """Replace each PReLU that is declared right after a convolution."""
    for (_, before), (name, layer) in itertools.pairwise(network.named_children()):
        if isinstance(before, nn.Conv2d) and isinstance(layer, nn.PReLU):
            setattr(network, name, ConvolvedPReLU(layer))
    return network
