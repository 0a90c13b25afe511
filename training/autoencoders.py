"""The open autoencoders of image generators. What passes through one has a generator's traces, but genuine content."""

import functools
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from deepsift.serving.cache import cached_file
from deepsift.serving.pretrained import Pretrained, download
from deepsift.training.loop import device, fast_type
from deepsift.transforms.common.arrays import Array

_CHECKPOINT = "diffusion_pytorch_model.safetensors"
_STABLE_DIFFUSION = {
    "sd": Pretrained(
        "stabilityai/sd-vae-ft-mse", "a1d993488569e928462932c8c38a0760b874d166399b14414135bd9c42df5815", "autoencoder"
    ),
    "sdxl": Pretrained(
        "stabilityai/sdxl-vae", "1598f3d24932bcfe6634e8b618ea1e30ab1d57f5aad13a6d2de446d2199f2341", "autoencoder"
    ),
}
_TINY_FLUX = "https://github.com/madebyollin/taesd/raw/5cccb12dc72074a4be35680c3b108548a7c69978"
_TINY_FLUX_CHECKSUMS = {
    "encoder": "10a4e1021e89d7551eaf161352da8dbd0b1aa83872ae28b150c1df1ce2f147b6",
    "decoder": "0a44a31e1ae59eb9dbf9359d24942fd3ef5928162c1800d97a28c61d51be0ab5",
}
_MOST_NOISE = {"sd": 0.2, "sdxl": 0.05, "tiny_flux": 0.25}  # as a share of a latent's deviation
_ATTENTION_NAMES = {".query.": ".to_q.", ".key.": ".to_k.", ".value.": ".to_v.", ".proj_attn.": ".to_out.0."}


def reconstruct(name: str, images: Array, latent_noise: Array) -> Array:
    """A batch of RGB bytes through an autoencoder. A noise of 1 is the most that still looks natural."""
    network = autoencoder(name)
    with torch.no_grad():
        pixels = torch.as_tensor(images, device=device()).permute(0, 3, 1, 2) / 127.5 - 1
        latents = network.encode(pixels.to(network.dtype), return_dict=False)[0]
        latents = latents if isinstance(latents, Tensor) else latents.mode()
        shares = torch.as_tensor(_MOST_NOISE[name] * latent_noise).to(latents).view(-1, 1, 1, 1)
        latents = latents + shares * latents.std(dim=(2, 3), keepdim=True) * torch.randn_like(latents)
        decoded = (network.decode(latents, return_dict=False)[0].float() + 1) * 127.5
        result: Array = decoded.round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
    return result


@functools.cache
def autoencoder(name: str) -> Any:
    """`sd`, `sdxl` or `tiny_flux`."""
    network = (
        _tiny_flux()
        if name == "tiny_flux"
        else _stable_diffusion(load_file(download(_STABLE_DIFFUSION[name], _CHECKPOINT)))
    )
    network = nn.Module.to(network, device(), fast_type())  # diffusers' own `to` warns about any cast
    return network.to(memory_format=torch.channels_last).eval()


def _stable_diffusion(state: dict[str, Tensor]) -> Any:
    from diffusers import AutoencoderKL

    network: Any = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
    )
    for old, new in _ATTENTION_NAMES.items():
        state = {name.replace(old, new): values for name, values in state.items()}
    network.load_state_dict(state)
    return network


def _tiny_flux() -> Any:
    """FLUX.2's distilled autoencoder: diffusers' tiny one, with a normalised branch before its deepest blocks."""
    from diffusers import AutoencoderTiny

    network: Any = AutoencoderTiny(latent_channels=32)
    for part, skipped in (("encoder", 0), ("decoder", 1)):  # the published decoder's first layer has no weights
        layers, state = getattr(network, part).layers, {}
        for name, values in torch.load(_tiny_flux_file(part), map_location="cpu", weights_only=True).items():
            number, rest = name.split(".", 1)
            state[f"{int(number) - skipped}.{rest}"] = values
            if rest == "pool.0.weight":
                _add_branch(layers[int(number) - skipped], *values.shape[:2])
        layers.load_state_dict(state)
    return network


def _add_branch(block: nn.Module, inner: int, outer: int) -> None:
    widen, narrow = nn.Conv2d(outer, inner, 1, bias=False), nn.Conv2d(inner, outer, 1, bias=False)
    block.pool = branch = nn.Sequential(widen, nn.GroupNorm(4, inner), nn.ReLU(), narrow)
    block.register_forward_pre_hook(lambda _, inputs: inputs[0] + branch(inputs[0]))


def _tiny_flux_file(part: str) -> Path:
    name, checksum = f"taef2_{part}.pth", _TINY_FLUX_CHECKSUMS[part]
    return cached_file(name, lambda path: torch.hub.download_url_to_file(f"{_TINY_FLUX}/{name}", str(path), checksum))
