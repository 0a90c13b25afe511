"""The comb is found at any rate and in the right place, and nothing ordinary is taken for one."""

import functools

import numpy as np
import pytest
from scipy import signal

from deepsift.training.speech.degrade import at_tempo, echoed
from deepsift.transforms.detectors.speech.evidence import comb_figures
from deepsift.transforms.detectors.speech.finder import CombFinder
from deepsift.transforms.media.values import Sound
from deepsift.transforms.perception.speech.windows import SpeechWindow, at_standard_loudness
from tests import media

RATE = media.RATE
FLAGGED_FROM = 5.0


@functools.cache
def voice(seconds=4):
    """Syllables with a wandering pitch and formants of their own, in a quiet room."""
    rng, length = np.random.default_rng(seconds), RATE // 5
    syllables = []
    for _ in range(5 * seconds):
        pitch = np.linspace(*rng.uniform(110, 190, 2), length) * (1 + 0.02 * rng.standard_normal(length))
        source = np.diff(np.floor(np.cumsum(pitch / RATE)), prepend=0) + 0.05 * rng.standard_normal(length)
        formants = [signal.iirpeak(hertz, 6, fs=RATE) for hertz in rng.uniform([300, 900, 2200], [800, 2000, 4000])]
        syllables.append(sum(signal.lfilter(*formant, source) for formant in formants) * np.hanning(length))
    sound = np.concatenate(syllables)
    return (0.05 * sound / sound.std() + 1e-4 * rng.standard_normal(len(sound))).astype(np.float32)


def periodic(length, rate, rng, slope=0.0):
    numbers = np.arange(1, int(7800 / rate))
    cycle = np.fft.irfft(np.r_[0, np.exp(2j * np.pi * rng.random(len(numbers))) / numbers**slope], 2**14)
    return cycle[(np.arange(length) * rate / RATE % 1 * len(cycle)).astype(int)] / cycle.std()


def vocoded(sound, rate):
    """A decoder's faint errors, the same in every frame: a bias that follows the loudness, and a wavering filter."""
    rng, loudness = np.random.default_rng(1), np.sqrt(np.convolve(sound**2, np.hanning(320) / 160, "same"))
    leaking = [loudness, *(0.5 * np.roll(sound, delay) for delay in (20, 55, 110, 170))]
    return (sound + 0.06 * sum(part * periodic(len(sound), rate, rng) for part in leaking)).astype(np.float32)


def heard(sound):
    finder = CombFinder()
    for start in range(0, len(sound) - RATE, 4 * RATE):
        part = sound[start : start + 4 * RATE].astype(np.float32)
        steps = len(part) // 512
        finder.add_sound(Sound(start / RATE, part))
        finder.add_speech(
            SpeechWindow(at_standard_loudness(part[: steps * 512]), (start + 512 * np.arange(steps)) / RATE)
        )
    return finder


def combs(sound):
    return heard(sound).combs()


def short_combs(sound):
    return [strength for stretch in heard(sound).take_rest() for strength in stretch.short_combs()]


@pytest.mark.parametrize("rate", [50, 22_050 / 256, 93.75, 100, 80 * 1.013, 60 * 1.1])
def test_a_comb_is_found_at_a_usual_rate_or_any_other(rate):
    (comb,) = combs(vocoded(voice(), rate))
    assert comb.strength > FLAGGED_FROM and comb.rate == pytest.approx(rate, abs=0.01)


def test_a_cloned_stretch_marks_only_its_own_window():
    sound = voice(12).copy()
    sound[4 * RATE : 8 * RATE] = vocoded(sound[4 * RATE : 8 * RATE], 80)
    assert [comb.strength > FLAGGED_FROM for comb in combs(sound)] == [False, True, False]


def test_a_clip_played_twice_is_still_found():
    assert min(combs(np.tile(vocoded(voice(), 22_050 / 256), 2))).strength > FLAGGED_FROM


