"""Crops of the suspect face, with a heat map in which each network counts as it did in the score."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.detectors.evidence import Case, Figure, grad_cam, token_saliency
from deepsift.transforms.perception.faces.crops import face_crop
from deepsift.transforms.verdicts.policy import Cue

_TRANSFORMER_OUTPUTS = {"face_transformer": 0, "face_transformer_decoded": 1}
# The layer of the track network that reads the encoder. The GRU follows the weighting's logits.
_TRACK_LAYERS = {"face_weighting": "logit", "face_weighting_decoded": "decoded", "face_gru": "logit"}


def figures(case: Case) -> list[Figure]:
    def draw(image: Image) -> tuple[Image, Array | None] | None:
        if (landmarks := case.face_in(image)) is None:
            return None
        crop = face_crop(image, landmarks)
        return crop, heat_map(crop, case.cue, case.network) if case.network else None

    return list(case.frames(draw))


def heat_map(crop: Image, cue: Cue, network: Callable[[str], Any]) -> Array:
    heat = np.zeros(crop.shape[:2], np.float32)
    for signal, weight in cue.weights.items():
        share = weight / sum(cue.weights.values())
        if share and signal in _TRANSFORMER_OUTPUTS:
            heat += share * token_saliency(network("face_transformer"), crop, _TRANSFORMER_OUTPUTS[signal])
        elif share and signal in _TRACK_LAYERS:
            heat += share * grad_cam(
                network("face_encoder"), getattr(network("face_track"), _TRACK_LAYERS[signal]), crop
            )
    return heat
