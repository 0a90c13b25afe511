"""Affect: the distance between the embeddings of a face and of its voice."""

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.detectors.lip.motion import Motion
from deepsift.transforms.detectors.lip.synchrony import standardised
from deepsift.transforms.detectors.lip.voice import Utterance

_EVEN_DISTANCE, _LOGITS_PER_DISTANCE = 0.75, 8


def face_inputs(motion: Motion, steps: Array) -> Array:
    """Steps × (how each measure moves, and where it stands)."""
    return np.hstack([standardised(motion.changes[steps]), 5 * motion.measures[steps]]).astype(np.float32)


def affect_logits(utterance: Utterance, motion: Motion, offset_seconds: float, models: Backend) -> dict[str, float]:
    """One for the modality embedders, and one for the emotion embedders where the bundle has them."""
    seen, steps = motion.steps_at(utterance.seconds + offset_seconds)
    logits = {}
    for kind, of_face in models.run("face_embedder", measures=face_inputs(motion, steps)[None]).items():
        of_voice = utterance.embeddings[kind]
        distance = 1 - (of_face[0] * (of_voice[seen] if of_voice.ndim == 2 else of_voice)).sum(axis=-1).mean()
        logits[f"lip_{kind}"] = _LOGITS_PER_DISTANCE * (float(distance) - _EVEN_DISTANCE)
    return logits
