"""What a detector is: a few optional hooks that turn what is perceived into signals."""

import collections
import importlib.util
import pkgutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from deepsift.serving.backend import Backend
from deepsift.serving.errors import ModelError
from deepsift.transforms import detectors
from deepsift.transforms.common.record import Abstention, Fact, Record, Segment, Signal, Span
from deepsift.transforms.detectors.attention import Attention
from deepsift.transforms.media.values import Sound
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.file import UploadFile
from deepsift.transforms.perception.scenes import Scene
from deepsift.transforms.perception.speech.listener import Speech
from deepsift.transforms.perception.summary import Perceived

if TYPE_CHECKING:
    from deepsift.transforms.detectors.evidence import Case, Figure

_classes: dict[str, type["Detector"]] = {}


@dataclass(frozen=True)
class Explanation:
    """For a moderator. `finding` completes "Flagged because", and `other_causes` is a full sentence."""

    finding: str
    other_causes: str


class Cost(NamedTuple):
    """In core-seconds for each, as timed by running one detector alone."""

    sound_second: float = 0.0
    video_second: float = 0.0
    megapixel_second: float = 0.0
    still: float = 0.0


@dataclass(frozen=True)
class Findings:
    spans: Sequence[Span] = ()
    abstentions: Sequence[Abstention] = ()
    facts: Sequence[Fact] = ()
    events: Sequence[Segment] = ()  # times that one signal marks, whatever the verdict


class FirstLook:
    """A detector's cheap signals in one burst of frames. They choose what `on_frame` gets, and never flag."""

    def __init__(self, detector: "Detector") -> None:
        self.models, self.settings, self.obstacles = detector.models, detector.settings, detector.obstacles

    def on_frame(self, scene: Scene) -> None:
        """Each frame of the burst. Two are sampled."""

    def finish(self) -> Mapping[Track | None, list[Signal]]:
        """By face, or under None for the whole picture."""
        return {}


class Detector:
    """One instance judges one upload. It knows no threshold and no other detector.

    The hooks are called in the order below: all sound comes before the first frame. Sound or pictures
    are decoded only if a running detector overrides a hook that needs them.
    """

    branch: ClassVar[str]
    explanation: ClassVar[Explanation]  # of a flag whose reason is not known
    reasons: ClassVar[Mapping[str, Explanation]] = {}  # by the name of the policy's rule
    signals: ClassVar[Mapping[str, str]] = {}  # what each measures
    facts: ClassVar[Mapping[str, str]] = {}  # what each states
    units: ClassVar[Mapping[str, str]] = {}  # of the facts that are numbers
    raising_facts: ClassVar[Mapping[Fact, str]] = {}  # that raise an upload in the queue, with the reason that says why
    # By reason: the lowest mean logit that may flag, for rare genuine uploads that a sample of labels would miss.
    floors: ClassVar[Mapping[str, float]] = {}
    image_floors: ClassVar[Mapping[str, float]] = {}
    networks: ClassVar[tuple[str, ...]] = ()  # of the bundle, which a stream loads before its first upload
    looks_at_faces: ClassVar[bool] = False
    cost: ClassVar[Cost] = Cost()  # beyond decoding and perception, which detectors share
    switches: ClassVar[tuple[str, ...]] = ()  # the keys of `settings` that a scan may turn on
    costly_signals: ClassVar[Collection[str]] = ()  # those that a first look leaves out
    preprocessing_version: ClassVar[int] = 0  # raise it with any change in the detector's folder that moves a signal

    def __init_subclass__(cls) -> None:
        _classes[cls.branch] = cls

    def __init__(self, models: Backend, settings: Mapping[str, Any]) -> None:
        self.models, self.settings = models, settings
        self.attention = Attention()  # a scan that is not thorough replaces it before the first hook
        self.obstacles: collections.Counter[str] = collections.Counter()  # how often each kept it from judging

    def on_file(self, file: UploadFile) -> None:
        """The upload's header and bytes."""

    def on_sound(self, sound: Sound, stream: int) -> None:
        """A few seconds of unbroken sound, pauses and all."""

    def on_speech(self, speech: Speech) -> None:
        """About four seconds of speech, without its pauses."""

    def first_look(self) -> FirstLook:
        """A new one for each burst of a video, unless the scan is thorough."""
        return FirstLook(self)

    def on_frame(self, scene: Scene) -> None:
        """Every frame of every picture track, or of the stretches that first looks chose. A still has one."""

    def finish(self, perceived: Perceived) -> Findings:
        raise NotImplementedError

    @property
    def commonest_obstacle(self) -> str | None:
        return max(self.obstacles, key=self.obstacles.__getitem__, default=None)

    @classmethod
    def overrides(cls, *hooks: str) -> bool:
        return any(getattr(cls, hook) is not getattr(Detector, hook) for hook in hooks)

    @classmethod
    def abstain(cls, reason: str | None) -> list[Abstention]:
        return [Abstention(cls.branch, reason)] if reason else []

    @classmethod
    def describe_signal(cls, name: str) -> str:
        return cls.signals.get(name, "")

    @classmethod
    def caveats(cls, record: Record) -> list[str]:  # noqa: ARG003
        """Sentences on what makes this detector's flag on this upload less sure."""
        return []

    @classmethod
    def figures(cls, case: "Case") -> list["Figure"]:
        """Pictures of the evidence, made from the original upload by the `evidence` module of the detector's folder."""
        folder = f"{detectors.__name__}.{cls.branch}"
        if not cls.__module__.startswith(f"{folder}.") or not importlib.util.find_spec(f"{folder}.evidence"):
            return []
        return list(importlib.import_module(f"{folder}.evidence").figures(case))


def shipped_detectors() -> list[str]:
    return [folder.name for folder in pkgutil.iter_modules(detectors.__path__) if folder.ispkg]


def known_detectors() -> dict[str, type[Detector]]:
    """Each folder's detector, and any other subclass that has been imported, by name."""
    for name in shipped_detectors():
        if name not in _classes:
            importlib.import_module(f"{detectors.__name__}.{name}.detector")
    return dict(sorted(_classes.items()))


def detector_named(detector: str) -> type[Detector]:
    if detector not in (known := known_detectors()):
        raise ModelError(f"this release has no {detector} detector; upgrade deepsift")
    return known[detector]
