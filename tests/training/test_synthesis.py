"""Synthetic forgeries differ from their originals by the forgery, and by nothing else."""

from pathlib import Path

import numpy as np
import pytest
from scipy import signal

from deepsift.training.degrade import add_noise
from deepsift.training.forging.beauty import beautified
from deepsift.training.forging.corpus import FaceCorpus
from deepsift.training.forging.faces import Face, cut_out
from deepsift.training.forging.forgeries import FACE_KINDS, MOUTH_KINDS, Forger
from deepsift.training.forging.pairs import PairMaker
from deepsift.training.forging.polish import as_polished
from deepsift.training.forging.regenerator import Regenerator
from deepsift.training.labels import Example
from deepsift.training.speech.codecs import CODECS, is_available, through_codec
from deepsift.training.speech.degrade import degrade
from deepsift.training.speech.store import remember_each
from deepsift.training.speech.vocoders import VOCODERS
from deepsift.training.workspace import Workspace
from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.locate import follow_face, locate_faces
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


@pytest.mark.parametrize("seed", range(24))
def test_polished_video_keeps_its_landmarks_on_the_face_and_repeats_with_its_seed(seed):
    frames = [face_in(media.portrait()).scaled(200 + 7 * seed)] * 2
    first, again = (as_polished(frames, np.random.default_rng(seed)) for _ in range(2))
    assert all(np.array_equal(one.image, other.image) for one, other in zip(first, again, strict=True))
    found = follow_face(first[0].image, first[0].landmarks)
    assert np.linalg.norm(found - first[0].landmarks, axis=1).mean() < 0.03 * first[0].pixels


def test_a_beauty_filter_smooths_skin_and_moves_no_feature_of_a_forgers_source():
    portrait, rng = face_in(media.portrait()).scaled(300), np.random.default_rng(0)
    face = Face(add_noise(np.full_like(portrait.image, 128), 4, rng), portrait.landmarks)
    x, y = face.landmarks[topology.NOSE_TIP].astype(int)
    grains = [beautified(face, rng).image[y - 8 : y + 8, x - 8 : x + 8, 1].std() for _ in range(9)]
    assert np.median(grains) < 2.5
    assert all(np.array_equal(beautified(face, rng, restyles=False).landmarks, face.landmarks) for _ in range(9))


def test_large_faces_are_drawn_more_often_when_they_are_asked_for():
    face, rng = face_in(media.portrait()), np.random.default_rng(0)
    examples = [Example(Path(name), False, name) for name in ("small", "large")]
    corpus = FaceCorpus([[face.scaled(100)], [face.scaled(400)]], examples)
    shares = [np.mean([corpus.draw_index(rng, pixels) for _ in range(400)]) for pixels in (0, 90, 300)]
    assert shares == pytest.approx([0.5, 0.5, 0.875], abs=0.07)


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
