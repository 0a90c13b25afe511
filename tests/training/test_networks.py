"""The networks against their equations, and on tasks that they fail untrained."""

import math

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from deepsift.serving.networks.catalogue import to_network, to_weights
from deepsift.serving.networks.face.tracks import BoostedTrackScorer, TrackScorer
from deepsift.serving.networks.images import BoostedEncoder, ImageEncoder
from deepsift.serving.networks.lip.affect import Embedder
from deepsift.serving.networks.lip.mouth import PhonemeSubModels
from deepsift.serving.networks.speech.classifiers import SpectrogramCnn
from deepsift.serving.networks.speech.texture import TextureCnn
from deepsift.serving.runtime import open_session
from deepsift.training import loop
from deepsift.training.adaptation import low_rank_updates
from deepsift.training.crops import CropDetector
from deepsift.training.face import tracks
from deepsift.training.face.end_to_end import ArcFace, FaceSystem, train_on_videos, warm_up
from deepsift.training.face.tracks import crops_of, train_scorer
from deepsift.training.forging.encoder import train_detector
from deepsift.training.forging.faces import Face
from deepsift.training.forging.pairs import Pair
from deepsift.training.lip.look import train_sub_models
from deepsift.training.lip.onsets import Onset, rank_visemes
from deepsift.training.lip.timing import Aligned, fit_predictor, train_embedders
from deepsift.training.loop import Schedule, fit, tensor
from deepsift.training.losses import anchored_ranking_loss
from deepsift.training.recipes import DetectorSchedules
from deepsift.training.speech.texture import fit_texture
from deepsift.training.speech.train import fit_cnn
from deepsift.transforms.perception.faces.crops import face_square
from deepsift.transforms.perception.faces.locate import locate_faces
from tests import media


@pytest.fixture(autouse=True)
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)


def reading_logit_and_weight(scorer, gru_logit=0.0):
    """The first feature is a crop's logit, and the second its weight."""
    with torch.no_grad():
        for layer, weight, bias in (
            (scorer.logit, [1, 0], 0),
            (scorer.weight, [0, 1], 0),
            (scorer.verdict, 0, gru_logit),
        ):
            layer.weight[:], layer.bias[:] = torch.tensor(weight), bias
    return scorer


def test_face_weighting_follows_equation_11_1():
    weighted, _ = reading_logit_and_weight(TrackScorer(2, 4))(torch.tensor([[[2.0, 3.0], [-1.0, 1.0], [9.0, -5.0]]]))
    assert weighted.item() == pytest.approx((2 * 3 - 1 * 1 + 9 * 0) / (3 + 1 + 0), abs=5e-3)
    unweighted, _ = reading_logit_and_weight(TrackScorer(2, 4))(torch.tensor([[[2.0, -1.0], [4.0, -1.0]]]))
    assert unweighted.item() == pytest.approx(3)


def test_boosting_follows_equations_11_2_and_11_3():
    scorer = BoostedTrackScorer(2, 4)
    reading_logit_and_weight(scorer.main, gru_logit=1.5)
    reading_logit_and_weight(scorer.boost, gru_logit=-0.25)
    weighted, recurrent = scorer(torch.tensor([[[2.0, 3.0, -4.0, 1.0], [-1.0, 1.0, 0.5, 2.0]]]))
    assert weighted.item() == pytest.approx((2 * 3 - 4 * 1 - 1 * 1 + 0.5 * 2) / (3 + 1 + 1 + 2), abs=5e-3)
    assert recurrent.item() == pytest.approx(1.25)


def test_arcface_adds_its_margin_to_the_true_angle():
    arcface = ArcFace(2, scale=10, margin=0.3)
    arcface.centres.data = torch.tensor([[5.0, 0.0], [0.0, 2.0]])
    own, other = 10 * math.cos(0.7 + 0.3), 10 * math.sin(0.7)
    loss = arcface(3 * torch.tensor([[math.cos(0.7), math.sin(0.7)]]), torch.tensor([0.0]))
    assert loss.item() == pytest.approx(math.log(1 + math.exp(other - own)), rel=1e-4)


