"""The lip detector: follows the largest faces through every frame in which something is said."""

import collections
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.arrays import Array
from deepsift.transforms.detectors.interface import Detector, Explanation, Findings
from deepsift.transforms.detectors.lip.judge import Footage, Judgement, MouthView, find_speaker, judge
from deepsift.transforms.detectors.lip.mouth import why_unusable
from deepsift.transforms.detectors.lip.synchrony import MAX_OFFSET_SECONDS
from deepsift.transforms.detectors.lip.voice import step_seconds, utterance_of
from deepsift.transforms.perception.faces.locate import follow_face
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.file import UploadFile
from deepsift.transforms.perception.scenes import Scene
from deepsift.transforms.perception.speech.listener import Speech
from deepsift.transforms.perception.speech.spool import SpeechSpool
from deepsift.transforms.perception.summary import Perceived
from deepsift.transforms.results.record import Abstention, Segment, Span
from deepsift.transforms.signals import sigmoid

if TYPE_CHECKING:
    from deepsift.transforms.detectors.evidence import Case, Figure

_FOLLOWED_FACES = 3
_MARGIN_SECONDS = MAX_OFFSET_SECONDS + 0.1
_MIN_FRAME_SECONDS = 0.031  # about 30 frames a second are enough
_NO_SPEAKER = "no_visible_speaker"


