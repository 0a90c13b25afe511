"""The search for the sound's offset, and the facts that come of it."""

import numpy as np
import pytest

from deepsift.transforms.detectors.lip.facts import sound_facts
from deepsift.transforms.detectors.lip.motion import STEP_SECONDS, Motion, syllable_band
from deepsift.transforms.detectors.lip.mouth import LIP_MEASURES
from deepsift.transforms.detectors.lip.synchrony import Match, best_match
from deepsift.transforms.detectors.lip.voice import Utterance

SECONDS = np.arange(0, 8, STEP_SECONDS)
SPOKEN = slice(100, 300)


def chatter(seed):
    return syllable_band(np.random.default_rng(seed).normal(size=(len(SECONDS), LIP_MEASURES)))


def match_of(voice, lips, offset=0.0, earlier_offset=0.0):
    utterance = Utterance(SECONDS[SPOKEN], voice[SPOKEN], {}, [], is_english=True)
    return best_match(utterance, Motion.of(SECONDS + offset, lips), earlier_offset)


@pytest.mark.parametrize("offset", [-1.1, -0.4, 0.2, 1.0])
def test_an_offset_is_found_and_costs_no_correlation(offset):
    voice, lips = chatter(0), chatter(0) + chatter(1)
    match = match_of(voice, lips, offset)
    assert match.offset_seconds == pytest.approx(offset) and match.fits
    assert match.correlation == pytest.approx(match_of(voice, lips).correlation, abs=1e-4)


def test_a_weak_match_far_off_is_believed_only_if_the_upload_has_shown_that_offset():
    voice, lips = chatter(0), chatter(0) + 4 * chatter(1)
    assert abs(match_of(voice, lips, 1.0).offset_seconds) < 0.3
    assert match_of(voice, lips, 1.0, earlier_offset=1.0).offset_seconds == pytest.approx(1.0)


@pytest.mark.parametrize(
    ("matches", "facts"),
    [
        ([], {}),
        ([Match(0.35, 0, 50)], {}),
        ([Match(0.1, 0, 200), Match(0.5, 0, 100)], {"sound_fits_lips": "false"}),
        ([Match(0.1, 0, 100), Match(0.5, -0.44, 200)], {"sound_fits_lips": "true", "sound_offset_seconds": "0.40"}),
    ],
    ids=["nothing", "too little", "mostly foreign", "mostly late"],
)
def test_the_facts_follow_most_of_the_speech(matches, facts):
    assert {fact.name: fact.value for fact in sound_facts(matches)} == facts
