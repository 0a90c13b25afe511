"""Copies of an upload that any browser can show. They come from the scan's own decoder, so its times hold in them."""

import io
from collections.abc import Iterator
from fractions import Fraction

import av
import cv2
import numpy as np

from deepsift.transforms.common.arrays import Image, Samples
from deepsift.transforms.media.decoder import Media
from deepsift.transforms.media.values import SAMPLE_RATE, Frame, Size

PART_SECONDS = 15

_VIDEO_PIXELS, _STILL_PIXELS = 1280, 2048  # on the longer side
_SHORTEST_FRAME_SECONDS = 0.03
_MILLISECOND = Fraction(1, 1000)
_X264 = {"preset": "ultrafast", "crf": "18", "g": "30", "colorspace": "smpte170m"}  # many times quicker than libvpx


def still_as_jpeg(media: Media) -> bytes:
    image = media.shrunk(_fitted(media.first_frame(), _STILL_PIXELS))
    return cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


def part_as_mp4(media: Media, stream: int, start_seconds: float, end_seconds: float) -> bytes:
    """Of the sound and the picture track with this number; of the main one, where there is no such track."""
    header, content = media.header, io.BytesIO()
    samples = _sound(media, stream if stream < len(header.audio_tracks) else 0, start_seconds, end_seconds)
    pictures = _pictures(media, stream if stream < len(header.video_tracks) else 0, start_seconds, end_seconds)
    with av.open(content, "w", "mp4") as output:
        audio, video, packets = output.add_stream("aac", rate=SAMPLE_RATE, layout="mono"), None, []
        for seconds, image in pictures:
            if video is None:
                video = output.add_stream("libx264", rate=30, options=_X264)
                video.height, video.width = image.shape[:2]
                video.codec_context.time_base = _MILLISECOND
            picture = av.VideoFrame.from_ndarray(image, "rgb24")
            picture.time_base, picture.pts = _MILLISECOND, round(seconds / _MILLISECOND)
            packets += video.encode(picture)
        sound = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        sound.sample_rate, sound.pts, audio.bit_rate = SAMPLE_RATE, 0, 64_000
        packets += [*(video.encode(None) if video else ()), *audio.encode(sound), *audio.encode(None)]
        output.mux(sorted(packets, key=lambda packet: (packet.pts or 0) * (packet.time_base or 1)))
    return content.getvalue()


def _sound(media: Media, track: int, start_seconds: float, end_seconds: float) -> Samples:
    """Silence fills the gaps, and gives a part without sound its full length."""
    samples = np.zeros(max(1, round((end_seconds - start_seconds) * SAMPLE_RATE)), np.float32)
    for sound in media.sounds(track):
        at = round((sound.start_seconds - start_seconds) * SAMPLE_RATE)
        if at >= len(samples):
            break
        within = sound.samples[max(0, -at) : len(samples) - at]
        samples[max(0, at) :][: len(within)] = within
    return samples


def _pictures(media: Media, track: int, start_seconds: float, end_seconds: float) -> Iterator[tuple[float, Image]]:
    """With times from the start of the part."""
    size: Size | None = None
    due = 0.0
    for number, frame in enumerate(media.frames(track)):
        if (seconds := frame.seconds - start_seconds) < due:
            continue
        if size is None:
            size = _fitted(frame, _VIDEO_PIXELS)
            if number and seconds > _SHORTEST_FRAME_SECONDS:  # the frame before is still on the screen
                yield 0.0, cv2.resize(media.pixels(frames_back=1), size, interpolation=cv2.INTER_AREA)
        if frame.seconds >= end_seconds:
            return
        yield seconds, media.shrunk(size)
        due = seconds + _SHORTEST_FRAME_SECONDS


def _fitted(frame: Frame, longest: int) -> Size:
    scale = min(1, longest / max(frame.width, frame.height))
    return max(2, round(frame.width * scale) // 2 * 2), max(2, round(frame.height * scale) // 2 * 2)