class LipDetector(Detector):
    """Each picture track is judged against the first sound track that holds speech."""

    branch = "lip"
    explanation = Explanation(
        "the mouth looks regenerated or does not move with the speech",
        "Honest dubbing, or narration over someone else who talks, looks the same.",
    )
    reasons: ClassVar = {
        "mouth_regenerated": Explanation(
            "the mouth looks redrawn, and flickers against the rest of the face",
            "Hard compression and filters that follow the face can look the same.",
        ),
        "sound_misfits_lips": Explanation(
            "the lips do not move with the speech",
            "An honest dub, a voice-over or badly delayed sound is the usual cause.",
        ),
    }
    signals: ClassVar = {
        "lip_look": "Look of the mouth, over all sub-models",
        "lip_flicker": "Mouth changes between frames more than its movement explains",
        "lip_sync": "Lips out of step with the speech",
        "lip_closure": "Lips left open at M, B or P",
        "lip_modality": "Distance between face and voice",
        "lip_emotion": "Distance between the emotions of face and voice",
    }

    def __init__(self, models: Backend, settings: Mapping[str, Any]) -> None:
        super().__init__(models, settings)
        self._spool = SpeechSpool()
        self._spoken: list[Array] = []  # the times of each spooled window's steps
        self._has_pictures = False
        self._sound_stream: int | None = None
        self._picture_stream = self._next_window = 0
        self._followed: dict[Track, Array] = {}
        self._views: dict[Track, list[MouthView]] = collections.defaultdict(list)
        self._judged: list[tuple[Track, Array, Judgement]] = []
        self._obstacles: collections.Counter[str] = collections.Counter()
        self._last_seconds = self._crowded_at = -1.0

    def on_file(self, file: UploadFile) -> None:
        self._has_pictures = bool(file.header.video_tracks)

    def on_speech(self, speech: Speech) -> None:
        if self._has_pictures and self._sound_stream in (None, speech.stream):
            self._sound_stream = speech.stream
            self._spool.add(speech)
            self._spoken.append(step_seconds(speech.window, speech.encoded))

    def on_frame(self, scene: Scene) -> None:
        if scene.stream != self._picture_stream:
            self._judge_until(np.inf)
            self._picture_stream, self._next_window, self._followed = scene.stream, 0, {}
            self._last_seconds = self._crowded_at = -1.0
        if scene.is_sampled:
            self._choose_faces(scene)
        seconds = scene.seconds
        self._judge_until(seconds)
        if not self._followed or seconds - self._last_seconds < _MIN_FRAME_SECONDS or not self._is_spoken(seconds):
            return
        self._last_seconds = seconds
        for track, earlier in list(self._followed.items()):
            landmarks = follow_face(scene.picture, earlier)
            if landmarks is None:
                del self._followed[track]
            else:
                self._followed[track] = landmarks
                self._views[track].append(MouthView.of(seconds, scene.picture, landmarks))

    def finish(self, perceived: Perceived) -> Findings:
        self._judge_until(np.inf)
        self._spool.close()
        spans = [
            Span(
                self.branch,
                perceived.track_numbers.get(track),
                float(seconds[0]),
                float(seconds[-1]),
                found.signals,
                found.judged_seconds,
                track.stream,
            )
            for track, seconds, found in self._judged
        ]
        misses = [
            Segment(self.branch, miss.start_seconds, miss.end_seconds, sigmoid(miss.logit), "lip_closure")
            for *_, found in self._judged
            for miss in found.misses
        ]
        return Findings(spans, self._abstentions(perceived), events=misses)

    @classmethod
    def describe_signal(cls, name: str) -> str:
        if name.startswith("lip_look_"):
            return f"Look of the mouth at “{name.removeprefix('lip_look_')}”"
        if name.startswith("lip_method_"):
            return f"If forged, then by {name.removeprefix('lip_method_')}"
        return super().describe_signal(name)

    @classmethod
    def figures(cls, case: "Case") -> list["Figure"]:
        from deepsift.transforms.detectors.lip.evidence import figures

        return figures(case)

    def _abstentions(self, perceived: Perceived) -> list[Abstention]:
        """Why there is no span, or else the signals that judged none of the spans."""
        if not self._judged:
            missing = perceived.why_no_picture or perceived.why_no_sound or perceived.why_no_face
            commonest = max(self._obstacles, key=self._obstacles.__getitem__, default=_NO_SPEAKER)
            return self.abstain(missing or perceived.why_no_speech or commonest)
        given = {signal.name for *_, found in self._judged for signal in found.signals}
        reasons = {name: reason for *_, found in self._judged for name, reason in found.abstentions.items()}
        return [Abstention(self.branch, reason, name) for name, reason in reasons.items() if name not in given]

    def _choose_faces(self, scene: Scene) -> None:
        obstacles = {track: why_unusable(landmarks) for track, landmarks in scene.faces.items()}
        usable = [(track, scene.faces[track]) for track, obstacle in obstacles.items() if not obstacle]
        self._followed = dict(usable[:_FOLLOWED_FACES])
        if len(usable) > _FOLLOWED_FACES:
            self._crowded_at = scene.seconds
        if obstacles:
            self._obstacles[_NO_SPEAKER if usable else next(iter(obstacles.values())) or _NO_SPEAKER] += 1

    def _ahead(self, count: int) -> list[Array]:
        return self._spoken[self._next_window : self._next_window + count]

    def _is_spoken(self, seconds: float) -> bool:
        return any(np.abs(spoken - seconds).min() <= _MARGIN_SECONDS for spoken in self._ahead(2))

    def _judge_until(self, seconds: float) -> None:
        while (ahead := self._ahead(2)) and seconds > ahead[0][-1] + _MARGIN_SECONDS:
            if self._views:
                self._judge(self._spool[self._next_window])
            self._next_window += 1
            needed_from = ahead[1][0] - _MARGIN_SECONDS if ahead[1:] else np.inf
            for track in list(self._views):
                self._views[track] = [view for view in self._views[track] if view.seconds >= needed_from]
                if not self._views[track]:
                    del self._views[track]

    def _judge(self, speech: Speech) -> None:
        utterance = utterance_of(speech, self.models)
        tracks, faces = list(self._views), [Footage(views) for views in self._views.values()]
        speaker = find_speaker(utterance, faces)
        # In a crowd, a voice that fits none of the followed faces may well belong to another.
        if speaker and (speaker[1].fits or self._crowded_at < utterance.seconds[0]):
            index, match = speaker
            found = judge(utterance, faces[index], match, self.models, self.settings["lips"])
            self._judged.append((tracks[index], utterance.seconds, found))
