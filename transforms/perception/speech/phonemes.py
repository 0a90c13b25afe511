"""Phoneme times from the sound alone, grouped by how they look on the lips."""

import threading
from typing import NamedTuple

import numpy as np
import pocketsphinx

from deepsift.transforms.perception.speech.windows import SpeechWindow

# The twelve visemes of Neti et al. (2000), each named after its first phoneme, in ARPAbet.
VISEMES = {
    "ao": "AO AH AA ER OY AW HH",
    "uw": "UW UH OW",
    "ae": "AE EH EY AY",
    "ih": "IH IY",
    "l": "L R Y",
    "s": "S Z",
    "t": "T D N",
    "sh": "SH ZH CH JH",
    "p": "P B M",
    "th": "TH DH",
    "f": "F V",
    "ng": "NG G K W",
}
LIPS_CLOSED = "p"

_VISEME_OF = {phoneme: viseme for viseme, phonemes in VISEMES.items() for phoneme in phonemes.split()}
_FRAMES_PER_SECOND = 100
_local = threading.local()


class Phone(NamedTuple):
    viseme: str
    start_seconds: float
    end_seconds: float


def find_phones(window: SpeechWindow) -> list[Phone]:
    """No words are recognised, so speech in any language gets the nearest English phonemes."""
    decoder = _decoder()
    decoder.reinit_feat()  # or the noise and level of earlier uploads would carry over
    decoder.start_utt()
    decoder.process_raw((window.samples.clip(-1, 1) * 32767).astype(np.int16).tobytes(), full_utt=True)
    decoder.end_utt()
    phones = []
    for segment in decoder.seg() or ():
        if segment.word in _VISEME_OF:
            start = window.upload_seconds(np.array(segment.start_frame / _FRAMES_PER_SECOND)).item()
            length = (segment.end_frame + 1 - segment.start_frame) / _FRAMES_PER_SECOND
            phones.append(Phone(_VISEME_OF[segment.word], start, start + length))
    return phones


def _decoder() -> pocketsphinx.Decoder:
    if not hasattr(_local, "decoder"):
        _local.decoder = pocketsphinx.Decoder(
            allphone=pocketsphinx.get_model_path("en-us/en-us-phone.lm.bin"),
            allphone_ci=True,
            lm=None,
            dict=None,
            lw=2.0,
            beam=1e-10,
            pbeam=1e-10,
            loglevel="FATAL",
        )
    return _local.decoder
