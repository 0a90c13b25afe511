"""Test media, encoded on the spot from the sample's portrait and speech."""

import functools
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

SAMPLE = Path(__file__).parent.parent / "docs" / "sample.mp4"
RATE = 16_000
SIDE = 256


@functools.cache
def portrait():
    with av.open(str(SAMPLE)) as container:
        image = next(container.decode(video=0)).to_ndarray(format="rgb24")
    return cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


@functools.cache
def _sample_speech():
    resampler = av.AudioResampler("flt", "mono", RATE)
    with av.open(str(SAMPLE)) as container:
        frames = [part for frame in container.decode(audio=0) for part in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])


def speech(seconds=2.0):
    return np.resize(_sample_speech()[RATE // 5 :], round(seconds * RATE))


def silence(seconds=2.0):
    return np.zeros(round(seconds * RATE), np.float32)


def tone(seconds=2.0, hertz=440):
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE)).astype(np.float32)


def melody(seconds=4.0):
    notes = [220 * 2 ** (step / 12) for step in [0, 4, 7, 12, 7, 4, 5, 9] * round(seconds / 2)]
    fade = np.exp(-np.linspace(0, 3, RATE // 4), dtype=np.float32)
    return np.concatenate([fade * sum(tone(0.25, note * k) / k for k in (1, 1.5, 2, 3)) for note in notes])


def still_face(seconds=2.0, fps=25):
    return [portrait()] * round(seconds * fps)


def pattern(seconds=2.0, fps=25, size=(160, 120)):
    width, height = size
    bars = np.array([[255, 255, 0], [0, 255, 255], [0, 255, 0], [255, 0, 255], [255, 0, 0], [0, 0, 255]], np.uint8)
    image = np.tile(bars[np.arange(width) * len(bars) // width], (height, 1, 1))
    return [np.roll(image, number, axis=1) for number in range(round(seconds * fps))]


def talking_face(sound, fps=25):
    """The portrait as a puppet, whose jaw drops with the loudness of the vowels."""
    from scipy import signal

    from deepsift.transforms.perception.faces import topology
    from deepsift.transforms.perception.faces.locate import locate_faces

    image = portrait()
    landmarks = locate_faces(image)[0]
    (left, _), (right, _) = landmarks[topology.MOUTH_CORNERS]
    middle = landmarks[topology.INNER_UPPER_LIP + topology.INNER_LOWER_LIP].mean(axis=0)
    vowels = signal.sosfiltfilt(signal.butter(4, [500, 2000], "bandpass", fs=RATE, output="sos"), sound)
    step = RATE // fps
    loudness = np.array(
        [vowels[max(0, at - step // 2) : at + step].std() for at in range(0, len(sound) - step + 1, step)]
    )
    ys, xs = np.indices(image.shape[:2], np.float32)
    frames = []
    for drop in 9 * np.sqrt(loudness / loudness.max()):
        shift = (
            drop
            * np.exp(-(((xs - middle[0]) / (0.55 * (right - left))) ** 4))
            * np.clip((middle[1] + 45 - ys) / 25, 0, 1)
        )
        frame = cv2.remap(image, xs, np.where(ys > middle[1], ys - shift, ys).astype(np.float32), cv2.INTER_LINEAR)
        gap = np.clip(middle[1] + shift - ys, 0, 1) * (ys > middle[1]) * (abs(xs - middle[0]) < (right - left) / 2)
        frames.append((frame * (1 - gap[..., None]) + gap[..., None] * [35, 15, 15]).astype(np.uint8))
    return frames


def write(
    path,
    frames=None,
    sound=None,
    *,
    container=None,
    muxer=None,
    video="libx264",
    audio="aac",
    fps=25,
    times=None,
    start=0,
    pixels="yuv420p",
    rate=None,
    layout="mono",
    configure=lambda stream: None,
):
    """Encode RGB `frames` and 16 kHz `sound` (samples, or samples × channels) into `path`."""
    with open(path, "wb") as file, av.open(file, "w", container or _format_of(path), options=muxer or {}) as output:
        packets = []
        picture_stream = None if frames is None else output.add_stream(video, rate=fps, options=_QUALITY.get(video, {}))
        sound_stream = None if sound is None else output.add_stream(audio, rate=rate or RATE, layout=layout)
        if picture_stream:
            first = frames[0]
            picture_stream.height, picture_stream.width = first.shape[:2] if hasattr(first, "shape") else (SIDE, SIDE)
            picture_stream.pix_fmt = pixels
            if video not in _QUALITY:
                picture_stream.bit_rate = 3_000_000
            if times is not None:
                picture_stream.codec_context.time_base = Fraction(1, 1000)
            configure(picture_stream)
            for number, image in enumerate(frames):
                frame = image if isinstance(image, av.VideoFrame) else av.VideoFrame.from_ndarray(image, "rgb24")
                frame.time_base = Fraction(1, fps if times is None else 1000)
                frame.pts = number + start * fps if times is None else round(1000 * times[number])
                packets += picture_stream.encode(frame)
            packets += picture_stream.encode(None)
        if sound_stream:
            if audio in _LOSSY:
                sound_stream.bit_rate = 64_000 * (1 if sound.ndim == 1 else sound.shape[1])
            for at in range(0, len(sound), 1600):
                frame = av.AudioFrame.from_ndarray(
                    np.ascontiguousarray(sound[at : at + 1600]).reshape(1, -1), "flt", layout
                )
                frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), at + start * RATE
                packets += sound_stream.encode(frame)
            packets += sound_stream.encode(None)
        output.mux(
            sorted(packets, key=lambda packet: (packet.pts if packet.dts is None else packet.dts) * packet.time_base)
        )
    return path


_QUALITY = {
    "libx264": {"crf": "16", "preset": "ultrafast"},
    "libx265": {"crf": "16", "preset": "ultrafast", "x265-params": "log-level=none"},
    "libvpx-vp9": {"crf": "16", "b": "0", "cpu-used": "8", "deadline": "realtime"},
    "libsvtav1": {"crf": "16", "preset": "12"},
}
_LOSSY = {"aac", "libmp3lame", "libopus", "mp2", "wmav2", "ac3"}
_FORMATS = {"mkv": "matroska", "ts": "mpegts", "mpg": "vob", "wmv": "asf", "m4a": "ipod"}


def _format_of(path):
    extension = Path(path).suffix[1:]
    return _FORMATS.get(extension, extension)