def test_a_longer_clip_gives_each_window_more_evidence():
    sound = (vocoded(voice(12), 75) + 2 * voice(12)) / 3
    assert combs(sound)[0].strength > 1.3 * combs(sound[: 4 * RATE])[0].strength > 0


@pytest.mark.parametrize("hertz", [50, 60, 93.75, 100, 120])
@pytest.mark.parametrize(("level", "slope"), [(0.005, 1.0), (0.0005, 0.0)])
def test_hum_and_whine_are_no_comb(hertz, level, slope):
    hum = periodic(len(voice()), hertz, np.random.default_rng(2), slope)
    assert combs(voice() + level * hum)[0].strength < FLAGGED_FROM


@pytest.mark.parametrize("beats_a_minute", [120, 124])
def test_a_drum_machine_is_no_comb(beats_a_minute):
    hit = np.random.default_rng(3).standard_normal(RATE // 10) * np.exp(-np.linspace(0, 5, RATE // 10))
    beats = np.zeros(len(voice(12)))
    beats[np.arange(0, len(beats) - 1, RATE * 30 / beats_a_minute).round().astype(int)] = 0.03
    assert max(combs(voice(12) + signal.fftconvolve(beats, hit)[: len(beats)])).strength < FLAGGED_FROM


def test_samples_dropped_between_buffers_are_no_comb():
    assert combs(voice() * (np.arange(len(voice())) % 320 > 1))[0].strength < FLAGGED_FROM


@pytest.mark.parametrize(("rate", "tempo"), [(50, 1.1), (22_050 / 256, 0.9), (80, 1.25)])
def test_a_change_of_tempo_leaves_the_short_comb(rate, tempo):
    genuine, cloned = (at_tempo(sound, tempo) for sound in (voice(), vocoded(voice(), rate)))
    assert short_combs(genuine)[0] < FLAGGED_FROM < short_combs(cloned)[0]


def test_the_short_comb_marks_only_its_own_window():
    sound = np.r_[voice(), at_tempo(vocoded(voice(5), 75), 1.1)[: 4 * RATE], voice()[::-1]]
    assert [strength > FLAGGED_FROM for strength in short_combs(sound)] == [False, True, False]


@pytest.mark.parametrize("tempo", [1, 1.1])
@pytest.mark.parametrize(("hertz", "level", "slope"), [(50, 0.005, 1.0), (60, 0.0005, 0.0), (93.75, 0.005, 0.3)])
def test_hum_is_no_short_comb_at_any_tempo(hertz, level, slope, tempo):
    sound = voice() + level * periodic(len(voice()), hertz, np.random.default_rng(2), slope)
    assert short_combs(at_tempo(sound, tempo) if tempo != 1 else sound)[0] < FLAGGED_FROM


@pytest.mark.parametrize("delay_seconds", [0.02, 0.04, 0.06])
def test_an_echo_after_whole_frames_is_no_short_comb(delay_seconds):
    assert short_combs(echoed(voice(), (delay_seconds, 0.5)))[0] < FLAGGED_FROM


def test_silence_is_no_comb():
    assert combs(media.silence(4))[0].strength <= 0 and short_combs(media.silence(4)) == [0]


def test_the_figure_shows_lines_under_its_marks_and_only_for_a_comb():
    (figure,) = comb_figures(vocoded(voice(), 75))
    heights, marked = (figure.image == 40).all(axis=2).sum(axis=0), figure.image[0, :, 2] == 0
    assert "75.00 Hz" in figure.caption and marked[heights.argmax()] and heights.max() > 2 * np.median(heights)
    assert comb_figures(voice()) == []


def test_a_scan_gives_the_reason_and_the_rate(scan, tmp_path):
    record = scan(media.write(tmp_path / "cloned.flac", None, vocoded(media.speech(3), 75), audio="flac"))
    assert "vocoder_comb" in record.reasons
    assert {fact.name: fact.value for fact in record.facts}["vocoder_frame_rate"] == "75.00"
