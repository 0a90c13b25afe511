"""What perception found in a whole upload."""

from collections.abc import Mapping
from dataclasses import dataclass

from deepsift.transforms.perception.faces.tracks import Track


@dataclass(frozen=True)
class Perceived:
    """Each `why_no_…` is a reason for abstaining, or None if there was some."""

    why_no_picture: str | None
    why_no_sound: str | None
    why_no_face: str | None
    why_no_speech: str | None
    track_numbers: Mapping[Track, int]  # indices into the record's faces
    video_seconds: float
