"""The face networks, on successive crops of one face."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import Signal
from deepsift.transforms.common.signals import GENUINE_LEVEL, signals_from
from deepsift.transforms.detectors.heads import head_logits

SPAN_CROPS = 12
TRANSFORMER_CROPS = 2  # of a span; each costs three times as much as in the encoder
# Each is the mean of what these signals would be for the close-ups.
CLOSE_UP_SIGNALS = {
    "face_close_up": ("face_weighting", "face_transformer"),
    "face_close_up_decoded": ("face_weighting_decoded", "face_transformer_decoded"),
}

# A bundle that was trained without reconstructions gives no `_decoded` signal.
TRANSFORMER_SIGNALS = ("face_transformer", "face_transformer_decoded")
_TRACK_SIGNALS = {"weighted": "face_weighting", "recurrent": "face_gru", "decoded": "face_weighting_decoded"}
_BATCH = 4


def score_crops(
    crops: Array,
    models: Backend,
    settings: Mapping[str, Any],
    transformed: int = TRANSFORMER_CROPS,
    face_pixels: float = math.inf,
) -> list[Signal]:
    """A small face counts by its area: enlarged to a crop, a clean one is as smooth as a forgery."""
    logits = _logits(crops, models, settings, transformed)
    if face_pixels < (full_pixels := settings.get("face_full_pixels", 0)):
        for name in logits.keys() & {*_TRACK_SIGNALS.values(), *TRANSFORMER_SIGNALS}:
            logits[name] = GENUINE_LEVEL + (logits[name] - GENUINE_LEVEL) * (face_pixels / full_pixels) ** 2
    return signals_from(**logits)


def score_close_ups(crops: Array, models: Backend, settings: Mapping[str, Any]) -> list[Signal]:
    """A network's mistakes on a genuine face seldom recur at another scale and mirrored, but a forger's traces do."""
    logits = _logits(crops[:, :, ::-1].copy(), models, settings, TRANSFORMER_CROPS)
    return signals_from(
        **{
            name: (logits[first] + logits[second]) / 2
            for name, (first, second) in CLOSE_UP_SIGNALS.items()
            if first in logits and second in logits
        }
    )


def _logits(crops: Array, models: Backend, settings: Mapping[str, Any], transformed: int) -> dict[str, float]:
    batches = (crops[start : start + _BATCH] for start in range(0, len(crops), _BATCH))
    features = np.concatenate([models.run("face_encoder", crops=batch)["features"] for batch in batches])
    logits = models.run("face_track", features=features[None])
    if not transformed:
        families = np.empty(0)
    elif settings.get("face_pooling") == "least":
        # A blink or a blur can make one genuine crop look forged. The halves of a long span may show different shots.
        halves = np.array_split(crops, 2 if len(crops) > SPAN_CROPS else 1)
        families = np.mean([_transformer_logits(half, models, transformed).min(axis=0) for half in halves], axis=0)
    else:
        families = _transformer_logits(crops, models, transformed).mean(axis=0)
    return {
        **{_TRACK_SIGNALS[output]: logit.item() for output, logit in logits.items()},
        **dict(zip(TRANSFORMER_SIGNALS, families.tolist(), strict=False)),
        **head_logits("face", features, models, settings),
    }


def _transformer_logits(crops: Array, models: Backend, most: int) -> Array:
    few = [part[len(part) // 2] for part in np.array_split(crops, min(most, len(crops)))]
    return models.run("face_transformer", crops=np.stack(few))["logit"]
