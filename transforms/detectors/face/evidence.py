"""Crops of the suspect face, with a heat map in which each network counts as it did in the score."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.detectors.evidence import Case, Figure, grad_cam
from deepsift.transforms.perception.faces.crops import face_crop
from deepsift.transforms.verdicts.policy import Cue

# By signal: the encoder, and the network, layer and output that read it. The GRU follows the weighting's logits.
_NETWORKS = {
    "face_transformer": ("face_transformer", "face_transformer", "logit", 0),
    "face_transformer_decoded": ("face_transformer", "face_transformer", "logit", 1),
    "face_weighting": ("face_encoder", "face_track", "logit", 0),
    "face_weighting_decoded": ("face_encoder", "face_track", "decoded", 0),
    "face_gru": ("face_encoder", "face_track", "logit", 0),
}


def figures(case: Case) -> list[Figure]:
    def draw(image: Image) -> tuple[Image, Array | None] | None:
        if (landmarks := case.face_in(image)) is None:
            return None
        crop = face_crop(image, landmarks)
        return crop, heat_map(crop, case.cue, case.network) if case.network else None

    return list(case.frames(draw))


def heat_map(crop: Image, cue: Cue, network: Callable[[str], Any]) -> Array:
    heat = np.zeros(crop.shape[:2], np.float32)
    for signal, (encoder, head, layer, output) in _NETWORKS.items():
        if weight := cue.weights.get(signal):
            heat += (
                weight
                / sum(cue.weights.values())
                * grad_cam(network(encoder), getattr(network(head), layer), crop, output)
            )
    return heat
