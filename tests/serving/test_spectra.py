"""The exported transforms give torchaudio's values, so that a worker needs no torch."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torchaudio import transforms

from deepsift.serving.locators import load_locators, spectrum
from deepsift.serving.networks.whisper import WHISPER_BASE
from deepsift.serving.pretrained import converted

ORIGINALS = {
    "decibel_spectrogram": torch.nn.Sequential(
        transforms.Spectrogram(n_fft=400, hop_length=160), transforms.AmplitudeToDB(top_db=80)
    ),
    "mfcc": transforms.MFCC(16_000, 13, log_mels=True, melkwargs={"n_fft": 512, "hop_length": 320, "n_mels": 40}),
}


@pytest.mark.parametrize("name", ORIGINALS)
@pytest.mark.parametrize("length", [4_801, 64_000])
def test_values_are_those_of_torchaudio(name, length):
    fading_noise = np.random.default_rng(0).normal(0, 0.1, length) * np.geomspace(1, 1e-6, length)
    samples = fading_noise.astype(np.float32)
    np.testing.assert_allclose(spectrum(name, samples), ORIGINALS[name](torch.from_numpy(samples)), atol=0.01)


def test_a_scan_with_converted_models_never_imports_torch():
    load_locators()
    converted(WHISPER_BASE)
    script = (
        "import sys; from deepsift.transforms import score_file; record = score_file(sys.argv[1]);"
        "print('speech' in {span.branch for span in record.spans}, 'torch' in sys.modules)"
    )
    sample = Path(__file__).parents[2] / "docs" / "sample.mp4"
    assert subprocess.check_output([sys.executable, "-c", script, sample], text=True).split() == ["True", "False"]
