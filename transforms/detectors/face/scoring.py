"""The face networks, on successive crops of one face."""

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.arrays import Array
from deepsift.transforms.results.record import Signal
from deepsift.transforms.signals import signals_from

SPAN_CROPS = 12

_BATCH = 4
_TRANSFORMER_CROPS = 2  # each costs five times as much as in the encoder


def score_crops(crops: Array, models: Backend) -> list[Signal]:
    batches = (crops[start : start + _BATCH] for start in range(0, len(crops), _BATCH))
    features = np.concatenate([models.run("face_encoder", crops=batch)["features"] for batch in batches])
    logits = models.run("face_track", features=features[None])
    few = [part[len(part) // 2] for part in np.array_split(crops, min(_TRANSFORMER_CROPS, len(crops)))]
    return signals_from(
        face_weighting=logits["weighted"].item(),
        face_gru=logits["recurrent"].item(),
        face_transformer=models.run("face_transformer", crops=np.stack(few))["logit"].mean().item(),
    )
