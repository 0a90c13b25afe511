"""Looking closely at an upload once, and keeping all that any head would be given."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deepsift.serving.backend import InProcessBackend, Tensors
from deepsift.serving.bundle import Bundle
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.common.record import MediaType, Span
from deepsift.transforms.common.signals import logit_of, signals_from
from deepsift.transforms.common.timing import StageTimes
from deepsift.transforms.detectors.analysis import analyse
from deepsift.transforms.detectors.heads import HEADS, learnt
from deepsift.transforms.detectors.interface import detector_named
from deepsift.transforms.media.decoder import Decoder, Media

LIMITS = Limits(duration_seconds=12)


@dataclass(frozen=True)
class Described:
    """One upload."""

    is_still: bool
    spans: list[Span]  # as the bundle gives them
    features: list[Array]  # of each span


def detectors_with_heads(bundle: Bundle) -> list[str]:
    """Those that can take one, whether or not the bundle has it."""
    return [name for name in bundle.policy if learnt(name) in detector_named(name).signals]


def with_logit(span: Span, logit: float | None) -> Span:
    """With this as its head's signal, or without any."""
    name = learnt(span.branch)
    others = [signal for signal in span.signals if signal.name != name]
    return replace(span, signals=others + signals_from(**{name: logit}))


class Describer:
    """Threads may share one."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._models, self.decoder = bundle, InProcessBackend(bundle), Decoder(LIMITS)

    def describe(self, path: Path) -> Described | None:
        """None if it cannot be decoded."""
        try:
            with path.open("rb") as file:
                return self.decoder.run(file, self._described)
        except UploadError:
            return None

    def _described(self, media: Media) -> Described:
        names, models = detectors_with_heads(self._bundle), _Recorder(self._models)
        settings = {**self._bundle.settings, HEADS: names}
        found = analyse(media, [detector_named(n)(models, settings) for n in names], models, LIMITS, StageTimes())
        spans, features = [], []
        for span, signal in [(each, signal) for each in found.spans for signal in each.signals]:
            if signal.name == learnt(span.branch):
                given, has_head = models.given[-round(logit_of(signal.score))], signal.name in self._bundle.weights
                logit = self._models.run(signal.name, features=given)["logit"].item() if has_head else None
                spans.append(with_logit(span, logit))
                features.append(given[0])
        return Described(found.media_type == MediaType.IMAGE, spans, features)


class _Recorder:
    """Stands in for every head. It answers with minus the number of the call, which thus turns up in the right span."""

    def __init__(self, models: InProcessBackend) -> None:
        self._models, self.load, self.take_retries = models, models.load, models.take_retries
        self.given: list[Array] = []

    def run(self, model: str, /, **inputs: NDArray[Any]) -> Tensors:
        if not model.endswith(learnt("")):
            return self._models.run(model, **inputs)
        self.given.append(inputs["features"])
        return {"logit": np.array([[1.0 - len(self.given)]])}
