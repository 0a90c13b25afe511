"""Frames as detectors get them. Pixels are converted, and faces found, only on request."""

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.limits import kept_frames
from deepsift.transforms.common.timing import StageTimes
from deepsift.transforms.media.decoder import Media
from deepsift.transforms.media.lazy_image import LazyImage
from deepsift.transforms.media.values import Frame, Region, Size
from deepsift.transforms.perception.faces.cover import Cover
from deepsift.transforms.perception.faces.finder import FaceFinder
from deepsift.transforms.perception.faces.sampling import BurstSampler, FrameSampler
from deepsift.transforms.perception.faces.tracks import Track


@dataclass
class Scene:
    """It is good only until the next frame is decoded."""

    stream: int  # 0 is the main picture track
    is_sampled: bool  # about three frames a second are
    _recent: Sequence[Frame]  # this one first
    _media: Media
    _finder: FaceFinder
    _times: StageTimes

    @property
    def seconds(self) -> float:
        return self._recent[0].seconds

    @property
    def stretch(self) -> int | None:
        """Which burst or longer stretch of unbroken frames it lies in. None between bursts."""
        return self._recent[0].stretch

    @property
    def earlier_seconds(self) -> list[float]:
        """The times of the few frames that `earlier` can give, the latest first."""
        return [frame.seconds for frame in self._recent[1:]]

    @property
    def is_still(self) -> bool:
        return self._media.header.is_still

    @cached_property
    def picture(self) -> LazyImage:
        return self.earlier(0)

    @cached_property
    def faces(self) -> dict[Track, Array]:
        """Each face's landmarks by its track, largest first. Only sampled frames are searched."""
        if not self.is_sampled:
            return {}
        with self._times.of("find_faces"):
            return self._finder.search(self.seconds, self.picture, self.stream, follows=self.stretch is None)

    @cached_property
    def covers(self) -> dict[Track, Cover]:
        """What covers each of `faces`."""
        return self._finder.covers.search(self.picture, self.faces) if self.is_sampled else {}

    def earlier(self, frames_back: int) -> LazyImage:
        """One of the last few frames, or the earliest of them."""
        frame, timed = self._recent[min(frames_back, len(self._recent) - 1)], self._times.of("convert")
        pixels, shrunk = (
            functools.partial(of, frames_back=frames_back) for of in (self._media.pixels, self._media.shrunk)
        )
        return LazyImage((frame.height, frame.width), timed(pixels), timed(shrunk))

    def luma(self, region: Region) -> Array:
        """A part of the picture in grey, at a fraction of the cost of its colours."""
        with self._times.of("convert"):
            return self._media.luma(region)

    def grey(self, region: Region, size: Size) -> Array:
        """Such a part at a smaller size, from about four by four pixels for each of its own."""
        left, top, right, bottom = region
        step = max(1, min((right - left) // size[0], (bottom - top) // size[1]) // 4)
        with self._times.of("convert"):
            return cv2.resize(self._media.luma(region, step), size, interpolation=cv2.INTER_AREA)


def scenes(
    media: Media, stream: int, finder: FaceFinder, times: StageTimes, *, in_bursts: bool = False
) -> Iterator[Scene]:
    """Tracks run on from burst to burst, but end with each longer stretch."""
    frames, bursts = times.while_producing("decode", media.frames(stream)), BurstSampler()
    for stretch, of_stretch in itertools.groupby(frames, lambda frame: frame.stretch):
        sampler = FrameSampler(media.header.video_tracks[stream].claimed_frame_rate)
        recent: collections.deque[Frame] = collections.deque()
        for frame in of_stretch:
            recent.appendleft(frame)
            while len(recent) > kept_frames(frame.width, frame.height):
                recent.pop()
            seconds = frame.seconds
            is_sampled = bursts.takes(seconds, stretch, finder.has_faces) if in_bursts else sampler.takes(seconds)
            yield Scene(stream, is_sampled, tuple(recent), media, finder, times)
        if not in_bursts:
            finder.end_stream()
    finder.end_stream()
