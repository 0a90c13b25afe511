"""Reconstructions, the pairs that are made of them, and the workspace that keeps them."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepsift.training.autoencoders import reconstruct
from deepsift.training.files import read_sound
from deepsift.training.generated.pairs import PatchPairs
from deepsift.training.labels import LabelsError
from deepsift.training.loop import made_ahead
from deepsift.training.reconstruction import Reconstruction
from deepsift.training.workspace import Workspace
from tests import media


def test_an_autoencoder_keeps_the_content_and_redraws_the_detail():
    picture = cv2.resize(media.portrait(), (64, 64), interpolation=cv2.INTER_AREA)
    (decoded,) = reconstruct("sd", picture[None], np.zeros(1))
    assert 15 < cv2.PSNR(picture, decoded) < 35


def test_a_decoders_colour_cast_is_taken_out():
    picture = media.portrait() // 2
    assert cv2.PSNR(picture, Reconstruction(picture, cv2.add(picture, (9, 3, 0, 0)), None).colour_matched()) > 50


@given(st.integers(0, 10**6))
def test_both_sides_of_a_pair_are_cut_at_one_place(seed):
    picture = media.portrait()
    pair = (
        PatchPairs([Reconstruction(picture, picture, None)], (), ()).with_poor_video().draw(np.random.default_rng(seed))
    )
    assert pair.genuine.shape == (168, 168, 3) and cv2.PSNR(pair.genuine, pair.forged) > 22


def test_workers_make_the_same_batches_in_the_same_order():
    def make(step):
        return np.random.default_rng(step).random()

    assert list(made_ahead(make, range(3, 9), 2)) == list(made_ahead(make, range(3, 9), 0))


def test_large_arrays_are_mapped_from_the_workspace(tmp_path):
    made = {"pixels": np.arange(10**5), "more": [np.ones((3, 5), np.float16), "text"]}
    Workspace(tmp_path).remember("a", 1, lambda: made)
    stored = Workspace(tmp_path).remember("a", 1, lambda: pytest.fail("it was computed again"))
    np.testing.assert_equal(stored, made)
    assert not stored["pixels"].flags.owndata


def test_an_unreadable_training_file_is_named(tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    with pytest.raises(LabelsError, match=r"notes\.mp4 cannot be read"):
        Workspace(tmp_path).prepare_each(read_sound, [tmp_path / "notes.mp4"])
