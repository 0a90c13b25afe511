"""Talking clips: the largest face in every frame, beside the speech."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deepsift.serving.backend import Tensors
from deepsift.training.files import is_still, shared_decoder
from deepsift.training.forging.faces import Face, cut_out
from deepsift.training.labels import Example
from deepsift.training.speech.features import encoder
from deepsift.training.workspace import Workspace
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.detectors.lip.judge import Footage, MouthView
from deepsift.transforms.perception.faces.locate import follow_face, locate_faces
from deepsift.transforms.perception.speech.listener import encode
from deepsift.transforms.perception.speech.phonemes import Phone, find_phones
from deepsift.transforms.perception.speech.windows import MIN_SECONDS, SpeechWindow, speech_windows

_MAX_SECONDS = 6.0


@dataclass(frozen=True)
class TalkingClip:
    windows: list[SpeechWindow]
    seconds: Array
    faces: list[Face]


def talking_clip(path: Path) -> TalkingClip | None:
    """The first seconds in which a face is in view while someone speaks."""
    seconds: list[float] = []
    faces: list[Face] = []
    with shared_decoder().open_path(path) as media:
        if not media.header.video_codec:
            return None
        windows = [window for window in speech_windows(media.sounds()) if window.spoken_seconds >= MIN_SECONDS]
        if not windows:
            return None
        start = windows[0].start_seconds - 1
        for frame in media.frames():
            if frame.seconds > start + 1 + _MAX_SECONDS:
                break
            if frame.seconds < start:
                continue
            image = media.pixels()
            landmarks = follow_face(image, faces[-1].landmarks) if faces else next(iter(locate_faces(image)), None)
            if landmarks is not None:
                seconds.append(frame.seconds)
                faces.append(Face(image, landmarks))
            elif faces:
                break
    if not faces:
        return None
    return TalkingClip(
        [window for window in windows if window.start_seconds < seconds[-1]], np.array(seconds), cut_out(faces)
    )


@dataclass(frozen=True)
class Talk:
    """A labelled clip's first window of speech, with all that the lip models learn from."""

    example: Example
    window: SpeechWindow
    encoded: Tensors
    phones: list[Phone]
    faces: list[Face]
    footage: Footage

    @property
    def is_fake(self) -> bool:
        return self.example.is_fake_in("lip")


def load_talks(examples: Sequence[Example], workspace: Workspace) -> list[Talk]:
    videos = [example for example in examples if not is_still(example.path)]
    talks = []
    for example, clip in zip(
        videos, workspace.prepare_each(talking_clip, [video.path for video in videos]), strict=True
    ):
        if clip and clip.windows and clip.seconds[-1] - clip.seconds[0] >= MIN_SECONDS:
            window = clip.windows[0]
            views = [
                MouthView.of(at, face.image, face.landmarks) for at, face in zip(clip.seconds, clip.faces, strict=True)
            ]
            talks.append(
                Talk(example, window, encode(window, encoder()), find_phones(window), clip.faces, Footage(views))
            )
    return talks
