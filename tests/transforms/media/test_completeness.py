"""Whole files are not called damaged, and damaged ones are not called whole."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from tests import media

NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, 6 * media.RATE).astype(np.float32)

# The name of the chunk that holds the samples' size, the size's offset from it, and its form.
SIZE_FIELDS = {
    "a.wav": ({"audio": "pcm_s16le"}, b"data", 4, "<I"),
    "rf64.wav": ({"audio": "pcm_s16le", "muxer": {"rf64": "always"}}, b"ds64", 16, "<Q"),
    "a.w64": ({"audio": "pcm_s16le"}, b"data", 16, "<Q"),
    "a.aiff": ({"audio": "pcm_s16be"}, b"SSND", 4, ">I"),
    "a.caf": ({"audio": "pcm_s16be"}, b"data", 4, ">Q"),
}


@pytest.mark.parametrize("name", SIZE_FIELDS)
@pytest.mark.parametrize(("stated", "code"), [(0, None), (8000, None), (2 * 10**9, None), (200_000, "truncated")])
def test_all_samples_are_read_whatever_length_is_stated(name, stated, code, tmp_path, read):
    options, chunk, offset, form = SIZE_FIELDS[name]
    content = bytearray(media.write(tmp_path / name, None, media.tone(2), **options).read_bytes())
    struct.pack_into(form, content, content.index(chunk) + offset, stated)
    decoded = read(bytes(content))
    assert (decoded.code, decoded.measured.audio_seconds) == (code, 2)


@pytest.mark.parametrize("tail", [b"LIST\xd0\7\0\0" + b"x" * 2000, b"TAG" + b"x" * 125], ids=["chunk", "id3v1"])
def test_tags_after_the_samples_are_not_sound(tail, tmp_path, read):
    decoded = read(media.write(tmp_path / "a.wav", None, media.tone(1), audio="pcm_s16le"), tail)
    assert (decoded.code, decoded.measured.audio_seconds) == (None, 1)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp3", {"audio": "libmp3lame"}),
        ("bare.mp3", {"audio": "libmp3lame", "muxer": {"write_xing": "0"}}),
        ("a.adts", {}),
        ("a.opus", {"audio": "libopus"}),
        ("a.flac", {"audio": "flac"}),
        ("a.ts", {}),
        ("a.mkv", {"muxer": {"cluster_time_limit": "500"}}),
        ("a.wmv", {"audio": "wmav2"}),
    ],
)
@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_filler_in_place_of_content(name, options, filler, tmp_path, read):
    content = media.write(tmp_path / name, None, NOISE, **options).read_bytes()
    half, hole = len(content) // 2, len(content) // 5
    assert read(content).code is None
    assert read(content[:half], filler * half).code in ("damaged", "truncated")
    assert read(content[:half], filler * hole, content[half + hole :]).code in ("damaged", "truncated")


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.ac3", "ac3")])
def test_a_bare_stream_that_ends_in_what_is_no_sound(name, codec, tmp_path, read):
    content = media.write(tmp_path / name, None, NOISE, audio=codec, rate=48_000).read_bytes()
    third = len(content) // 3
    for junk in (b"\xff" * third, np.random.default_rng(0).bytes(third)):
        assert read(content[:-third], junk).code == "damaged"
    assert read(content, b"APETAGEX", b"a cover " * third).code is None


def test_an_encoders_filler_is_no_hole(tmp_path, read):
    def constant_rate(stream):
        stream.options = {"x264-params": "nal-hrd=cbr:bitrate=4000:vbv-maxrate=4000:vbv-bufsize=400"}

    path = media.write(tmp_path / "a.mkv", media.pattern(1), media.tone(1), configure=constant_rate)
    assert b"\xff" * 8192 in path.read_bytes() and read(path).code is None


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.mkv", "pcm_s16le"), ("a.flac", "flac")])
def test_silence_is_no_hole(name, codec, tmp_path, read):
    assert read(media.write(tmp_path / name, None, media.silence(6), audio=codec)).code is None


@pytest.mark.parametrize("padding", [b"\0", b"\xff"])
def test_padding_around_a_whole_mp3(padding, tmp_path, read):
    decoded = read(bytes(1_100_000), media.write(tmp_path / "a.mp3", None, NOISE, audio="libmp3lame"), padding * 50_000)
    assert decoded.code is None and decoded.measured.audio_seconds == pytest.approx(6, abs=0.1)


def test_a_wmv_whose_sound_starts_late_is_whole(tmp_path, read):
    whole = media.write(tmp_path / "1.wmv", media.pattern(2), media.tone(2), video="wmv2", audio="wmav2")
    with av.open(str(whole)) as source, av.open(str(tmp_path / "2.wmv"), "w") as output:
        copies = [output.add_stream_from_template(stream) for stream in source.streams]
        for packet in filter(lambda packet: packet.size, source.demux()):
            if packet.stream.type == "video" or packet.pts * packet.time_base > 1:
                packet.stream = copies[packet.stream.index]
                output.mux(packet)
    assert read(tmp_path / "2.wmv").code is None


def test_one_frame_that_is_held_for_hours_is_whole(tmp_path, read):
    with av.open(str(tmp_path / "a.mp4"), "w") as output:
        stream = output.add_stream("libx264", rate=Fraction(1, 18_000), width=160, height=120)
        output.mux(stream.encode(av.VideoFrame.from_ndarray(media.pattern()[0], "rgb24")) + stream.encode(None))
    decoded = read(tmp_path / "a.mp4")
    assert (decoded.code, decoded.measured.frames) == (None, 1)


@pytest.mark.parametrize("rate", [16_000, 48_000])
@pytest.mark.parametrize("value", [np.inf, np.nan, 1e30, -5000])
def test_one_wild_sample_does_not_drown_the_rest(value, rate, tmp_path, read):
    content = bytearray(media.write(tmp_path / "a.wav", None, media.tone(1), audio="pcm_f32le", rate=rate).read_bytes())
    struct.pack_into("<f", content, len(content) - 8000, value)
    (sound,) = read(bytes(content)).sounds[0]
    assert abs(sound.samples).max() < 2.5 and np.median(abs(sound.samples - media.tone(1))) < 0.001
