"""The lip detector: follows the largest faces through every frame in which something is said."""

import bisect
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import Abstention, Fact, Segment, Span
from deepsift.transforms.common.signals import sigmoid
from deepsift.transforms.detectors.interface import Cost, Detector, Explanation, Findings, FirstLook
from deepsift.transforms.detectors.lip.facts import sound_facts
from deepsift.transforms.detectors.lip.first_look import LipFirstLook
from deepsift.transforms.detectors.lip.follow import NO_SPEAKER, MouthFollower
from deepsift.transforms.detectors.lip.judge import Footage, Judgement, find_speaker, judge
from deepsift.transforms.detectors.lip.synchrony import MAX_OFFSET_SECONDS
from deepsift.transforms.detectors.lip.voice import utterance_of
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.file import UploadFile
from deepsift.transforms.perception.scenes import Scene
from deepsift.transforms.perception.speech.listener import Speech
from deepsift.transforms.perception.speech.spool import SpeechSpool
from deepsift.transforms.perception.summary import Perceived

_MARGIN_SECONDS = MAX_OFFSET_SECONDS + 0.1


class LipDetector(Detector):
    """Each picture track is judged against the first sound track that holds speech."""

    branch = "lip"
    networks = ("speech_encoder", "lip_predictor", "voice_embedder", "face_embedder", "mouth_encoder", "lip_sub_models")
    looks_at_faces = True
    costly_signals = ("lip_look", "lip_sync", "lip_closure", "lip_modality", "lip_emotion")
    cost = Cost(video_second=0.13, megapixel_second=0.015)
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
        "lip_look": "Look of the mouth",
        "lip_flicker": "Mouth changes between frames more than its movement explains",
        "lip_shimmer": "The mouth's shading jumps between frames, while it has little fine change",
        "lip_sync": "Lips out of step with the speech",
        "lip_closure": "Lips left open at M, B or P",
        "lip_modality": "The voice does not suit the face",
        "lip_emotion": "Face and voice show different emotions",
    }
    facts: ClassVar = {
        "sound_fits_lips": "Whether most of the speech moves with the lips",
        "sound_offset_seconds": "How late the sound is against the lips; negative if it is early",
    }
    units: ClassVar = {"sound_offset_seconds": "seconds"}
    raising_facts: ClassVar = {Fact("sound_fits_lips", "false"): "sound_misfits_lips"}

    def __init__(self, models: Backend, settings: Mapping[str, Any]) -> None:
        super().__init__(models, settings)
        self._spool = SpeechSpool()
        self._spoken: list[Array] = []  # the times of each spooled window's steps
        self._talking: set[Track] = set()
        self._has_pictures = False
        self._sound_stream: int | None = None
        self._picture_stream = self._next_window = 0
        self._follower = MouthFollower()
        self._offset_seconds = 0.0  # the last that fitted
        self._judged: list[tuple[Track, Array, Judgement]] = []

    def on_file(self, file: UploadFile) -> None:
        self._has_pictures = bool(file.header.video_tracks)

    def on_speech(self, speech: Speech) -> None:
        if self._has_pictures and self._sound_stream in (None, speech.stream):
            self._sound_stream = speech.stream
            self._spool.add(speech)
            self._spoken.append(speech.window.step_seconds)

    def first_look(self) -> FirstLook:
        return LipFirstLook(self, self._is_ever_spoken, self._talking) if self._spoken else FirstLook(self)

    def on_frame(self, scene: Scene) -> None:
        if scene.stream != self._picture_stream:
            self._judge_until(np.inf)
            self._picture_stream, self._next_window, self._follower = scene.stream, 0, MouthFollower()
        if scene.is_sampled and (obstacle := self._follower.choose(scene)):
            self.obstacles[obstacle] += 1
        self._judge_until(scene.seconds)
        if self._is_spoken(scene.seconds):
            self._follower.follow(scene)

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
        facts = sound_facts([found.match for *_, found in self._judged if "lip_sync" not in found.abstentions])
        return Findings(spans, self._abstentions(perceived), facts, misses)

    @classmethod
    def describe_signal(cls, name: str) -> str:
        if name.startswith("lip_look_"):
            return f"Look of the mouth at “{name.removeprefix('lip_look_')}”"
        if name.startswith("lip_method_"):
            return f"If forged, then by {name.removeprefix('lip_method_')}"
        return super().describe_signal(name)

    def _abstentions(self, perceived: Perceived) -> list[Abstention]:
        """Why there is no span, or else the signals that judged none of the spans."""
        if not self._judged:
            missing = perceived.why_no_picture or perceived.why_no_sound or perceived.why_no_face
            return self.abstain(missing or perceived.why_no_speech or self.commonest_obstacle or NO_SPEAKER)
        given = {signal.name for *_, found in self._judged for signal in found.signals}
        reasons = {name: reason for *_, found in self._judged for name, reason in found.abstentions.items()}
        return [Abstention(self.branch, reason, name) for name, reason in reasons.items() if name not in given]

    def _ahead(self, count: int) -> list[Array]:
        return self._spoken[self._next_window : self._next_window + count]

    def _is_spoken(self, seconds: float) -> bool:
        return any(np.abs(spoken - seconds).min() <= _MARGIN_SECONDS for spoken in self._ahead(2))

    def _is_ever_spoken(self, seconds: float) -> bool:
        at = bisect.bisect_left(self._spoken, seconds - _MARGIN_SECONDS, key=lambda spoken: spoken[-1])
        return any(np.abs(spoken - seconds).min() <= _MARGIN_SECONDS for spoken in self._spoken[at : at + 2])

    def _judge_until(self, seconds: float) -> None:
        while (ahead := self._ahead(2)) and seconds > ahead[0][-1] + _MARGIN_SECONDS:
            if self._follower.views:
                self._judge(self._spool[self._next_window])
            self._next_window += 1
            self._follower.forget_before(ahead[1][0] - _MARGIN_SECONDS if ahead[1:] else np.inf)

    def _judge(self, speech: Speech) -> None:
        utterance, views = utterance_of(speech, self.models), self._follower.views
        tracks, faces = list(views), [Footage(of_track) for of_track in views.values()]
        speaker = find_speaker(utterance, faces, self._offset_seconds)
        # In a crowd, a voice that fits none of the followed faces may well belong to another.
        if speaker and (speaker[1].fits or self._follower.unfollowed_at < utterance.seconds[0]):
            index, match = speaker
            found = judge(utterance, faces[index], match, self.models, self.settings["lips"])
            self._judged.append((tracks[index], utterance.seconds, found))
            self._offset_seconds = match.offset_seconds if match.fits else self._offset_seconds
