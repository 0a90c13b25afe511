"""What an upload's header claims about its length and size. This runs in the decoder's process."""

import os
from dataclasses import dataclass
from typing import BinaryIO

import av

from deepsift.transforms.common.limits import Limits
from deepsift.transforms.media.container import open_container
from deepsift.transforms.media.parts import Part, PartFile


@dataclass(frozen=True)
class Claims:
    seconds: float = 0.0
    sound_tracks: int = 0
    megapixels: tuple[float, ...] = ()  # of each picture track
    is_still: bool = False


def read_claims(file: BinaryIO) -> Claims | None:
    """None if the header gives no length, as in a browser's recording."""
    with open_container(PartFile(file, Part(0, file.seek(0, os.SEEK_END))), Limits()) as container:
        if not container.duration or container.duration < 0:
            return None
        pictures = [
            stream.codec_context
            for stream in container.streams.video
            if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic
        ]
        sizes = tuple(picture.width * picture.height / 1e6 for picture in pictures)
        return Claims(container.duration / av.time_base, len(container.streams.audio), sizes)
