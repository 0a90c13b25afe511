"""Four frames of a mouth around an onset, genuine and forged, and which visemes tell them apart best."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deepsift.training.forging.degrade import as_filmed
from deepsift.training.forging.faces import Face
from deepsift.training.forging.forgeries import MOUTH_KINDS
from deepsift.training.forging.pairs import PairMaker
from deepsift.training.lip.clips import Talk
from deepsift.training.loop import Random
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.detectors.lip.look import ONSET_FRAMES, frames_around
from deepsift.transforms.detectors.lip.mouth import OPENING, measure_face, mouth_crop
from deepsift.transforms.perception.faces.crops import face_square
from deepsift.transforms.perception.faces.locate import follow_face
from deepsift.transforms.perception.speech.phonemes import VISEMES

CHOSEN_VISEMES = 5

_OTHER_MOMENT_SHARE = 0.2
_STILL_SHARE = 0.4
_FEWEST_TO_RANK = 8  # onsets of each label


class Onset(NamedTuple):
    crops: Array
    is_fake: bool
    viseme: str = ""  # none for a still
    openings: Array | None = None
    method: str = ""


def draw_onsets(talks: Sequence[Talk], pairs: PairMaker, count: int, rng: Random) -> Iterator[Onset]:
    """`count` genuine sequences, each followed by a forged one."""
    genuine, fakes = ([talk for talk in talks if talk.is_fake == side and _onsets(talk)] for side in (False, True))
    for _ in range(count):
        if not genuine or rng.random() < _STILL_SHARE:
            pair = pairs.make(ONSET_FRAMES, rng)
            yield from (Onset(_crops(pair.genuine), False), Onset(_crops(pair.forged), True))
            continue
        talk, viseme, frames = _draw(genuine, rng)
        filmed = as_filmed(frames, rng)
        if fakes and rng.random() < 0.7:
            fake, fake_viseme, forged = _draw(fakes, rng)
            method, forged = fake.example.method, as_filmed(forged, rng)
        else:
            method, fake_viseme, forged = "", viseme, forge_frames(filmed, talk, pairs, rng)
        pair = pairs.uploaded_alike(filmed, forged, None, rng)
        yield Onset(_crops(pair.genuine), False, viseme, _openings(filmed))
        yield Onset(_crops(pair.forged), True, fake_viseme, _openings(forged), method)


def forge_frames(frames: list[Face], talk: Talk, pairs: PairMaker, rng: Random) -> list[Face]:
    if rng.random() < _OTHER_MOMENT_SHARE:
        donors = np.roll(np.arange(len(talk.faces)), rng.integers(len(talk.faces)))[: len(frames)]
        return replace(pairs, kinds={"other_moment": 1}).forge(frames, [talk.faces[index] for index in donors], rng)[0]
    donor = pairs.genuine.donor_for(pairs.genuine.draw_index(rng), rng)
    return replace(pairs, kinds=MOUTH_KINDS).forge(frames, [donor] * len(frames), rng)[0]


def rank_visemes(onsets: Sequence[Onset]) -> list[str]:
    """By the deviation between the mean genuine and forged opening, at its largest and its smallest."""

    def deviation(viseme: str) -> float:
        curves = [
            [o.openings for o in onsets if o.viseme == viseme and o.is_fake == side and o.openings is not None]
            for side in (False, True)
        ]
        if min(map(len, curves)) < _FEWEST_TO_RANK:
            return -1 / (1 + min(map(len, curves)))
        gaps = np.abs(np.mean(curves[0], axis=0) - np.mean(curves[1], axis=0))
        return float(gaps.max() + gaps.min()) / 2

    return sorted(VISEMES, key=deviation, reverse=True)


def _draw(talks: Sequence[Talk], rng: Random) -> tuple[Talk, str, list[Face]]:
    """Each speaker is as likely as any other."""
    clips_of = collections.Counter(talk.example.group for talk in talks)
    chances = np.array([1 / clips_of[talk.example.group] for talk in talks])
    talk = talks[rng.choice(len(talks), p=chances / chances.sum())]
    onsets = _onsets(talk)
    viseme, frames = onsets[rng.integers(len(onsets))]
    return talk, viseme, talk.faces[frames]


def _onsets(talk: Talk) -> list[tuple[str, slice]]:
    return [
        (phone.viseme, frames)
        for phone in talk.phones
        if (frames := frames_around(phone.start_seconds, talk.footage.seconds))
    ]


def _crops(frames: Sequence[Face]) -> Array:
    return np.array([mouth_crop(frame.image, frame.landmarks) for frame in frames])


def _openings(frames: Sequence[Face]) -> Array | None:
    """Measured afresh, since a forged mouth is no longer where the landmarks were."""
    found = [follow_face(frame.image, frame.landmarks) for frame in frames]
    openings = [
        measure_face(frame.image, points, face_square(points))[OPENING]
        for frame, points in zip(frames, found, strict=True)
        if points is not None
    ]
    return np.array(openings) if len(openings) == len(frames) else None
