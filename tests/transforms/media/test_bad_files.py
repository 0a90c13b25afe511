"""Whatever is wrong with a file, it gets a row that says what, and harms nothing else."""

import os
import socket
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.common.record import to_table
from deepsift.transforms.media.decoder import Decoder
from deepsift.transforms.scanner import Scanner, ScanSettings
from deepsift.transforms.sources.upload import Upload, UploadChangedError
from tests import media

CONTENTS = {
    "empty": (b"", "empty", "empty"),
    "text": (b"Dear all,\nplease find it attached.\n", "not_media", "text"),
    "pdf": (b"%PDF-1.7\n" + bytes(100), "not_media", "PDF"),
    "noise": (b"\0" + np.random.default_rng(0).bytes(5000), "not_media", "binary"),
    "psd": (b"8BPS" + bytes(100), "unsupported_format", "photoshop"),
    "png": (b"\x89PNG\r\n\x1a\n" + bytes(100), "damaged", "PNG"),
}


@pytest.mark.parametrize("kind", CONTENTS)
def test_the_row_says_what_a_file_is(kind, tmp_path, scan):
    content, code, words = CONTENTS[kind]
    (tmp_path / "a.mp4").write_bytes(content)
    record = scan(tmp_path / "a.mp4")
    assert (record.status, record.error_code, record.verdict, record.score) == ("failed", code, None, None)
    assert words in record.error_message


def test_archives_and_pipes(tmp_path, scan):
    with zipfile.ZipFile(tmp_path / "a.mov", "w") as archive:
        archive.write(media.SAMPLE)
    os.mkfifo(tmp_path / "pipe.mp4")
    codes = {path.name: scan(path).error_code for path in tmp_path.iterdir()}
    assert codes == {"a.mov": "not_media", "pipe.mp4": "not_a_file"}


