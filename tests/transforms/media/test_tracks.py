"""Every track is offered, the main one first, and shown as a player shows it."""

import struct

import av
import numpy as np
import pytest
from av.stream import Disposition

from deepsift.transforms.common.limits import Limits
from deepsift.transforms.media.decoder import Decoder
from tests import media


def muxed(path, *sources):
    """The only stream of each source, all marked as default."""
    with av.open(str(path), "w") as output:
        inputs = [av.open(str(source)) for source in sources]
        copies = [output.add_stream_from_template(source.streams[0]) for source in inputs]
        for copy in copies:
            copy.disposition = Disposition.default
        for source, copy in zip(inputs, copies, strict=True):
            for packet in filter(lambda packet: packet.size, source.demux()):
                packet.stream = copy
                output.mux(packet)
    return path


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_the_film_comes_before_its_thumbnail(name, tmp_path, read):
    thumbnail = media.write(tmp_path / "1.mp4", media.pattern(0.04, size=(320, 240)))
    decoded = read(muxed(tmp_path / name, thumbnail, media.write(tmp_path / "2.mp4", media.pattern(1))))
    assert [len(track) for track in decoded.frames] == [25, 1]
    assert (decoded.code, decoded.measured.width, decoded.measured.video_seconds) == (None, 160, pytest.approx(1))


@pytest.fixture
def three_sounds(tmp_path):
    sources = [media.write(tmp_path / f"{n}.wav", None, media.tone(n), audio="pcm_s16le") for n in (1, 3, 2)]
    return muxed(tmp_path / "a.mkv", *sources)


def test_every_sound_track_is_offered(three_sounds, read):
    decoded = read(three_sounds)
    assert [track[-1].end_seconds for track in decoded.sounds] == [1, 3, 2]
    assert (decoded.code, decoded.measured.audio_seconds) == (None, 3)


def test_tracks_past_the_limit_are_reported(three_sounds, read):
    decoded = read(three_sounds, decoder=Decoder(Limits(tracks=2)))
    assert (len(decoded.sounds), decoded.code) == (2, "track_limit")
    assert "1 of 3 audio tracks" in decoded.measured.problem.message


@pytest.mark.parametrize(
    ("tag", "seconds", "code"),
    [
        (b"apac", [2], None),
        (b"apac", [4], "unsupported_codec"),
        (b"apac", [2, 2], "unsupported_codec"),
        (b"abcd", [2], "unsupported_codec"),
    ],
)
def test_only_a_spatial_copy_of_the_stereo_track_is_not_missed(tag, seconds, code, tmp_path, read):
    others = [media.write(tmp_path / f"{n}.mov", None, media.tone(n), audio="alac") for n in seconds]
    stereo = media.write(tmp_path / "stereo.mov", None, media.tone(2))
    decoded = read(muxed(tmp_path / "a.mov", stereo, *others).read_bytes().replace(b"alac", tag))
    assert (len(decoded.sounds), decoded.code) == (1, code)


def test_frames_above_4k_keep_fewer_before_them(tmp_path, decoder):
    shades = [np.full((16, 16, 3), shade, np.uint8) for shade in (50, 200)]
    frames = [av.VideoFrame.from_ndarray(image, "rgb24").reformat(6400, 4000, "yuv420p") for image in shades]
    with av.open(str(tmp_path / "a.avi"), "w") as output:
        stream = output.add_stream("mpeg4", width=6400, height=4000)
        output.mux([packet for frame in [*frames, None] for packet in stream.encode(frame)])
    with decoder.open_path(tmp_path / "a.avi") as opened:
        assert len(list(opened.frames())) == 2
        assert opened.pixels((0, 0, 8, 8), frames_back=1).mean() == pytest.approx(200, abs=4)


def test_a_skipped_or_absent_track_is_no_fault(tmp_path, decoder):
    with decoder.open_path(media.write(tmp_path / "a.mp4", media.pattern(1), media.tone(1))) as opened:
        assert list(opened.sounds()) and not list(opened.sounds(1)) and not list(opened.frames(1))
        assert (opened.measurements().frames, opened.measurements().problem) == (0, None)


def test_a_clean_aperture_is_cut_out(tmp_path, decoder):
    content = bytearray(media.write(tmp_path / "a.mov", media.still_face(0.2)).read_bytes())
    aperture = struct.pack(">I4s8i", 40, b"clap", 100, 1, 80, 1, 10, 1, -20, 1)
    at = content.rindex(b"moov")
    for box in b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1":
        at = content.index(box, at)
        size = int.from_bytes(content[at - 4 : at])
        struct.pack_into(">I", content, at - 4, size + len(aperture))
    content[at - 4 + size : at - 4 + size] = aperture
    (tmp_path / "a.mov").write_bytes(content)
    assert_shows(decoder, tmp_path / "a.mov", media.portrait()[68:148, 88:188])


def test_a_matroska_crop_is_cut_out(tmp_path, decoder):
    """PyAV cannot write a crop, so it takes the 11 bytes of the track's UID."""
    content = media.write(tmp_path / "a.mkv", media.still_face(0.2), muxer={"write_crc32": "0"}).read_bytes()
    uid = content.index(b"\x73\xc5\x88")
    video = content.index(b"\xb0\x82\x01\x00") - 2
    crop = b"\x54\xcc\x81\x20" + b"\x54\xaa\x84" + (56).to_bytes(4)  # 32 from the left, 56 from the bottom
    resized = bytes([0xE0, content[video + 1] + len(crop)])
    (tmp_path / "a.mkv").write_bytes(content[:uid] + content[uid + 11 : video] + resized + crop + content[video + 2 :])
    assert_shows(decoder, tmp_path / "a.mkv", media.portrait()[:200, 32:])


def test_a_tag_cannot_pose_as_a_crop(tmp_path, read):
    def tag(stream):
        stream.metadata["title"] = "Frame Cropping: 50/50/50/50"

    assert read(media.write(tmp_path / "a.mkv", media.pattern(0.2), configure=tag)).measured.width == 160


def assert_shows(decoder, path, wanted):
    with decoder.open_path(path) as opened:
        frame = next(opened.frames())
        assert (frame.height, frame.width) == wanted.shape[:2]
        assert abs(opened.pixels().astype(int) - wanted).mean() < 4
        assert abs(opened.pixels((20, 30, 70, 60)).astype(int) - wanted[30:60, 20:70]).mean() < 4
        assert opened.shrunk((32, 32)).mean(axis=(0, 1)) == pytest.approx(wanted.mean(axis=(0, 1)), abs=5)


@pytest.mark.parametrize("matrix", [8, 10, 12])
def test_matrices_that_swscale_refuses(matrix, tmp_path, decoder):
    red, green, blue = media.portrait().transpose(2, 0, 1) / 255
    if matrix == 8:
        luma, first, second = (red + 2 * green + blue) / 4, (2 * green - red - blue) / 4, (red - blue) / 2
    else:
        luma = 0.2627 * red + 0.678 * green + 0.0593 * blue
        first, second = (blue - luma) / 1.8814, (red - luma) / 1.4746
    planes = np.array([16 + 219 * luma, 128 + 224 * first, 128 + 224 * second]).round().astype(np.uint8)

    def tag(stream):
        stream.codec_context.colorspace, stream.codec_context.color_primaries = matrix, 9

    frames = [av.VideoFrame.from_ndarray(planes, "yuv444p") for _ in range(2)]
    assert_shows(decoder, media.write(tmp_path / "a.mp4", frames, pixels="yuv444p", configure=tag), media.portrait())
