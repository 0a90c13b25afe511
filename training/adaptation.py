"""Starting a transformer from DINOv2's weights, and tuning it through low-rank updates (Hu et al., 2022)."""

import contextlib
import re
from collections.abc import Iterator

import torch
from safetensors.torch import load_file
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn

from deepsift.serving.networks.transformer import CropTransformer
from deepsift.serving.pretrained import Pretrained, download

_DINO_SMALL = Pretrained(
    "facebook/dinov2-small", "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1", "face-transformer"
)
_TIMM_NAMES = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.attention.query": "attn.qkv",
    "attention.output.dense": "attn.proj",
    r"layer_scale(\d).lambda1": r"ls\1.gamma",
    "^layernorm": "norm",
}


def load_dino(network: CropTransformer) -> None:
    published, state = load_file(download(_DINO_SMALL)), {}
    for name, value in published.items():
        if ".query." in name:
            value = torch.cat([published[name.replace("query", part)] for part in ("query", "key", "value")])
        for pattern, replacement in _TIMM_NAMES.items():
            name = re.sub(pattern, replacement, name)
        state[name] = value
    state["pos_embed"] = resample_abs_pos_embed(state["pos_embed"], network.backbone.patch_embed.grid_size)
    network.backbone.load_state_dict({name: state[name] for name in network.backbone.state_dict()})


class _Updated(nn.Module):
    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = nn.Linear(rank, frozen.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, states: Tensor) -> Tensor:
        result: Tensor = self.frozen(states) + self.up(self.down(states))
        return result

    def merged(self) -> nn.Linear:
        self.frozen.weight.data += self.up.weight.data @ self.down.weight.data
        return self.frozen


@contextlib.contextmanager
def low_rank_updates(backbone: nn.Module, rank: int = 8) -> Iterator[None]:
    """Inside, only the norms and a low-rank addition to each matrix learn. On leaving, these are merged.

    So few parameters keep most of what pretraining taught, which is what carries over to unseen forgeries.
    """
    for layer in backbone.modules():
        layer.requires_grad_(isinstance(layer, nn.LayerNorm))
    updated = {name: _Updated(layer, rank) for name, layer in backbone.named_modules() if isinstance(layer, nn.Linear)}
    for name, layer in updated.items():
        backbone.set_submodule(name, layer)
    yield
    for name, layer in updated.items():
        backbone.set_submodule(name, layer.merged())
