"""Crops of the suspect face, with a heat map in which each network counts as it did in the score."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.detectors.evidence import Case, Figure, grad_cam, token_saliency
from deepsift.transforms.detectors.face.scoring import CLOSE_UP_SIGNALS
from deepsift.transforms.detectors.face.views import close_up_square
from deepsift.transforms.perception.faces.crops import FACE_PIXELS, face_crop, face_square
from deepsift.transforms.verdicts.policy import Rule

_TRANSFORMER_OUTPUTS = {"face_transformer": 0, "face_transformer_decoded": 1}
# The layer of the track network that reads the encoder. The GRU follows the weighting's logits.
_TRACK_LAYERS = {"face_weighting": "logit", "face_weighting_decoded": "decoded", "face_gru": "logit"}


def figures(case: Case) -> list[Figure]:
    def draw(image: Image) -> tuple[Image, Array | None] | None:
        if (landmarks := case.face_in(image)) is None:
            return None
        crop = face_crop(image, landmarks)
        if not case.network:
            return crop, None
        return crop, heat_map(crop, case.rule, case.network) + close_up_heat(image, landmarks, case.rule, case.network)

    return list(case.frames(draw))


def heat_map(crop: Image, rule: Rule, network: Callable[[str], Any]) -> Array:
    heat = np.zeros(crop.shape[:2], np.float32)
    for signal, weight in rule.weights.items():
        share = weight / sum(rule.weights.values())
        if share and signal in _TRANSFORMER_OUTPUTS:
            heat += share * token_saliency(network("face_transformer"), crop, _TRANSFORMER_OUTPUTS[signal])
        elif share and signal in _TRACK_LAYERS:
            heat += share * grad_cam(
                network("face_encoder"), getattr(network("face_track"), _TRACK_LAYERS[signal]), crop
            )
    return heat


def close_up_heat(image: Image, landmarks: Array, rule: Rule, network: Callable[[str], Any]) -> Array:
    """The close-up's share, at its place in the face's crop."""
    weights = {signal: rule.weights.get(name, 0) for name, pair in CLOSE_UP_SIGNALS.items() for signal in pair}
    share = sum(weights.values()) / 2 / sum(rule.weights.values())
    if not share or not (square := close_up_square(landmarks)):
        return np.zeros((FACE_PIXELS, FACE_PIXELS), np.float32)
    mirrored = heat_map(square.cut(image, FACE_PIXELS)[:, ::-1].copy(), Rule(weights), network)
    corners = np.array([[0, 0], [1, 0], [0, 1]], np.float32) * FACE_PIXELS
    placed = face_square(landmarks).points_in_crop(square.points_in_picture(corners, FACE_PIXELS), FACE_PIXELS)
    return share * cv2.warpAffine(mirrored[:, ::-1], cv2.getAffineTransform(corners, placed), (FACE_PIXELS,) * 2)
