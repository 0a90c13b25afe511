"""The models that a bundle lets a CPU run in integers."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from deepsift.serving.backend import InProcessBackend
from deepsift.serving.bundle import Bundle, Weights
from deepsift.serving.errors import ModelError
from deepsift.serving.integers import in_integers
from deepsift.serving.runtime import open_session
from deepsift.serving.triton.repository import repository_files
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.perception.faces.crops import face_crop
from deepsift.transforms.perception.faces.locate import locate_faces
from tests import media

MODEL = "face_transformer"
BUNDLE = Bundle({MODEL: load_bundle().weights[MODEL]}, settings={"integer_models": [MODEL]})
CROPS = face_crop(media.portrait(), locate_faces(media.portrait())[0])[None]


def logits(bundle):
    return InProcessBackend(bundle).run(MODEL, crops=CROPS)["logit"]


def test_only_a_model_that_the_bundle_names_is_rounded():
    (exact,) = open_session(BUNDLE.onnx(MODEL)).run(None, {"crops": CROPS})
    assert np.array_equal(logits(replace(BUNDLE, settings={})), exact)
    assert 0 < np.abs(logits(BUNDLE) - exact).max() < 0.2


def test_a_server_on_a_cpu_rounds_alike_and_mixes_no_requests():
    """It gets unsigned weights, whichever kind suits this processor."""
    (_, model), (_, config) = repository_files(BUNDLE, cpu=True)
    assert np.array_equal(open_session(model).run(None, {"crops": CROPS})[0], logits(BUNDLE))
    assert not text_format.Parse(config, ModelConfig()).HasField("dynamic_batching")


def test_a_cache_that_cannot_be_written_changes_no_value_and_no_logging(tmp_path, monkeypatch, caplog):
    cached = logits(BUNDLE)
    (tmp_path / "file").touch()
    monkeypatch.setenv("DEEPSIFT_CACHE", str(tmp_path / "file" / "cache"))
    with caplog.at_level(logging.WARNING):
        assert np.array_equal(logits(BUNDLE), cached)
    assert not caplog.records


def test_a_model_that_cannot_be_converted_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPSIFT_CACHE", str(tmp_path))
    with pytest.raises(ModelError, match=r"cannot convert the bundle's broken for the CPU: .*INVALID_PROTOBUF"):
        in_integers(Bundle({"broken": Weights(b"no model", {})}), "broken", signed=True)
    assert not list(tmp_path.glob("*.onnx"))
