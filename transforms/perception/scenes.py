"""Frames as detectors get them. Pixels are converted, and faces found, only on request."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.media.decoder import Media
from deepsift.transforms.media.lazy_image import LazyImage
from deepsift.transforms.perception.faces.finder import FaceFinder
from deepsift.transforms.perception.faces.sampling import FrameSampler
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.timing import StageTimes


@dataclass
class Scene:
    """It is good only until the next frame is decoded."""

    seconds: float
    stream: int  # 0 is the main picture track
    picture: LazyImage
    is_sampled: bool  # about three frames a second are
    _media: Media
    _finder: FaceFinder
    _times: StageTimes

    @property
    def is_still(self) -> bool:
        return self._media.header.is_still

    @cached_property
    def faces(self) -> dict[Track, Array]:
        """Each face's landmarks by its track, largest first. Only sampled frames are searched."""
        with self._times.of("find_faces"):
            return self._finder.search(self.seconds, self.picture, self.stream) if self.is_sampled else {}

    def earlier(self, frames_back: int) -> Image:
        """One of the two frames before this one."""
        return self._media.pixels(None, frames_back)


def scenes(media: Media, finder: FaceFinder, times: StageTimes) -> Iterator[Scene]:
    timed = times.of("convert")
    for stream, track in enumerate(media.header.video_tracks):
        sampler = FrameSampler(track.claimed_frame_rate)
        for frame in times.while_producing("decode", media.frames(stream)):
            picture = LazyImage((frame.height, frame.width), timed(media.pixels), timed(media.shrunk))
            yield Scene(frame.seconds, stream, picture, sampler.takes(frame.seconds), media, finder, times)
        finder.end_stream()
