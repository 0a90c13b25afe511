"""A default scan spares speech its costly signals, and still finds what a thorough one does."""

import numpy as np
import pytest

from deepsift.serving.backend import InProcessBackend
from deepsift.transforms import score_file
from deepsift.transforms.common.record import CLOSE, FIRST
from deepsift.transforms.detectors.attention import Attention
from deepsift.transforms.detectors.speech.finder import CombFinder
from deepsift.transforms.media.values import Sound
from deepsift.transforms.perception.speech.activity import STEP_SECONDS
from deepsift.transforms.perception.speech.windows import SpeechWindow
from tests import media
from tests.transforms.test_speech_comb import vocoded, voice


@pytest.fixture
def genuine(tmp_path):
    return media.write(tmp_path / "genuine.flac", None, media.speech(2.7), audio="flac")


def signals(record):
    return [{signal.name: signal.score for signal in span.signals} for span in record.spans]


def test_a_first_look_stores_only_what_it_measured_and_runs_no_encoder(genuine, monkeypatch):
    (thorough,) = signals(score_file(genuine, thorough=True))
    ran, run = set(), InProcessBackend.run
    monkeypatch.setattr(InProcessBackend, "run", lambda self, name, **given: ran.add(name) or run(self, name, **given))
    monkeypatch.setattr(Attention, "deserving", lambda *_: [])
    monkeypatch.setattr(Attention, "is_drawn", lambda *_: False)
    record = score_file(genuine)
    assert ran == {"speech_texture"} and [span.look for span in record.spans] == [FIRST]
    assert signals(record) == [
        {name: score for name, score in thorough.items() if "texture" in name or "short" in name}
    ]


def test_a_drawn_window_gets_every_signal_that_has_weight(genuine, monkeypatch):
    (thorough,) = signals(score_file(genuine, thorough=True))
    monkeypatch.setattr(Attention, "is_drawn", lambda *_: True)
    record = score_file(genuine)
    del thorough["speech_cnn"]
    assert [span.look for span in record.spans] == [CLOSE] and signals(record) == [thorough]


def test_a_comb_is_flagged_by_default(tmp_path):
    cloned = media.write(tmp_path / "cloned.flac", None, vocoded(media.speech(3), 80 * 1.013), audio="flac")
    assert "vocoder_comb" in score_file(cloned).reasons


def test_taking_stretches_early_changes_no_comb():
    sound = np.concatenate([voice(8), vocoded(voice(12), 93.75)])
    eager, patient, early = CombFinder(), CombFinder(), []
    for start in range(0, 20, 4):
        part = sound[start * media.RATE : (start + 4) * media.RATE]
        for finder in (eager, patient):
            finder.add_sound(Sound(start, part))
            finder.add_speech(SpeechWindow(part, start + np.arange(125) * STEP_SECONDS))
        early += [comb for stretch in eager.take_complete() for comb in stretch.combs()]
    assert early and early + eager.combs() == patient.combs()
