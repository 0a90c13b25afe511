"""Text to speech with Piper's voices, all trained on public-domain recordings."""

import functools
import json
import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice, SynthesisConfig
from scipy import signal

from deepsift.serving.runtime import open_session
from deepsift.training.loop import Random
from deepsift.transforms.common.arrays import Samples
from deepsift.transforms.media.values import SAMPLE_RATE

_REPOSITORY = "rhasspy/piper-voices"
_VOICES = {
    "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx": 0.4,
    "en/en_US/john/medium/en_US-john-medium.onnx": 0.45,
    "en/en_GB/cori/high/en_GB-cori-high.onnx": 0.15,  # six times as slow
}


def spoken_sentence(rng: Random) -> Samples:
    voice = _voice(str(rng.choice(list(_VOICES), p=list(_VOICES.values()))))
    manner = SynthesisConfig(length_scale=rng.uniform(0.85, 1.15), noise_scale=rng.uniform(0.4, 0.8))
    chunks = voice.synthesize(sentences()[rng.integers(len(sentences()))], manner)
    samples = np.concatenate([chunk.audio_float_array for chunk in chunks])
    return np.asarray(signal.resample_poly(samples, SAMPLE_RATE, voice.config.sample_rate), np.float32)


@functools.cache
def _voice(name: str) -> PiperVoice:
    config = json.loads(Path(hf_hub_download(_REPOSITORY, f"{name}.json")).read_text(encoding="utf-8"))
    return PiperVoice(open_session(Path(hf_hub_download(_REPOSITORY, name))), PiperConfig.from_dict(config))


@functools.cache
def sentences() -> list[str]:
    """Plain English that every Python installation has: its own reference manual."""
    prose = " ".join(" ".join(topics.values()).split())
    return sorted(set(re.findall(r"(?<=[.,] )[A-Za-z][a-z ]{35,70}[.,]", prose)))
