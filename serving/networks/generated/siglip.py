"""The picture tower of SigLIP 2 (Tschannen et al., 2025)."""

import re
from pathlib import Path

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrize import register_parametrization

from deepsift.serving.export import export_onnx
from deepsift.serving.pretrained import Pretrained

SIGLIP_BASE = Pretrained(
    "google/siglip2-base-patch16-224",
    "fd50e27040d400ab07dec33a7c20ca79473a86bd7c6a2816774bd90120838c25",
    "siglip-embeddings-1",
    "vision_model.",
)

_TIMM_NAMES = {
    r"^vision_model\.": "",
    "embeddings.patch_embedding": "patch_embed.proj",
    "embeddings.position_embedding.weight": "pos_embed",
    "encoder.layers": "blocks",
    "layer_norm": "norm",
    "self_attn": "attn",
    "out_proj": "proj",
    "post_layernorm": "norm",
    "layernorm": "norm",
    r"^head(\.attention)?": "attn_pool",
    "probe": "latent",
}


class _ByToken(nn.Module):
    """The same product. A few tokens are a hundred times the others, and in 8-bit integers would round those to 0."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.linear = linear

    def forward(self, tokens: Tensor) -> Tensor:
        peaks = tokens.amax(dim=2, keepdim=True).clamp(min=1)
        return (tokens / peaks) @ self.linear.weight.T * peaks + self.linear.bias


class _Widened(nn.Module):
    """The exporter makes five copies of the weights, so they are narrowed before it runs."""

    def forward(self, kept: Tensor) -> Tensor:
        return kept.float()


class SiglipEmbedder(nn.Module):
    """RGB pictures, as bytes, to the embeddings that can be compared with those of text."""

    def __init__(self, checkpoint: Path) -> None:
        super().__init__()
        with torch.device("meta"):
            self.tower = timm.create_model("vit_base_patch16_siglip_224", num_classes=0, act_layer="gelu_tanh")
        self.tower.load_state_dict(_as_in_timm(load_file(checkpoint)), assign=True)
        for attention in (self.tower.attn_pool, *(block.attn for block in self.tower.blocks)):
            attention.fused_attn = False
        for block in self.tower.blocks:
            block.mlp.fc2 = _ByToken(block.mlp.fc2)

    def forward(self, pictures: Tensor) -> Tensor:
        return functional.normalize(self.tower(pictures.permute(0, 3, 1, 2).float() / 127.5 - 1), dim=1)


def _as_in_timm(published: dict[str, Tensor]) -> dict[str, Tensor]:
    state = {}
    for name, value in published.items():
        for pattern, replacement in _TIMM_NAMES.items():
            name = re.sub(pattern, replacement, name)
        state[name] = value
    for name in [name for name in state if "q_proj" in name]:
        parts = [state.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        state[name.replace("q_proj", "qkv")] = torch.cat(parts)
    for kind in ("weight", "bias"):
        queries, *others = state.pop(f"attn_pool.in_proj_{kind}").chunk(3)
        state |= {f"attn_pool.q.{kind}": queries, f"attn_pool.kv.{kind}": torch.cat(others)}
    return state | {"pos_embed": state["pos_embed"][None]}


def _convert(checkpoint: Path, path: Path) -> None:
    network = SiglipEmbedder(checkpoint).requires_grad_(False)
    for linear in [module for module in network.modules() if isinstance(module, nn.Linear)]:
        linear.weight = nn.Parameter(linear.weight.half(), requires_grad=False)
        register_parametrization(linear, "weight", _Widened(), unsafe=True)
    pictures = torch.zeros(1, *network.tower.patch_embed.img_size, 3, dtype=torch.uint8)
    export_onnx(network, {"pictures": pictures}, ["embeddings"], path)


CONVERSIONS = {SIGLIP_BASE.conversion: _convert}
