"""Sound through a real codec and back."""

import functools
import io
import logging
import shutil
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

import av
import numpy as np

from deepsift.training.loop import Random
from deepsift.transforms.common.arrays import Samples
from deepsift.transforms.media.values import SAMPLE_RATE


class Codec(NamedTuple):
    encoder: str
    container: str
    sample_rate: int
    bit_rates: Sequence[int]
    share: float = 1.0  # how often training draws it


CODECS = [
    Codec("aac", "adts", 16_000, range(16_000, 80_000, 1000), 3),
    Codec("libopus", "ogg", 16_000, range(8000, 40_000, 1000), 4),
    Codec("libmp3lame", "mp3", 16_000, range(16_000, 72_000, 8000), 2),
    Codec("libopus", "ogg", 8000, range(6000, 16_000, 1000), 0.5),
    Codec("libspeex", "ogg", 8000, (6000, 8000, 8000, 11_000, 15_000, 15_000), 2.5),  # the likest to a vocoder
    Codec("libspeex", "ogg", 16_000, (10_000, 17_000, 28_000), 0.6),
    Codec("libgsm_ms", "wav", 8000, (13_000,), 0.4),
    Codec("g723_1", "g723_1", 8000, (6300,), 0.5),
    Codec("pcm_mulaw", "wav", 8000, (64_000,), 0.8),
    Codec("g722", "wav", 16_000, (64_000,), 0.3),
]
_DEMUXERS = {"adts": "aac"}


def through_any_codec(samples: Samples, rng: Random) -> Samples:
    codecs = _available()
    shares = np.array([codec.share for codec in codecs])
    return through_codec(samples, codecs[rng.choice(len(codecs), p=shares / shares.sum())], rng)


def through_codec(samples: Samples, codec: Codec, rng: Random) -> Samples:
    encode = _encode_in_process if codec.encoder in av.codecs_available else _encode_by_command
    file = io.BytesIO(encode(samples, codec, int(rng.choice(codec.bit_rates))))
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    with av.open(file, "r", _DEMUXERS.get(codec.container, codec.container)) as decoded:
        frames = [part for frame in decoded.decode(audio=0) for part in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])


def is_available(codec: Codec) -> bool:
    """PyAV has no encoder for Speex or GSM, but most builds of the ffmpeg command do."""
    return codec.encoder in av.codecs_available or codec.encoder in _encoders_of_command()


@functools.cache
def _available() -> list[Codec]:
    if missing := sorted({codec.encoder for codec in CODECS if not is_available(codec)}):
        logging.getLogger(__name__).warning("training without %s, for want of an ffmpeg command that has them", missing)
    return [codec for codec in CODECS if is_available(codec)]


@functools.cache
def _encoders_of_command() -> list[str]:
    if not shutil.which("ffmpeg"):
        return []
    return subprocess.run(["ffmpeg", "-encoders"], capture_output=True, text=True, check=False).stdout.split()


def _encode_in_process(samples: Samples, codec: Codec, bit_rate: int) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", codec.container) as container:
        stream = container.add_stream(codec.encoder, rate=codec.sample_rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def _encode_by_command(samples: Samples, codec: Codec, bit_rate: int) -> bytes:
    command = (
        f"ffmpeg -v error -f f32le -ar {SAMPLE_RATE} -ac 1 -i - "
        f"-ar {codec.sample_rate} -c:a {codec.encoder} -b:a {bit_rate} -f {codec.container} -"
    )
    return subprocess.run(
        command.split(), input=samples.astype("<f4").tobytes(), capture_output=True, check=True
    ).stdout