@pytest.mark.parametrize(
    ("network", "arguments", "shape", "outputs"),
    [
        (TrackScorer, {"features": 8, "hidden": 4, "reduced": 2}, (8,), ["weighted", "recurrent"]),
        (BoostedTrackScorer, {"features": 4, "hidden": 4}, (8,), ["weighted", "recurrent"]),
        (Embedder, {"views": [1, 7], "width": 4, "emotion": True}, (8,), ["modality", "emotion"]),
        (PhonemeSubModels, {"features": 8, "visemes": 5, "methods": 3}, (8,), ["logits", "methods"]),
    ],
)
def test_an_export_serves_any_batch_and_length_and_restores(network, arguments, shape, outputs):
    weights = to_weights(
        built := network(**arguments),
        arguments,
        {"x": torch.zeros(1, 20, *shape)},
        outputs,
        {"x": [1], "modality": [1]} if network is Embedder else {"x": [1]},
    )
    x = torch.randn(3, 33, *shape)
    for served, wanted, restored in zip(
        open_session(weights.onnx).run(None, {"x": x.numpy()}), built(x), to_network(weights)(x), strict=True
    ):
        assert served == pytest.approx(restored.detach().numpy(), abs=1e-4)
        assert served == pytest.approx(wanted.detach().numpy(), abs=1e-2)


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)

    def train(name, steps_before_failing):
        allowed = iter(range(steps_before_failing))

        def loss(model, rng):
            next(allowed)
            return model(tensor(rng.normal(size=(4, 2)))).square().mean()

        torch.manual_seed(0)
        return fit(nn.Sequential(nn.Dropout(), nn.Linear(2, 1)), loss, Schedule(10, 0.1), 0, tmp_path / name)[1].weight

    with pytest.raises(StopIteration):
        train("broken", 6)
    assert torch.equal(train("broken", 4), train("whole", 10))


def assert_learns(train, score, labels):
    with torch.no_grad():
        before = roc_auc_score(labels, score())
    train()
    with torch.no_grad():
        assert before < 0.8 < 0.93 < roc_auc_score(labels, score())


