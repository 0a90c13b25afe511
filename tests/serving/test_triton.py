"""The Triton back end, against a real server."""

import shutil
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from deepsift.serving.backend import InProcessBackend
from deepsift.serving.bundle import Bundle
from deepsift.serving.errors import ModelError, ModelUnavailableError
from deepsift.serving.runtime import open_session
from deepsift.serving.triton.address import MAX_BATCH, TritonServer
from deepsift.serving.triton.client import TritonBackend
from deepsift.serving.triton.repository import repository_files
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.sources import storage
from tests import media
from tests.commands import by_name, running, stored_rows, wait_until
from tests.services import require, triton_server

STARTER = load_bundle()
SMALL = Bundle({"speech_cnn": STARTER.weights["speech_cnn"]})
SPECTROGRAMS = np.random.default_rng(0).random((2 * MAX_BATCH + 1, 50, 34), np.float32)


def export_repository(bundle, folder, **options):
    for name, content in repository_files(bundle, **options):
        storage.write_atomically(f"{folder}/{name}", content)


def test_the_repository_states_the_shapes_that_onnx_runtime_reports(tmp_path):
    """Triton's ONNX backend makes this comparison (CompareDimsSupported) before it loads a model."""
    export_repository(STARTER, str(tmp_path))
    assert {folder.name.rpartition("-")[0] for folder in tmp_path.iterdir()} == set(STARTER.model_names)
    for folder in tmp_path.iterdir():
        config = text_format.Parse((folder / "config.pbtxt").read_text(), ModelConfig())
        session = open_session(folder / "1/model.onnx")
        assert (config.name, config.backend) == (folder.name, "onnxruntime") and config.HasField("dynamic_batching")
        assert config.instance_group[0].kind == ModelInstanceGroup.KIND_GPU
        for described, values in ((config.input, session.get_inputs()), (config.output, session.get_outputs())):
            assert [(tensor.name, [-1, *tensor.dims]) for tensor in described] == [
                (value.name, [size if isinstance(size, int) else -1 for size in value.shape]) for value in values
            ]
            assert all(tensor.dims for tensor in described)


def test_a_newer_bundle_with_other_shapes_leaves_the_older_one_served(tmp_path):
    for bundle in (SMALL, Bundle({"speech_cnn": STARTER.weights["face_track"]})):
        export_repository(bundle, str(tmp_path), python_backend=True)
    with triton_server(tmp_path) as server:
        answer = TritonBackend(SMALL, TritonServer(server.address)).run("speech_cnn", spectrograms=SPECTROGRAMS[:1])
    assert answer["logit"].shape == (1, 1)


def test_a_request_over_the_batch_limit_is_split(triton):
    remote = TritonBackend(STARTER, TritonServer(triton.address)).run("speech_cnn", spectrograms=SPECTROGRAMS)
    assert remote["logit"] == pytest.approx(
        InProcessBackend(SMALL).run("speech_cnn", spectrograms=SPECTROGRAMS)["logit"], abs=1e-4
    )


def test_other_weights_are_named(triton):
    other = replace(STARTER, weights={**STARTER.weights, "face_track": STARTER.weights["speech_cnn"]})
    with pytest.raises(ModelError, match=r"does not serve this bundle's face_track-\w+;"):
        TritonBackend(other, TritonServer(triton.address))


def test_a_bad_request_is_not_retried(triton):
    with pytest.raises(ModelError, match="refused") as raised:
        TritonBackend(STARTER, TritonServer(triton.address)).run("speech_cnn", spectrograms=SPECTROGRAMS[:, :9])
    assert not isinstance(raised.value, ModelUnavailableError)


def test_tls(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split()  # noqa: SIM905
    subprocess.run(
        [require(shutil.which("openssl")), *request, "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    export_repository(SMALL, str(tmp_path / "models"), python_backend=True)
    with triton_server(
        tmp_path / "models", "--grpc-use-ssl=true", f"--grpc-server-cert={certificate}", f"--grpc-server-key={key}"
    ) as server:
        trusting = TritonBackend(SMALL, TritonServer(server.address, tls=True, ca_file=str(certificate)))
        assert trusting.run("speech_cnn", spectrograms=SPECTROGRAMS[:1])["logit"].shape == (1, 1)
        with pytest.raises(ModelUnavailableError):
            TritonBackend(SMALL, TritonServer(server.address, tls=True, patience_seconds=0.2))


def test_a_restart_in_mid_scan_loses_and_fails_nothing(triton, tmp_path, scan):
    (tmp_path / "in").mkdir()
    clip = media.write(tmp_path / "clip.mp4", media.still_face(1), media.speech(1))
    for number in range(12):
        shutil.copy(clip, tmp_path / "in" / f"{number}.mp4")
    with running(
        "scan", tmp_path / "in", "--output", tmp_path / "out", "--triton", triton.address, "--workers", 1
    ) as job:
        wait_until(lambda: stored_rows(tmp_path / "out"))
        triton.stop(signal.SIGKILL)
        assert job.poll() is None
        triton.start()
        assert job.wait(120) == 0, job.stdout.read()
    scores = [row["score"] for row in by_name(stored_rows(tmp_path / "out")).values()]
    assert scores == pytest.approx([scan(clip, thorough=False).score] * 12, abs=1e-3)


def test_a_lasting_outage_is_named_by_a_job_with_two_workers(triton, tmp_path):
    clip = media.write(tmp_path / "clip.wav", None, media.speech(1), audio="pcm_s16le")
    (tmp_path / "in").mkdir()
    for number in range(200):
        (tmp_path / "in" / f"{number}.wav").symlink_to(clip)
    options = ["--triton", triton.address, "--triton-patience", 0.2, "--workers", 2]
    with running("scan", tmp_path / "in", "--output", tmp_path / "out", *options) as job:
        wait_until(lambda: stored_rows(tmp_path / "out"))
        triton.stop()
        said, _ = job.communicate(timeout=60)
    assert job.returncode == 1 and f"deepsift: Triton at {triton.address} is unavailable" in said
