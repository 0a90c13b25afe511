"""The lip branch: follows the largest faces through every frame in which something is said."""

import collections
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from deepsift.serving.backend import Backend, Tensors
from deepsift.transforms.arrays import Array
from deepsift.transforms.detectors.lip.judge import Footage, Judgement, MouthView, find_speaker, judge
from deepsift.transforms.detectors.lip.mouth import why_unusable
from deepsift.transforms.detectors.lip.synchrony import MAX_OFFSET_SECONDS
from deepsift.transforms.detectors.lip.voice import Utterance, utterance_of
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces.locate import follow_face
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.speech.windows import SpeechWindow
from deepsift.transforms.results.record import Abstention, Branch, Segment, Span
from deepsift.transforms.signals import sigmoid

_FOLLOWED_FACES = 3
_MARGIN_SECONDS = MAX_OFFSET_SECONDS + 0.1
_MIN_FRAME_SECONDS = 0.031  # about 30 frames a second are enough
_NO_SPEAKER = "no_visible_speaker"


class LipBranch:
    """Hear all of the speech first. Then show it the faces of each search, and every frame."""

    def __init__(self, models: Backend, settings: Mapping[str, Any]) -> None:
        self._models, self._settings = models, settings
        self._ahead: collections.deque[Utterance] = collections.deque()
        self._followed: dict[Track, Array] = {}
        self._views: dict[Track, list[MouthView]] = collections.defaultdict(list)
        self._judged: list[tuple[Track, float, float, Judgement]] = []
        self._obstacles: collections.Counter[str] = collections.Counter()
        self._last_seconds = self._crowded_at = -1.0

    def hear(self, window: SpeechWindow, encoded: Tensors) -> None:
        self._ahead.append(utterance_of(window, encoded, self._models))

    def take_faces(self, seconds: float, largest_first: Mapping[Track, Array]) -> None:
        obstacles = {track: why_unusable(landmarks) for track, landmarks in largest_first.items()}
        usable = [(track, largest_first[track]) for track, obstacle in obstacles.items() if not obstacle]
        self._followed = dict(usable[:_FOLLOWED_FACES])
        if len(usable) > _FOLLOWED_FACES:
            self._crowded_at = seconds
        if obstacles:
            self._obstacles[_NO_SPEAKER if usable else next(iter(obstacles.values())) or _NO_SPEAKER] += 1

    def watch(self, seconds: float, picture: Picture) -> None:
        while self._ahead and seconds > self._ahead[0].seconds[-1] + _MARGIN_SECONDS:
            self._judge_next()
        if not self._followed or seconds - self._last_seconds < _MIN_FRAME_SECONDS or not self._is_spoken(seconds):
            return
        self._last_seconds = seconds
        for track, earlier in list(self._followed.items()):
            landmarks = follow_face(picture, earlier)
            if landmarks is None:
                del self._followed[track]
            else:
                self._followed[track] = landmarks
                self._views[track].append(MouthView.of(seconds, picture, landmarks))

    def finish(self) -> None:
        while self._ahead:
            self._judge_next()

    def spans(self, numbers: Mapping[Track, int]) -> list[Span]:
        return [
            Span(Branch.LIP, numbers.get(track), start, end, found.signals) for track, start, end, found in self._judged
        ]

    @property
    def reason(self) -> str | None:
        """Why there is no span."""
        return None if self._judged else max(self._obstacles, key=self._obstacles.__getitem__, default=_NO_SPEAKER)

    @property
    def segments(self) -> list[Segment]:
        misses = [miss for *_, found in self._judged for miss in found.misses]
        return [
            Segment(Branch.LIP, miss.start_seconds, miss.end_seconds, sigmoid(miss.logit), "lip_closure")
            for miss in misses
        ]

    @property
    def signal_abstentions(self) -> list[Abstention]:
        """The signals that judged none of the spans."""
        given = {signal.name for *_, found in self._judged for signal in found.signals}
        reasons = {name: reason for *_, found in self._judged for name, reason in found.abstentions.items()}
        return [Abstention(Branch.LIP, reason, name) for name, reason in reasons.items() if name not in given]

    def _is_spoken(self, seconds: float) -> bool:
        return any(
            np.abs(utterance.seconds - seconds).min() <= _MARGIN_SECONDS
            for utterance in itertools.islice(self._ahead, 2)
        )

    def _judge_next(self) -> None:
        utterance = self._ahead.popleft()
        tracks, faces = list(self._views), [Footage(views) for views in self._views.values()]
        speaker = find_speaker(utterance, faces)
        # In a crowd, a voice that fits none of the followed faces may well belong to another.
        if speaker and (speaker[1].fits or self._crowded_at < utterance.seconds[0]):
            index, match = speaker
            found = judge(utterance, faces[index], match, self._models, self._settings)
            self._judged.append((tracks[index], float(utterance.seconds[0]), float(utterance.seconds[-1]), found))
        needed_from = self._ahead[0].seconds[0] - _MARGIN_SECONDS if self._ahead else np.inf
        for track in tracks:
            self._views[track] = [view for view in self._views[track] if view.seconds >= needed_from]
            if not self._views[track]:
                del self._views[track]
