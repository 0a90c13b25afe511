"""What the decoder hands over. Times count from the start of the upload."""

from dataclasses import dataclass

from deepsift.transforms.arrays import Samples
from deepsift.transforms.errors import UploadError

SAMPLE_RATE = 16_000

Size = tuple[int, int]  # width, height
Region = tuple[int, int, int, int]  # left, top, right, bottom, in displayed pixels


@dataclass(frozen=True)
class Header:
    """The chosen streams. A codec is None where there is no stream that can be decoded."""

    video_codec: str | None
    audio_codec: str | None
    claimed_frame_rate: float | None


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
    width: int
    height: int


@dataclass
class Measurements:
    """What decoding has shown so far."""

    audio_seconds: float | None = None
    video_seconds: float | None = None
    width: int | None = None
    height: int | None = None
    frames: int = 0
    problem: UploadError | None = None

    def note(self, problem: UploadError) -> None:
        self.problem = self.problem or problem
