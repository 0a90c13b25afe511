"""Each signal that the speech detector weighs rises when a genuine voice is resynthesised, whatever the thresholds."""

import numpy as np
import pytest

from deepsift.training.speech.vocoders import griffin_lim, linear_prediction, world
from deepsift.transforms.common.signals import logit_of
from tests import media
from tests.transforms.test_speech_comb import vocoded


@pytest.fixture(scope="module")
def logits(scan, tmp_path_factory):
    def of(sound):
        level = np.float32(0.5 / np.abs(sound).max())
        path = media.write(tmp_path_factory.mktemp("speech") / "voice.flac", None, sound * level, audio="flac")
        (span,) = scan(path, detectors=["speech"]).spans
        return {signal.name: logit_of(signal.score) for signal in span.signals}

    return of


def frame_comb(sound, rng):
    return vocoded(sound, 75)


@pytest.mark.parametrize(
    ("resynthesised", "least_rises"),
    [
        (frame_comb, {"speech_comb": 6, "speech_texture_neural": 3}),
        (griffin_lim, {"speech_texture_vocoder": 6}),
        (world, {"speech_vocoder": 1, "speech_texture_vocoder": 3}),
        # No neural vocoder is small enough for a test, but the probe for them responds to this one too.
        (linear_prediction, {"speech_vocoder": 1.5, "speech_texture_vocoder": 5, "speech_neural": 0.5}),
    ],
)
def test_resynthesis_raises_the_signals(logits, resynthesised, least_rises):
    sound = media.speech(2.7)
    genuine, forged = logits(sound), logits(resynthesised(sound, np.random.default_rng(2)))
    rises = {name: forged[name] - genuine[name] for name in least_rises}
    assert all(rises[name] > least for name, least in least_rises.items()), rises
