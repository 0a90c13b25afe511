"""Sentences in blends of Kokoro-82M's voices, written as a labelled list to train on.

python -m deepsift.training.speech.kokoro VOICES OUTPUT

VOICES is a folder of the model's `.bin` voice files, which its repository and npm's `kokoro-js` both hold.
"""

import argparse
import csv
import functools
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from piper.phonemize_espeak import EspeakPhonemizer
from scipy.io import wavfile
from tqdm import tqdm

from deepsift.serving.runtime import open_session
from deepsift.training.speech.voices import sentences

_REPOSITORY = "onnx-community/Kokoro-82M-v1.0-ONNX"
_RATE, _STYLE_WIDTH = 24_000, 256


def write_sentences(voices: list[Path], output: Path, count: int, seed: int) -> None:
    session = open_session(Path(hf_hub_download(_REPOSITORY, "onnx/model.onnx")))
    rng, rows = np.random.default_rng(seed), [("path", "label", "dataset", "method", "group")]
    output.mkdir(parents=True, exist_ok=True)
    for number in tqdm(range(count), "kokoro", mininterval=2):
        tokens = _tokens(sentences()[rng.integers(len(sentences()))])
        blended = voices[number % len(voices)], voices[rng.integers(len(voices))]
        styles = [np.fromfile(voice, np.float32).reshape(-1, _STYLE_WIDTH)[len(tokens)] for voice in blended]
        share = rng.uniform(0.5, 1)
        inputs = {
            "input_ids": np.array([[0, *tokens, 0]]),
            "style": np.array([share * styles[0] + (1 - share) * styles[1]], np.float32),
            "speed": np.array([rng.uniform(0.9, 1.15)], np.float32),
        }
        wavfile.write(output / f"{number:04}.wav", _RATE, session.run(None, inputs)[0].ravel())
        rows.append((f"{number:04}.wav", "fake", "kokoro", "neural:kokoro", blended[0].stem))
    with (output / "labels.csv").open("w", newline="") as labels:
        csv.writer(labels).writerows(rows)


def _tokens(text: str) -> list[int]:
    phonemizer, vocabulary = _front_end()
    phonemes = [phoneme for sentence in phonemizer.phonemize("en-us", text) for phoneme in sentence]
    return [vocabulary[phoneme] for phoneme in phonemes if phoneme in vocabulary]


@functools.cache
def _front_end() -> tuple[EspeakPhonemizer, dict[str, int]]:
    tokenizer = json.loads(Path(hf_hub_download(_REPOSITORY, "tokenizer.json")).read_text(encoding="utf-8"))
    return EspeakPhonemizer(), tokenizer["model"]["vocab"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voices", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--count", type=int, default=216)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not (voices := sorted(arguments.voices.glob("*.bin"))):
        parser.error(f"{arguments.voices} holds no .bin files")
    write_sentences(voices, arguments.output, arguments.count, arguments.seed)


if __name__ == "__main__":
    main()
