"""Whisper (Radford et al., 2022), cut down to a feature extractor that also names the language.

It runs on a window's own length instead of 30 padded seconds, and decodes only the language token.
Names follow the published checkpoint.
"""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torchaudio.functional import melscale_fbanks

from deepsift.serving.export import export_onnx
from deepsift.serving.networks.fourier import PowerSpectrogram
from deepsift.serving.pretrained import Pretrained

WHISPER_BASE = Pretrained(
    "openai/whisper-base", "07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b", "whisper-features-1"
)

_FFT, _HOP, _MELS, _HEAD_WIDTH = 400, 160, 80, 64
_START_TOKEN = 50258
_FIRST_TOKENS = [*range(50259, 50358), 50362]  # the languages, English first, and then "no speech"
_STATISTICS_LAYERS = 4
_FRAMES_LAYER = 3


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // _HEAD_WIDTH
        self.q_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(3))
        self.k_proj = nn.Linear(width, width, bias=False)

    def forward(self, asking: Tensor, asked: Tensor) -> Tensor:
        queries, keys, values = (
            tensor.reshape(tensor.shape[0], -1, self.heads, _HEAD_WIDTH).transpose(1, 2)
            for tensor in (self.q_proj(asking), self.k_proj(asked), self.v_proj(asked))
        )
        mixed = ((queries * _HEAD_WIDTH**-0.5) @ keys.transpose(2, 3)).softmax(dim=3) @ values
        answer: Tensor = self.out_proj(mixed.transpose(1, 2).flatten(2))
        return answer


class _Layer(nn.Module):
    def __init__(self, width: int, *, decodes: bool) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = _Attention(width), nn.LayerNorm(width)
        if decodes:
            self.encoder_attn, self.encoder_attn_layer_norm = _Attention(width), nn.LayerNorm(width)
        self.fc1, self.fc2, self.final_layer_norm = (
            nn.Linear(width, 4 * width),
            nn.Linear(4 * width, width),
            nn.LayerNorm(width),
        )

    def forward(self, states: Tensor, heard: Tensor | None = None) -> Tensor:
        normal = self.self_attn_layer_norm(states)
        states = states + self.self_attn(normal, normal)
        if heard is not None:
            states = states + self.encoder_attn(self.encoder_attn_layer_norm(states), heard)
        result: Tensor = states + self.fc2(functional.gelu(self.fc1(self.final_layer_norm(states))))
        return result


class _Stack(nn.Module):
    def __init__(self, stored: dict[str, Tensor], *, decodes: bool) -> None:
        super().__init__()
        self.positions = stored["embed_positions.weight"]
        width, depth = self.positions.shape[1], sum(name.endswith("fc1.bias") for name in stored)
        self.layers = nn.ModuleList(_Layer(width, decodes=decodes) for _ in range(depth))
        self.layer_norm = nn.LayerNorm(width)
        if not decodes:
            self.conv1, self.conv2 = (
                nn.Conv1d(_MELS, width, 3, padding=1),
                nn.Conv1d(width, width, 3, stride=2, padding=1),
            )
        self.load_state_dict({name: value for name, value in stored.items() if not name.startswith("embed_")})


class WhisperFeatures(nn.Module):
    """Batch × samples to the early layers' means and deviations, one layer's frames, and two chances:
    of English, and of speech at all."""

    def __init__(self, checkpoint: Path) -> None:
        super().__init__()
        stored = load_file(checkpoint)
        encoder, decoder = (
            {name.removeprefix(prefix): value.float() for name, value in stored.items() if name.startswith(prefix)}
            for prefix in ("model.encoder.", "model.decoder.")
        )
        self.encoder, self.decoder = _Stack(encoder, decodes=False), _Stack(decoder, decodes=True)
        tokens = decoder["embed_tokens.weight"]
        self.start, self.first_tokens = tokens[_START_TOKEN] + self.decoder.positions[0], tokens[_FIRST_TOKENS]
        self.power = PowerSpectrogram(_FFT, _HOP)
        self.mel = melscale_fbanks(_FFT // 2 + 1, 0, 8000, _MELS, 16_000, "slaney", "slaney").T

    def log_mel(self, samples: Tensor) -> Tensor:
        levels = (self.mel @ self.power(samples)[:, :, :-1]).clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.amax(dim=(1, 2), keepdim=True) - 8) + 4) / 4

    def layers(self, samples: Tensor) -> list[Tensor]:
        states = functional.gelu(
            self.encoder.conv2(functional.gelu(self.encoder.conv1(self.log_mel(samples))))
        ).transpose(1, 2)
        outputs = [states + self.encoder.positions[: states.shape[1]]]
        for layer in self.encoder.layers:
            outputs.append(layer(outputs[-1]))
        return outputs[1:]

    def forward(self, samples: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        outputs = self.layers(samples)
        early = torch.cat(outputs[:_STATISTICS_LAYERS], dim=2)
        heard, token = self.encoder.layer_norm(outputs[-1]), self.start.expand(samples.shape[0], 1, -1)
        for layer in self.decoder.layers:
            token = layer(token, heard)
        logits = self.decoder.layer_norm(token[:, 0]) @ self.first_tokens.T
        english, speech = logits[:, :-1].softmax(dim=1)[:, :1], 1 - logits.softmax(dim=1)[:, -1:]
        return torch.cat([early.mean(dim=1), early.std(dim=1)], dim=1), outputs[_FRAMES_LAYER - 1], english, speech


def _convert(checkpoint: Path, path: Path) -> None:
    example, varying = {"samples": torch.zeros(1, 16_000)}, {"samples": [1], "frames": [1]}
    export_onnx(
        WhisperFeatures(checkpoint), example, ["statistics", "frames", "english", "speech"], path, varying=varying
    )


CONVERSIONS = {WHISPER_BASE.conversion: _convert}