class StripedForgeries:
    """Both faces of a pair have a patch of stripes. The forged one's run the other way."""

    def __init__(self):
        self.face = Face(media.portrait(), locate_faces(media.portrait())[0])

    def with_poor_video(self):
        return self

    def make(self, length, rng):
        stripes = np.tile((np.arange(64) + rng.integers(32)) // 16 % 2 * 255, (64, 1))[..., None]
        faces = [
            Face((self.face.image * rng.uniform(0.2, 1, 3)).astype(np.uint8), self.face.landmarks) for _ in range(2)
        ]
        faces[0].image[90:154, 98:162], faces[1].image[90:154, 98:162] = stripes, stripes.swapaxes(0, 1)
        return Pair([faces[0]] * length, [faces[1]] * length, None)


@pytest.fixture(scope="module")
def striped():
    pairs = StripedForgeries()
    return (
        pairs,
        tensor(np.concatenate([crops_of(pairs.make(2, np.random.default_rng(n))) for n in range(16)])),
        [0, 1] * 16,
    )


@pytest.mark.parametrize("backbone", ["test_efficientnet", "legacy_xception"])
def test_a_crop_detector_learns(backbone, striped, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "save_atomically", lambda *_: None)
    (pairs, crops, labels), detector = striped, CropDetector(ImageEncoder(backbone, 32)).eval()
    for number in range(5, 12) if backbone == "legacy_xception" else ():  # these only repeat the fourth block
        detector.encoder.backbone.set_submodule(f"block{number}", nn.Identity())
    assert_learns(
        lambda: train_detector(
            detector,
            pairs,
            face_square,
            224,
            DetectorSchedules(Schedule(45, 1e-3), *[Schedule(2, 1e-5)] * 2),
            0,
            tmp_path / "a",
        ),
        lambda: detector(crops[:, 0])[0],
        labels,
    )


def test_low_rank_updates_learn_and_merge_into_the_same_function(rng, tmp_path):
    network = nn.Sequential(nn.Linear(16, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 1))
    names, inputs = list(network.state_dict()), tensor(rng.normal(size=(200, 16)))
    with low_rank_updates(network):
        frozen = network[0].frozen.weight.clone()
        fit(
            network,
            lambda model, _: (model(inputs) - inputs[:, :1]).square().mean(),
            Schedule(99, 0.02),
            0,
            tmp_path / "a",
        )
        assert torch.equal(network[0].frozen.weight, frozen)
        learnt = network(inputs)
    assert list(network.state_dict()) == names and torch.allclose(network(inputs), learnt, atol=1e-4)
    assert (learnt - inputs[:, :1]).square().mean() < 0.1


def test_a_large_matrix_is_stored_in_bytes_and_restores_to_what_is_served():
    arguments, images = {"height": 50, "width": 34, "channels": 8, "hidden": 32}, torch.rand(2, 50, 34)
    weights = to_weights(built := SpectrogramCnn(**arguments), arguments, {"x": images}, ["y"])
    (served,) = open_session(weights.onnx).run(None, {"x": images.numpy()})
    assert len(weights.onnx) < 1.1 * sum(parameter.numel() for parameter in built.parameters())
    assert served == pytest.approx(to_network(weights)(images).detach().numpy(), abs=1e-4)
    assert served == pytest.approx(built(images).detach().numpy(), abs=1e-2)


def test_arcface_and_end_to_end_training_learn(striped, tmp_path):
    (pairs, crops, labels), encoder = striped, ImageEncoder("test_efficientnet", 32)
    system = FaceSystem(encoder, TrackScorer(encoder.width, 8), ArcFace(encoder.width)).eval()

    def train():
        warm_up(system, pairs, 8, Schedule(40, 3e-3), 0, tmp_path / "a")
        train_on_videos(system, pairs, 4, Schedule(20, 1e-3), 0, tmp_path / "b")

    assert_learns(train, lambda: sum(system.scorer(encoder(crops.flatten(0, 1)).unflatten(0, (-1, 2))))[:, 0], labels)


def test_the_boosting_network_learns_what_a_frozen_main_one_does_not_know(striped, tmp_path):
    (pairs, crops, labels), encoder = striped, BoostedEncoder("test_efficientnet", 32)
    system = FaceSystem(encoder, BoostedTrackScorer(encoder.main.width, 8), None).eval()
    frozen = nn.ModuleList([encoder.main, system.scorer.main]).requires_grad_(False)
    before = {name: value.clone() for name, value in frozen.state_dict().items()}
    assert_learns(
        lambda: train_on_videos(system, pairs, 2, Schedule(50, 3e-3), 0, tmp_path / "a"),
        lambda: sum(system.scorer(encoder(crops.flatten(0, 1)).unflatten(0, (-1, 2))))[:, 0],
        labels,
    )
    assert all(torch.equal(value, before[name]) for name, value in frozen.state_dict().items())


def test_the_gru_learns_flicker_that_no_single_crop_shows(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(tracks, "SPAN_CROPS", 5)
    features = np.repeat(rng.normal(size=(200, 2, 1, 4)), 6, axis=2)
    features[:, 1, 1::2] *= -1
    scorer = TrackScorer(4, 16)
    assert_learns(
        lambda: train_scorer(scorer, features, Schedule(600, 4e-3), 0, tmp_path / "a"),
        lambda: scorer(tensor(features).flatten(0, 1))[1][:, 0],
        [0, 1] * 200,
    )


def test_levelling_keeps_poor_video_below_faint_forgeries(rng, tmp_path):
    """Forging leaves a seam, which shows in good video only."""
    is_poor = np.arange(400).repeat(2) % 2
    labels = np.arange(800) % 2.0
    features = tensor(np.column_stack([is_poor, labels * (1 - is_poor) + rng.normal(0, 0.1, 800)]))
    poor_and_faint = torch.tensor([[1.0, 0.0], [0.0, 0.3]])

    def trained(loss):
        def step(model, _):
            return loss(model(features)[:, 0], tensor(labels))

        return fit(nn.Linear(2, 1), step, Schedule(100, 0.3), 0, tmp_path / loss.__name__)(poor_and_faint)[:, 0]

    assert trained(anchored_ranking_loss).diff() > 0 > trained(nn.functional.binary_cross_entropy_with_logits).diff()


def test_the_speech_cnn_learns(rng, tmp_path):
    images, cnn = rng.random((2, 200, 50, 34)) / 2, SpectrogramCnn(50, 34, 4, 16).eval()
    images[1, :, 30] += 0.3
    images[0, :, 10] += 0.3
    assert_learns(
        lambda: fit_cnn(cnn, *images[:, :150], Schedule(40, 3e-3), 0, tmp_path / "a"),
        lambda: cnn(tensor(images[:, 150:]).flatten(0, 1))[:, 0].round(decimals=1),
        [0] * 50 + [1] * 50,
    )


def test_the_texture_cnn_hears_a_wandering_phase(rng, tmp_path):
    """Both kinds have the same harmonics at the same levels. In one, their phases wander."""

    def voice(wanders):
        turns = rng.uniform(100, 200) * np.arange(1, 35)[:, None] * np.arange(media.RATE) / media.RATE
        return 0.01 * np.cos(2 * np.pi * (turns + wanders * rng.normal(0, 0.005, turns.shape).cumsum(axis=1))).sum(
            axis=0
        )

    windows, cnn = (
        {"genuine": [voice(0) for _ in range(30)], "world": [voice(1) for _ in range(30)]},
        TextureCnn([8] * 4),
    )
    assert_learns(
        lambda: fit_texture(
            cnn, {kind: some[:20] for kind, some in windows.items()}, Schedule(50, 2e-2), 0, tmp_path / "a"
        ),
        lambda: cnn.eval()(tensor(windows["genuine"][20:] + windows["world"][20:]))[1][:, 0].round(decimals=1),
        [0] * 10 + [1] * 10,
    )


def test_the_sub_models_learn_the_verdict_and_the_method(rng, tmp_path):
    methods = rng.integers(3, size=300)  # 0 is genuine
    features = rng.normal(size=(300, 4, 3)) + 3 * np.eye(3)[methods][:, None]
    onsets = [
        Onset(each, bool(method), "p", method=" ab"[method].strip())
        for each, method in zip(features, methods, strict=True)
    ]
    model = PhonemeSubModels(3, 2, 2)
    assert_learns(
        lambda: train_sub_models(model, onsets, ["p", "f"], ["a", "b"], Schedule(60, 0.05), 0, tmp_path / "a"),
        lambda: model(tensor(features))[0][:, 0],
        methods > 0,
    )
    assert (model(tensor(features))[1].argmax(dim=1).numpy() + 1 == methods)[methods > 0].mean() > 0.95


def test_visemes_are_ranked_by_how_far_the_opening_deviates():
    gaps = {"p": 0.01, "ao": 0.05, "f": 0.03}
    onsets = [
        Onset(None, fake, viseme, np.full(4, 0.1 - gap * fake))
        for viseme, gap in gaps.items()
        for fake in (False, True)
    ] * 8
    assert rank_visemes([*onsets, Onset(None, True, "s", np.ones(4)), Onset(None, False, "s", np.zeros(4))])[:3] == [
        "ao",
        "f",
        "p",
    ]


@pytest.fixture
def talk(rng):
    """The lips follow one coefficient a step later, and the emotion lifts one channel of each."""
    clips = []
    for number in range(40):
        mfcc, face = rng.normal(size=(60, 13)).astype(np.float32), rng.normal(size=(60, 20)).astype(np.float32)
        face[:, 0] = np.roll(mfcc[:, 1], 2)
        mfcc[:, 5] += 3 * (number % 2)
        face[:, 15] += 3 * (number % 2)
        clips.append(
            Aligned(
                rng.normal(size=(60, 4)).astype(np.float32), mfcc, np.tile(face[:, :1], 7), face, "ab"[number % 2], 1.0
            )
        )
    return clips


def test_the_lip_predictor_finds_the_map(talk):
    predicted = fit_predictor(talk[1:], None)(tensor([talk[0].frames]), tensor([talk[0].mfcc]))[0, :, 0].detach()
    assert np.corrcoef(predicted, talk[0].lips[:, 0])[0, 1] > 0.8


@pytest.mark.parametrize("half", ["modality", "emotion"])
def test_the_affect_embedders_learn(half, talk, tmp_path):
    face, voice = Embedder([10, 10], 8, half == "emotion").eval(), Embedder([1, 12], 8, half == "emotion").eval()

    def distances():
        faces, voices = (
            face(tensor([clip.face for clip in talk]))[-1].flatten(1),
            voice(tensor([clip.mfcc for clip in talk]))[-1].flatten(1),
        )
        return -torch.cat([(faces * voices).sum(dim=1), (faces * voices.roll(1, 0)).sum(dim=1)])

    assert_learns(
        lambda: train_embedders(face, voice, talk, Schedule(80, 2e-2), 0, tmp_path / "a"),
        distances,
        [0] * 40 + [1] * 40,
    )
