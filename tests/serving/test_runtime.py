"""The cache's copies of models, which load sooner, and the choice between GPU and CPU."""

import subprocess
import sys

import numpy as np
import pytest

from deepsift.serving import runtime
from deepsift.serving.errors import ModelError
from deepsift.serving.locators import silero_file, voice_activity
from deepsift.serving.runtime import open_session, unpacked
from deepsift.transforms.bundles import load_bundle
from tests import media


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


def test_a_build_for_cuda_that_sees_no_device_has_no_gpu(monkeypatch):
    """Or it would run the integer models on the CPU in single precision, slowly and off their thresholds."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    program = (
        "from deepsift.serving.runtime import has_gpu, onnxruntime;"
        "onnxruntime.get_available_providers = lambda: ['CUDAExecutionProvider']; print(has_gpu())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


@pytest.mark.skipif(runtime.has_gpu(), reason="CUDA loads here")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_gpu_that_cannot_be_used_is_not_silently_left_idle(monkeypatch):
    monkeypatch.setattr(runtime, "has_gpu", lambda: True)
    with pytest.raises(ModelError, match="cannot load CUDA"):
        open_session(load_bundle().onnx("face_track"), allow_gpu=True)


@pytest.mark.parametrize("rows", [1, 40])
def test_the_voice_detector_gives_silero_s_own_values(rows):
    state = np.zeros((1, 1, 128), np.float32)
    inputs = {"input": media.speech(2)[: rows * 576].reshape(rows, -1), "h": state, "c": state}
    wanted = open_session(silero_file()).run(None, inputs)
    for ours, theirs in zip(voice_activity().run(None, inputs), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
