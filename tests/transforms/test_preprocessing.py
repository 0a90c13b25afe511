"""Preprocessing, held to the libraries that it stands in for and to its own invariants."""

import itertools

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from deepsift.transforms.detectors.lip.closure import closures
from deepsift.transforms.detectors.lip.motion import Motion
from deepsift.transforms.detectors.lip.synchrony import Match, is_talking, sync_logit
from deepsift.transforms.detectors.lip.voice import Utterance
from deepsift.transforms.detectors.speech.spectrogram import spectrogram_image
from deepsift.transforms.media.lazy_image import LazyImage
from deepsift.transforms.media.values import Sound
from deepsift.transforms.perception.faces.boxes import overlap
from deepsift.transforms.perception.faces.crops import Square, face_crop
from deepsift.transforms.perception.faces.locate import locate_faces
from deepsift.transforms.perception.faces.mtcnn import detect_faces
from deepsift.transforms.perception.faces.sampling import FrameSampler
from deepsift.transforms.perception.speech.phonemes import Phone, find_phones
from deepsift.transforms.perception.speech.windows import speech_windows
from tests import media


def test_mtcnn_finds_the_boxes_of_facenet_pytorch():
    from facenet_pytorch import MTCNN

    image = np.zeros((270, 480, 3), np.uint8)
    for left, side in ((0, 256), (260, 120), (385, 90)):
        image[:side, left : left + side] = cv2.resize(media.portrait(), (side, side), interpolation=cv2.INTER_AREA)
    theirs = MTCNN(min_face_size=20).detect(image)[0].astype(float)
    ours = detect_faces(image, 20)
    assert len(ours) == len(theirs) == 3
    assert min(overlap(found.box, theirs).max() for found in ours) > 0.85


def test_a_tilted_face_gives_the_same_crop():
    upright = media.portrait()
    tilted = cv2.warpAffine(upright, cv2.getRotationMatrix2D((128, 128), 20, 0.9), (256, 256))
    crops = [face_crop(image, locate_faces(image)[0]).astype(float) for image in (upright, tilted)]
    assert crops[0].shape == (224, 224, 3) and np.abs(crops[0] - crops[1]).mean() < 12


@given(st.floats(10, 900), st.floats(-3, 3), st.integers(8, 224))
def test_crop_coordinates_go_there_and_back(side, radians, size):
    square, points = Square(np.array([50.0, 70.0]), side, radians), np.array([[0.0, 0.0], [31.0, 99.0]])
    assert square.points_in_picture(square.points_in_crop(points, size), size) == pytest.approx(points, abs=0.01)


@given(st.sampled_from([20, 23.976, 25, 29.97, 30, 40]))
def test_usual_rates_search_every_tenth_frame(fps):
    sampler = FrameSampler(fps)
    assert [number for number in range(100) if sampler.takes(round(number / fps, 3))] == list(range(0, 100, 10))


@given(st.lists(st.integers(1, 70_000), min_size=1, max_size=4))
def test_windows_do_not_depend_on_the_chunks(lengths):
    samples = media.speech(9)
    cuts = np.unique(np.cumsum([0, *lengths, len(samples)]).clip(max=len(samples)))
    windows = list(
        speech_windows(Sound(start / media.RATE, samples[start:end]) for start, end in itertools.pairwise(cuts))
    )
    assert len(windows) == 2 and windows[0].spoken_seconds == 4
    assert windows[0].end_seconds <= windows[1].start_seconds + 1e-6 and windows[1].end_seconds == pytest.approx(
        9, abs=0.1
    )


def test_the_spectrogram_is_grey_and_50_by_34():
    image = spectrogram_image(media.tone(3, hertz=2000))
    assert image.shape == (50, 34) and 0 <= image.min() < image.max() <= 1
    assert image.mean(axis=1).argmax() == 12  # 2 of 8 kHz


