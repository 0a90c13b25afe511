"""Heads: linear probes on a detector's features, which `deepsift train` fits to a platform's own decisions."""

from collections.abc import Mapping
from typing import Any

from deepsift.serving.backend import Backend
from deepsift.transforms.common.arrays import Array

HEADS = "heads"  # the setting that lists the detectors which have one
OTHER_CAUSES = "Genuine uploads from the same app or source as those forgeries can resemble them too."


def learnt(detector: str) -> str:
    """The name of a detector's head, of its signal and of the rule that weighs it."""
    return f"{detector}_learnt"


def head_logits(detector: str, features: Array, models: Backend, settings: Mapping[str, Any]) -> dict[str, float]:
    """Of one span, from batch × features. Empty unless the bundle has that head."""
    if detector not in settings.get(HEADS, ()):
        return {}
    name = learnt(detector)
    return {name: models.run(name, features=features.mean(axis=0, keepdims=True))["logit"].item()}
