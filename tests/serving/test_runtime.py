"""The cache's copies of models, which load sooner."""

import numpy as np

from deepsift.serving.runtime import open_session, unpacked
from deepsift.transforms.bundles import load_bundle


def test_an_unpacked_model_gives_the_same_values(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPSIFT_CACHE", str(tmp_path))
    model = load_bundle().onnx("face_transformer")
    crops = {"crops": np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8)}
    copy = unpacked(model, "transformer")
    assert copy.parent == tmp_path
    assert np.array_equal(open_session(copy).run(None, crops), open_session(model).run(None, crops))


def test_a_cache_that_cannot_be_written_leaves_the_model_as_it_is(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DEEPSIFT_CACHE", str(tmp_path / "file" / "cache"))
    assert unpacked(b"model", "name") == b"model"
