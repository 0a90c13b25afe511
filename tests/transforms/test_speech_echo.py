"""An echo is taken out of speech, so it neither hides a cloned voice nor gets a real one flagged."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepsift.training.speech.degrade import echoed
from deepsift.transforms.media.values import Sound
from deepsift.transforms.perception.speech.echo import without_echoes
from deepsift.transforms.perception.speech.windows import speech_windows
from tests import media
from tests.transforms.test_speech_comb import vocoded, voice

RATE = media.RATE


def dried(sound, chunk_seconds=4):
    starts = range(0, len(sound), chunk_seconds * RATE)
    return list(without_echoes(Sound(start / RATE, sound[start : start + starts.step]) for start in starts))


@given(st.floats(0.025, 0.55), st.floats(0.2, 0.7))
def test_most_of_an_echo_is_taken_out_across_chunks(delay_seconds, gain):
    wet = echoed(voice(12), (delay_seconds, gain))
    parts = dried(wet)
    assert all(part.echo_seconds >= delay_seconds for part in parts)
    assert (np.concatenate([part.samples for part in parts]) - voice(12)).std() < (wet - voice(12)).std() / 3


def test_several_echoes_are_taken_out():
    wet = echoed(voice(), (0.06, 0.4), (0.25, 0.3))
    (part,) = dried(wet)
    assert (part.samples - voice()).std() < (wet - voice()).std() / 3


@pytest.mark.parametrize("sound", [voice(12), media.speech(3), media.silence(2), media.tone(2), voice()[:100]])
def test_a_sound_without_an_echo_stays_exactly_as_it_is(sound):
    parts = dried(sound)
    assert not any(part.echo_seconds for part in parts)
    assert np.array_equal(np.concatenate([part.samples for part in parts]), sound)


def test_a_window_knows_that_a_strong_echo_rings_longer():
    (faint,), (strong,) = (speech_windows([Sound(0.0, echoed(media.speech(3), (0.1, gain)))]) for gain in (0.2, 0.7))
    assert faint.echo_seconds == pytest.approx(0.2, abs=0.001) and strong.echo_seconds > 0.4


@pytest.mark.parametrize("echoes", [[(0.04, 0.4), (0.08, 0.3)], [(0.08, 0.4), (0.12, 0.4), (0.16, 0.15)]])
def test_echoes_after_whole_frames_get_no_real_voice_flagged(scan, tmp_path, echoes):
    record = scan(media.write(tmp_path / "real.flac", None, echoed(media.speech(3), *echoes) / 2, audio="flac"))
    assert record.speech_score < 0.5


def test_a_cloned_voice_is_found_through_an_echo(scan, tmp_path):
    cloned = echoed(vocoded(media.speech(3), 75), (0.06, 0.6)) / 2
    assert "vocoder_comb" in scan(media.write(tmp_path / "cloned.flac", None, cloned, audio="flac")).reasons
