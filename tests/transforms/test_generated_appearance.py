"""What a picture looks like, and which stills get the transformer."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from deepsift.serving.networks.catalogue import to_network
from deepsift.serving.networks.generated.probe import AppearanceProbe
from deepsift.training.generated.appearance import fitted
from deepsift.transforms.bundles import load_bundle, save_bundle
from deepsift.transforms.common.record import CLOSE, FIRST
from deepsift.transforms.detectors.attention import Attention
from deepsift.transforms.verdicts.fusion import mean_logits
from tests import media
from tests.transforms.test_generated import coarse_lattice

APPEARANCE, TEXTURE = "generated_appearance", "generated_texture"


def grainy(picture):
    large = cv2.resize(picture, (448, 448), interpolation=cv2.INTER_CUBIC)
    return (large + np.random.default_rng(0).normal(0, 3, (448, 448, 1))).clip(0, 255).astype(np.uint8)


@pytest.fixture
def spans(tmp_path, scan):
    def of(picture, name="a.png", **options):
        Image.fromarray(picture).save(tmp_path / name)
        return scan(tmp_path / name, detectors=["generated"], **options).spans

    return of


def test_the_appearance_outlasts_resizing_and_codecs(spans, tmp_path, scan):
    photo = grainy(media.portrait())
    own = mean_logits(spans(photo))[APPEARANCE]
    assert mean_logits(spans(cv2.resize(photo, (320, 320)), "a.jpg"))[APPEARANCE] == pytest.approx(own, abs=0.7)
    video = scan(media.write(tmp_path / "a.mp4", [photo] * 4), detectors=["generated"])
    assert mean_logits(video.spans)[APPEARANCE] == pytest.approx(own, abs=0.7)


def test_artwork_is_judged_by_its_lattices_alone(spans):
    painted = cv2.stylization(cv2.resize(media.portrait(), (448, 448)), sigma_s=60, sigma_r=0.5)
    found = mean_logits(spans(grainy(painted)))
    assert "generated_lattice_16" in found and not found.keys() & {APPEARANCE, TEXTURE}


def test_the_transformer_runs_only_on_a_still_that_ranks_high(spans, monkeypatch):
    monkeypatch.setattr(Attention, "is_drawn", lambda *_: False)
    photo = grainy(media.portrait())
    suspect = (photo + np.tile(0.3 * coarse_lattice(9), (2, 2))[:448, :448, None]).round().clip(0, 255)
    (plain,), (close,) = (spans(picture.astype(np.uint8), thorough=False) for picture in (photo, suspect))
    assert (plain.look, close.look) == (FIRST, CLOSE)
    assert TEXTURE not in mean_logits([plain]) and TEXTURE in mean_logits([close])


def test_a_bundle_without_the_probe_still_judges_stills(spans, tmp_path):
    starter, name = load_bundle(), "generated_transformer"
    settings = {"generated": {}, "integer_models": [name]}
    older = replace(starter, weights={name: starter.weights[name]}, pretrained={}, settings=settings)
    save_bundle(older, folder := str(tmp_path / "bundle"))
    found = mean_logits(spans(grainy(media.portrait()), models=folder))
    assert TEXTURE in found and APPEARANCE not in found


def test_the_probe_learns_from_photographs_and_not_from_generated_artwork():
    probe, axes = AppearanceProbe(4, 1, 1), torch.eye(4)
    state = {"logit.weight": axes[:1], "artworks.weight": axes[3:], "photographs.weight": 0 * axes[:1]}
    probe.load_state_dict(state | {"logit.bias": torch.zeros(1)})
    means = np.repeat([[0, 0, 0, -5], [0, 2, 0, -5], [0, 0, 5, 5]], 200, axis=0)
    embeddings = np.random.default_rng(0).normal(means).astype(np.float32)
    trained = to_network(fitted(probe, embeddings, np.arange(600) >= 200, ["all"] * 600))
    assert trained.logit.weight[0].tolist() == pytest.approx([0.7, 0.7, 0, 0], abs=0.15)
    genuine = trained(torch.tensor(embeddings[:200]))[0].detach().numpy()
    assert (np.median(genuine), genuine.std()) == pytest.approx((0, 1), abs=0.02)
