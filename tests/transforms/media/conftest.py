from dataclasses import dataclass

import pytest

from deepsift.transforms.media.decoder import Decoder
from deepsift.transforms.media.values import Header, Measurements


@dataclass
class Decoded:
    header: Header
    sounds: list  # for each track, its chunks
    frames: list  # for each track, its (seconds, pixels)
    measured: Measurements

    @property
    def code(self):
        return self.measured.problem and self.measured.problem.code


@pytest.fixture(scope="session")
def decoder():
    decoder = Decoder()
    yield decoder
    decoder.close()


@pytest.fixture
def read(decoder, tmp_path):
    """Decodes every track of the upload that these files or bytes make when they are joined."""

    def everything(opened):
        header = opened.header
        sounds = [list(opened.sounds(track)) for track in range(len(header.audio_tracks))]
        frames = [
            [(frame.seconds, opened.pixels()) for frame in opened.frames(track)]
            for track in range(len(header.video_tracks))
        ]
        return Decoded(header, sounds, frames, opened.measurements())

    def read(*parts, decoder=decoder):
        path = tmp_path / "upload"
        path.write_bytes(b"".join(part if isinstance(part, bytes) else part.read_bytes() for part in parts))
        with path.open("rb") as file:
            return decoder.run(file, everything)

    return read
