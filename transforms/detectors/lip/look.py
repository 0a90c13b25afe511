"""The look of the mouth: one sub-model for each chosen viseme, on four frames around an onset."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.perception.speech.phonemes import Phone

ONSET_FRAMES = 4

_MAX_REACH_SECONDS = 0.25


def frames_around(onset_seconds: float, seconds: Array) -> slice | None:
    """Two frames before the onset and two after it, if the face was in view for them."""
    first = int(np.searchsorted(seconds, onset_seconds)) - ONSET_FRAMES // 2
    frames = slice(first, first + ONSET_FRAMES)
    in_view = (
        first >= 0
        and frames.stop <= len(seconds)
        and np.abs(seconds[frames] - onset_seconds).max() <= _MAX_REACH_SECONDS
    )
    return frames if in_view else None


def onset_crops(
    phones: Iterable[Phone], offset_seconds: float, seconds: Array, crops: Sequence[Image], visemes: Sequence[str]
) -> dict[str, Array]:
    """For each viseme, the crops at its longest phone: the one least likely to be misheard."""
    chosen = {}
    for phone in sorted(phones, key=lambda phone: phone.end_seconds - phone.start_seconds):
        if phone.viseme in visemes and (frames := frames_around(phone.start_seconds + offset_seconds, seconds)):
            chosen[phone.viseme] = frames
    return {viseme: np.stack(crops[frames]) for viseme, frames in chosen.items()}


def look_logits(crops: Mapping[str, Array], settings: Mapping[str, Any], models: Backend) -> dict[str, float]:
    """Each sub-model's logit, their mean as `lip_look`, and the odds of each method that the bundle can name."""
    features = np.stack([models.run("mouth_encoder", crops=frames)["features"] for frames in crops.values()])
    outputs = models.run("lip_sub_models", features=features)
    logits = {
        f"lip_look_{viseme}": float(row[settings["visemes"].index(viseme)])
        for viseme, row in zip(crops, outputs["logits"], strict=True)
    }
    methods = (
        zip(settings["methods"], outputs["methods"].mean(axis=0).clip(1e-6, 1 - 1e-6), strict=True)
        if settings["methods"]
        else ()
    )
    named = {f"lip_method_{method}": float(np.log(chance / (1 - chance))) for method, chance in methods}
    return {"lip_look": float(np.mean(list(logits.values()))), **logits, **named}