def test_the_converted_encoder_matches_whisper():
    from transformers import WhisperFeatureExtractor, WhisperModel

    from deepsift.serving.networks.whisper import WHISPER_BASE
    from deepsift.serving.pretrained import converted
    from deepsift.serving.runtime import open_session

    samples = media.speech(30)
    mel = WhisperFeatureExtractor()(samples, sampling_rate=media.RATE, return_tensors="pt").input_features
    encoder = WhisperModel.from_pretrained(WHISPER_BASE.repository).encoder
    encoder.layers = encoder.layers[:4]
    with torch.no_grad():
        theirs = encoder(mel, output_hidden_states=True).hidden_states[3].numpy()
    frames, english = open_session(converted(WHISPER_BASE)).run(["frames", "english"], {"samples": samples[None]})
    assert np.abs(frames - theirs).mean() < 0.01 * theirs.std() and english.item() > 0.9


def test_the_transformer_starts_as_dinov2():
    from transformers import AutoModel

    from deepsift.serving.networks.face.transformer import FaceTransformer
    from deepsift.training.adaptation import load_dino

    crops, network = cv2.resize(media.portrait(), (224, 224))[None], FaceTransformer(224).eval()
    load_dino(network)
    pixels = torch.tensor((crops / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).permute(0, 3, 1, 2)
    with torch.no_grad():
        tokens = AutoModel.from_pretrained("facebook/dinov2-small")(pixels.float()).last_hidden_state[0]
        ours = network.features(torch.tensor(crops))[0]
    # The two libraries smooth the position embeddings differently as they shrink them.
    assert torch.cosine_similarity(ours, torch.cat([tokens[1:].mean(dim=0), tokens[0]]), dim=0) > 0.98


def test_phonemes_have_times_in_the_upload_and_no_memory():
    (window,) = speech_windows([Sound(10.0, media.speech(2))])  # "had he married a more, a more amiable"
    phones = find_phones(window)
    assert (
        sum(phone.viseme == "p" for phone in phones) >= 2
        and 10 <= phones[0].start_seconds < phones[-1].end_seconds <= 12.1
    )
    find_phones(next(speech_windows([Sound(0.0, media.speech(3) + media.tone(3) / 9)])))
    assert find_phones(window) == phones


@given(st.floats(-100, 400), st.floats(-100, 400), st.floats(10, 400), st.floats(-3, 3))
def test_a_crop_from_a_part_is_the_crop_from_the_whole(x, y, side, radians):
    image, square = media.portrait(), Square(np.array([x, y]), side, radians)
    lazy = LazyImage(image.shape[:2], lambda region: image[region[1] : region[3], region[0] : region[2]], None)
    size = round(side)
    whole = cv2.warpAffine(image, square.to_crop(size), (size, size), borderMode=cv2.BORDER_REPLICATE)
    assert np.abs(square.cut(lazy, size).astype(int) - whole).max() <= 4


def test_a_misfit_counts_only_as_far_as_the_lips_move():
    seconds, misfit = np.arange(0, 3, 0.02), Match(correlation=0.1, offset_seconds=0)
    utterance = Utterance(seconds, None, {}, [], is_english=True)
    barely, plainly = (Motion.of(seconds, reach * np.sin(25 * seconds)[:, None]) for reach in (0.005, 0.03))
    assert is_talking(utterance, barely, misfit)
    assert 0 < sync_logit(utterance, barely, misfit) < 0.5 * sync_logit(utterance, plainly, misfit)


def test_an_open_mouth_at_a_p_is_a_miss_against_its_own_closed_reference():
    seconds = np.arange(0, 3, 0.02)

    def dips(*times):
        return 1 - sum(np.exp(-(((seconds - time) / 0.1) ** 2)) for time in times)

    phones = [Phone("p", time - 0.04, time + 0.04) for time in (0.5, 1.5, 2.0)] + [Phone("ao", 1, 1.1)]
    utterance = Utterance(seconds, dips(0.5, 1.5)[:, None] - 0.9, {}, phones, is_english=True)
    never_quite_shut = Motion.of(seconds, 0.03 + 0.05 * dips(0.6, 2.6)[:, None])
    closed, missed = closures(utterance, never_quite_shut, offset_seconds=0.1)  # the third P is misheard
    assert closed.logit < 0 < missed.logit and missed.start_seconds == pytest.approx(1.56)
