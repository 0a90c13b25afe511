"""What the decoder hands over. Times count from the start of the upload. The parent enforces these types."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from msgspec import Meta

from deepsift.transforms.common.arrays import Samples
from deepsift.transforms.common.errors import UploadError

SAMPLE_RATE = 16_000
MAX_PIXEL_ASPECT = 4
BURST_SECONDS = 0.42
FOLLOWED_SECONDS = 30.0  # in which a first look skips no group of pictures, so that short copies can be matched

Size = tuple[int, int]  # width, height
Region = tuple[int, int, int, int]  # left, top, right, bottom, in displayed pixels
Stretch = tuple[float, float]  # start and end, in seconds

Name = Annotated[str, Meta(max_length=80, pattern=r"^[ -~]*\Z")]
Amount = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Side = Annotated[int, Meta(gt=0, lt=2**31)]


class Crop(NamedTuple):
    """The pixels that a container takes off each side of a stored frame."""

    left: int = 0
    right: int = 0
    top: int = 0
    bottom: int = 0


@dataclass(frozen=True)
class VideoTrack:
    codec: Name
    claimed_frame_rate: Amount | None


@dataclass(frozen=True)
class AudioTrack:
    codec: Name


@dataclass(frozen=True)
class Header:
    """The tracks that can be decoded, the main one of each kind first. A still has one frame, at 0 s."""

    video_tracks: tuple[VideoTrack, ...] = ()
    audio_tracks: tuple[AudioTrack, ...] = ()
    is_still: bool = False
    can_skip: bool = False  # whether its pictures can be read in part, and again

    @property
    def video_codec(self) -> str | None:
        return self.video_tracks[0].codec if self.video_tracks else None

    @property
    def audio_codec(self) -> str | None:
        return self.audio_tracks[0].codec if self.audio_tracks else None

    @property
    def claimed_frame_rate(self) -> float | None:
        return self.video_tracks[0].claimed_frame_rate if self.video_tracks else None


@dataclass(frozen=True)
class Sound:
    start_seconds: float
    samples: Samples

    @property
    def end_seconds(self) -> float:
        return self.start_seconds + len(self.samples) / SAMPLE_RATE


@dataclass(frozen=True)
class Frame:
    """A decoded frame, with its size as displayed. Its pixels are converted only on request."""

    seconds: float
    width: Side
    height: Side
    stretch: Count | None = 0  # which of those that were asked for it lies in


@dataclass
class Measurements:
    """What decoding has shown so far: the longest track of each kind, and the size of the main picture."""

    audio_seconds: Amount | None = None
    video_seconds: Amount | None = None
    width: Side | None = None
    height: Side | None = None
    frames: Count = 0
    problem: UploadError | None = None
    needs_every_frame: bool = False  # since skipping some cannot be trusted

    def note(self, problem: UploadError) -> None:
        self.problem = self.problem or problem
