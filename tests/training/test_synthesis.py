"""Synthetic forgeries differ from their originals by the forgery, and by nothing else."""

import numpy as np
import pytest
from scipy import signal

from deepsift.training.forging.faces import Face, cut_out
from deepsift.training.forging.forgeries import FACE_KINDS, MOUTH_KINDS, Forger
from deepsift.training.forging.pairs import PairMaker
from deepsift.training.forging.regenerator import Regenerator
from deepsift.training.speech.codecs import CODECS, is_available, through_codec
from deepsift.training.speech.degrade import degrade
from deepsift.training.speech.store import remember_each
from deepsift.training.speech.vocoders import VOCODERS
from deepsift.training.workspace import Workspace
from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.locate import locate_faces
from tests import media


def face_in(image):
    return cut_out([Face(image, locate_faces(image)[0])])[0]


@pytest.mark.parametrize("kind", sorted({*FACE_KINDS, *MOUTH_KINDS, "other_moment"}))
def test_a_forgery_stays_under_its_mask(kind):
    face, donor = face_in(media.portrait()), face_in(media.portrait()[:, ::-1].copy())
    for seed in range(5):
        forged, mask = Forger(Regenerator()).forge(kind, face, donor, np.random.default_rng(seed))
        change = np.abs(forged.image.astype(int) - face.image).max(axis=2)
        assert change[mask < 1e-3].max() <= 1 < change[mask > 0.5].mean()
        if kind not in FACE_KINDS:
            assert mask[tuple(face.landmarks[topology.NOSE_BRIDGE].astype(int)[::-1])] < 0.1


@pytest.mark.parametrize("seed", range(12))
def test_both_sides_of_a_pair_are_degraded_alike(seed):
    frames = [face_in(media.portrait())] * 2
    pair = PairMaker(None, None, None, {}, streamed_share=seed % 2).uploaded_alike(
        frames, frames, None, np.random.default_rng(seed)
    )
    assert all(np.array_equal(one.crop(), other.crop()) for one, other in zip(pair.genuine, pair.forged, strict=True))


@pytest.mark.parametrize("name", ["griffin_lim", "world", "linear_prediction"])
def test_a_vocoder_keeps_the_words_and_not_the_waveform(name):
    original = media.speech(2)
    rebuilt = VOCODERS[name](original, np.random.default_rng(4))[: len(original)]
    levels = [
        np.log(signal.spectrogram(sound, nperseg=512)[2][:128].reshape(16, 8, -1).mean(axis=1)).ravel()
        for sound in (original, rebuilt)
    ]
    assert np.corrcoef(levels)[0, 1] > 0.85 > abs(np.corrcoef(original, rebuilt)[0, 1])


@pytest.mark.parametrize("seed", range(12))
def test_degraded_speech_forgets_its_level(seed):
    loud, quiet = (degrade(media.speech(1) * gain, np.random.default_rng(seed)) for gain in (1, 1 / 64))
    assert np.isfinite(loud).all() and quiet.std() == pytest.approx(loud.std(), rel=0.01)


@pytest.mark.parametrize("codec", CODECS, ids=lambda codec: f"{codec.encoder}-{codec.sample_rate}")
def test_a_codec_gives_back_the_speech_at_its_length_and_level(codec):
    if not is_available(codec):
        pytest.skip(f"no ffmpeg command with {codec.encoder}")
    original = media.speech(1)
    coded = through_codec(original, codec, np.random.default_rng(0))
    assert len(coded) == pytest.approx(len(original), abs=2500) and coded.std() == pytest.approx(
        original.std(), rel=0.35
    )
    assert not np.array_equal(coded[:8000], original[:8000])


def test_prepared_sounds_resume_where_a_run_stopped(tmp_path):
    made = []

    def make(number):
        made.append(number)
        if made == list(range(41)):
            raise InterruptedError
        return np.full(number % 3, number)

    with pytest.raises(InterruptedError):
        remember_each(Workspace(tmp_path), "sounds", [], 50, make)
    arrays = remember_each(Workspace(tmp_path), "sounds", [], 50, make)
    assert made[41:] == list(range(32, 50))
    assert [array.tolist() for array in arrays] == [[number] * (number % 3) for number in range(50)]