@pytest.mark.parametrize("suffix", [".mp4", ".m3u8"])
@pytest.mark.parametrize(
    "script",
    ["#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n", "ffconcat version 1.0\nfile '{}'\n"],
)
def test_a_playlist_opens_nothing(script, suffix, tmp_path, scan):
    media.write(tmp_path / "inner.ts", media.pattern(0.2))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for target in ("inner.ts", tmp_path / "inner.ts", f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"):
            (tmp_path / f"a{suffix}").write_text(script.format(target))
            assert scan(tmp_path / f"a{suffix}").error_code == "playlist"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def cut(path, share):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    return path


def test_an_mp4_without_its_index_was_truncated(tmp_path, scan):
    record = scan(cut(media.write(tmp_path / "a.mp4", media.still_face(), media.speech()), 0.7))
    assert (record.status, record.error_code) == ("failed", "truncated")


@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.flv", {}), ("a.avi", {"audio": "libmp3lame"})])
def test_a_missing_tail_is_partial(name, options, tmp_path, scan):
    record = scan(cut(media.write(tmp_path / name, media.still_face(4), media.speech(4), **options), 0.75))
    assert record.status == "partial" and record.error_code in ("truncated", "damaged")
    assert 1 < record.analyzed_seconds < 3.5
    assert record.face_score is not None and record.speech_score is not None
    assert record.outcome == "partial"


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.flac", "flac"), ("a.mp3", "libmp3lame")])
def test_a_cut_sound_file_is_partial(name, codec, tmp_path, scan):
    record = scan(cut(media.write(tmp_path / name, None, media.speech(4), audio=codec), 0.5))
    assert (record.status, record.error_code) == ("partial", "truncated")
    assert record.analyzed_seconds == pytest.approx(2, abs=0.4)


def test_a_wav_that_was_streamed_without_its_length_is_whole(tmp_path, scan):
    content = bytearray(media.write(tmp_path / "a.wav", None, media.speech(), audio="pcm_s16le").read_bytes())
    at = content.index(b"data") + 4
    content[4:8] = content[at : at + 4] = b"\xff" * 4
    (tmp_path / "a.wav").write_bytes(content)
    assert scan(tmp_path / "a.wav").status == "ok"


@pytest.fixture(scope="module")
def small_files(tmp_path_factory):
    folder, frames, sound = tmp_path_factory.mktemp("small"), media.pattern(0.6, size=(64, 48)), media.tone(0.6)
    kinds = {
        "a.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
        "b.mp4": {},
        "a.mkv": {},
        "a.ts": {},
        "a.flv": {},
        "a.avi": {"video": "mpeg4"},
    }
    return folder, [
        media.write(folder / name, frames, sound, **options).read_bytes() for name, options in kinds.items()
    ]


@given(st.integers(0, 5), st.floats(0.02, 1), st.integers(0, 40), st.integers(0, 2**32))
def test_any_damage_gives_a_row(small_files, scan, which, kept, flips, seed):
    folder, contents = small_files
    content, rng = np.frombuffer(contents[which], np.uint8).copy(), np.random.default_rng(seed)
    content[rng.integers(len(content), size=flips)] = rng.integers(256, size=flips)
    (folder / "damaged").write_bytes(content[: int(kept * len(content))].tobytes())
    record = scan(folder / "damaged")
    assert (record.status == "ok") == (record.error_code is None) == (record.error_message is None)
    assert record.verdict == (None if record.status == "failed" else "inconclusive")
    assert len(to_table([record])) == 1


class Sabotaged(Upload):
    """Calls `harm` in the middle of being read."""

    def open(self, limits=None):
        file, harm = open(self.uri, "rb"), self.attributes.pop("harm")  # noqa: SIM115
        reads = iter([lambda: None, harm])

        class File:
            seek, __exit__ = file.seek, file.__exit__

            def __enter__(self):
                return self

            def read(self, size):
                next(reads, lambda: None)()
                return file.read(size)

        return File()


def sabotaged(path, harm):
    return Sabotaged(**vars(Upload.at(str(path))) | {"attributes": {"harm": harm}})


@pytest.fixture(scope="module")
def strict_scanner():
    limits = Limits(pixels=600 * 600, duration_seconds=2, faces=1)
    return Scanner(ScanSettings(limits=limits, concurrent_scans=1))


def test_a_storage_fault_is_not_the_uploads(tmp_path, strict_scanner):
    def fail():
        raise ConnectionResetError("the storage went away")

    path = media.write(tmp_path / "a.mp4", media.pattern(1))
    with pytest.raises(ConnectionResetError):
        strict_scanner.scan(sabotaged(path, fail))
    with pytest.raises(UploadChangedError):
        strict_scanner.scan(sabotaged(path, lambda: os.utime(path, (1, 1))))
    assert strict_scanner.scan(Upload.at(str(path))).status == "ok"


def test_limits(tmp_path, strict_scanner):
    def scan(frames, sound=None):
        return strict_scanner.scan(Upload.at(str(media.write(tmp_path / "a.mp4", frames, sound))))

    huge = scan(media.pattern(0.1, size=(800, 600)))
    assert (huge.status, huge.error_code) == ("failed", "pixel_limit")
    long = scan(media.still_face(4), media.speech(4))
    assert (long.status, long.error_code, long.duration_seconds) == ("partial", "duration_limit", None)
    assert long.analyzed_seconds == pytest.approx(2, abs=0.1) and long.face_score is not None
    crowd = scan([np.hstack([frame, frame]) for frame in media.still_face(1)])
    assert (crowd.status, crowd.error_code) == ("partial", "face_limit")


@pytest.mark.parametrize("code", ["stream_limit", "memory_limit", "time_limit"])
def test_the_decoders_own_limits(code, tmp_path):
    limits = {
        "stream_limit": Limits(streams=1),
        "memory_limit": Limits(decoder_memory_bytes=30 * 2**20),
        "time_limit": Limits(processing_seconds=0),
    }
    path = media.write(tmp_path / "a.mp4", media.pattern(0.2, size=(3840, 2160)), media.silence(0.2))
    with pytest.raises(UploadError) as raised, Decoder(limits[code]).open_path(path) as opened:
        for _ in opened.frames():
            opened.pixels()
        raise opened.measurements().problem
    assert raised.value.code == code
