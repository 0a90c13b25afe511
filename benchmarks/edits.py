"""The edits that copies of an upload go through."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import av
import cv2
import numpy as np
from scipy import signal

from deepsift.training.files import read_sound, shared_decoder
from deepsift.transforms.common.arrays import Image, Samples
from tests import media


@dataclass(frozen=True)
class Clip:
    frames: list[Image]
    sound: Samples
    fps: int = 25
    audio: str = "aac"

    @classmethod
    def read(cls, path: Path) -> "Clip":
        with shared_decoder().open_path(path) as upload:
            frames = [upload.pixels() for _ in upload.frames()]
            return cls(frames, read_sound(path), round(upload.header.claimed_frame_rate or 25))

    @property
    def seconds(self) -> float:
        return len(self.frames) / self.fps or len(self.sound) / media.RATE

    def between(self, start: float, end: float) -> "Clip":
        first, last = round(start * self.fps), round(end * self.fps)
        sound = self.sound[first * media.RATE // self.fps : last * media.RATE // self.fps]
        return replace(self, frames=self.frames[first:last], sound=sound)

    def write(self, path: Path, crf: int = 28) -> Path:
        """A still as a JPEG of quality 75, a video as H.264, and sound at 64 kbit/s."""
        if len(self.frames) == 1:
            path.write_bytes(
                cv2.imencode(".jpg", self.frames[0][..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
            )
            return path

        def configure(stream: av.VideoStream) -> None:
            stream.codec_context.options = {"crf": str(crf), "preset": "veryfast", "threads": "1"}

        frames = [
            np.ascontiguousarray(frame[: len(frame) // 2 * 2, : frame.shape[1] // 2 * 2]) for frame in self.frames
        ]
        sound = self.sound.astype(np.float32) if len(self.sound) else None
        container = {"aac": "mp4", "libmp3lame": "mp3", "libopus": "ogg"}[self.audio]
        return media.write(
            path, frames or None, sound, container=container, fps=self.fps, audio=self.audio, configure=configure
        )


def _each(edit: Callable[[Image], Image]) -> Callable[[Clip, Clip], Clip]:
    return lambda clip, _: replace(clip, frames=[edit(frame) for frame in clip.frames])


def _resized(frame: Image, scale: float) -> Image:
    return cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _cropped(frame: Image) -> Image:
    height, width = frame.shape[:2]
    return frame[int(0.04 * height) : int(0.94 * height), int(0.07 * width) : int(0.97 * width)]


def _captioned(frame: Image) -> Image:
    (height, width), frame = frame.shape[:2], frame.copy()
    cv2.rectangle(frame, (int(0.1 * width), int(0.85 * height)), (int(0.9 * width), int(0.96 * height)), (0, 0, 0), -1)
    place, scale = (int(0.12 * width), int(0.93 * height)), min(width / 500, height / 330)
    return cv2.putText(
        frame, "You won't believe this", place, cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 255, 255), 1 + int(scale)
    )


def _screenshot(frame: Image) -> Image:
    """In a post on a phone, between lines of text."""
    picture = _resized(frame, min(660 / frame.shape[1], 800 / frame.shape[0]))
    page = np.full((1400, 720, 3), 245, np.uint8)
    page[:110] = (30, 60, 120)
    page[260 : 260 + len(picture), 30 : 30 + picture.shape[1]] = picture
    cv2.circle(page, (70, 190), 40, (200, 80, 60), -1)
    for left, top in [(130, 200), *((30, top) for top in range(320 + len(picture), 1380, 70))]:
        cv2.putText(
            page, f"Someone wrote {top} minutes ago", (left, top), cv2.FONT_HERSHEY_SIMPLEX, 1.1, (20, 20, 20), 2
        )
    return page


def _inside(clip: Clip, other: Clip) -> Clip:
    count, size = int(1.3 * clip.fps) | 1, clip.frames[0].shape[1::-1]
    around = [cv2.resize(other.frames[number % len(other.frames)], size) for number in range(count)]
    noise = np.resize(other.sound, count * media.RATE // clip.fps if len(clip.sound) else 0)
    sound = np.resize(clip.sound, round(clip.seconds * media.RATE)) if len(clip.sound) else clip.sound
    return replace(clip, frames=[*around, *clip.frames, *around], sound=np.concatenate([noise, sound, noise]))


def _hurried(clip: Clip, _: Clip) -> Clip:
    """At 1.1 times the speed and the same pitch."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=media.RATE, format="flt", layout="mono")
    graph.link_nodes(source, graph.add("atempo", "1.1"), graph.add("abuffersink")).configure()
    graph.push(_audio_frame(clip.sound))
    graph.push(None)
    parts = []
    try:
        while True:
            parts.append(graph.pull().to_ndarray()[0])
    except EOFError:
        return replace(clip, sound=np.concatenate(parts))


def _through_opus(clip: Clip, _: Clip) -> Clip:
    """At 24 kbit/s, as messengers send speech."""
    encoder, decoder = av.CodecContext.create("libopus", "w"), av.CodecContext.create("libopus", "r")
    encoder.sample_rate, encoder.layout, encoder.format, encoder.bit_rate = media.RATE, "mono", "flt", 24_000
    decoder.layout = "mono"
    packets = [*encoder.encode(_audio_frame(clip.sound)), *encoder.encode(None)]
    wave = np.concatenate([frame.to_ndarray()[0] for packet in packets for frame in decoder.decode(packet)]) / 2**15
    return replace(clip, sound=signal.resample_poly(wave, 1, 3), audio="libopus")


def _audio_frame(sound: Samples) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(sound)[None], "flt", "mono")
    frame.sample_rate = media.RATE
    return frame


def _trimmed(clip: Clip, _: Clip) -> Clip:
    return clip.between(0.23 * clip.seconds, 0.9 * clip.seconds)


_OF_PICTURES = {
    "re-encoded": _each(lambda frame: frame),
    "halved": _each(lambda frame: _resized(frame, 0.5)),
    "mirrored": _each(lambda frame: frame[:, ::-1]),
    "cropped": _each(_cropped),
    "bars": _each(lambda frame: np.pad(frame, ((len(frame) // 6,) * 2, (0, 0), (0, 0)))),
    "caption": _each(_captioned),
}
EDITS = {
    "video": {**_OF_PICTURES, "trimmed": _trimmed, "inside": _inside},
    "image": {**_OF_PICTURES, "screenshot": _each(_screenshot)},
    "audio": {
        "mp3": lambda clip, _: replace(clip, audio="libmp3lame"),
        "opus": _through_opus,
        "trimmed": _trimmed,
        "faster": _hurried,
        "faster and higher": lambda clip, _: replace(clip, sound=signal.resample_poly(clip.sound, 10, 11)),
    },
}
