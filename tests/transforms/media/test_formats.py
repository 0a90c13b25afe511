"""The same content, however it is stored, decodes to the same pictures and sound and scores alike."""

import os
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from scipy import signal

from deepsift.transforms.common.signals import logit_of
from deepsift.transforms.media.sounds import sounds as chunked
from tests import media

SECONDS = 1.6
SOUND, FRAMES = media.speech(SECONDS), media.still_face(SECONDS)


@pytest.fixture(scope="module")
def decode(decoder):
    def decode(path):
        with decoder.open_path(path) as opened:
            sounds = list(opened.sounds())
            frames = []
            for frame in opened.frames():
                frames.append((frame.seconds, opened.pixels()))
                if len(frames) % 10 == 1:
                    assert_parts_match(opened, frames[-1][1])
            return sounds, frames, opened.measurements()

    return decode


@pytest.fixture(scope="module")
def reference(scan, tmp_path_factory):
    return scan(media.write(tmp_path_factory.mktemp("reference") / "clip.mp4", FRAMES, SOUND))


def difference(image, wanted):
    return np.abs(image.astype(float) - wanted).mean()


def assert_parts_match(opened, whole):
    """A scan converts only parts of a frame and a small copy, so each case here checks those too."""
    height, width = whole.shape[:2]
    for left, top, right, bottom in [(width // 3, 41, width - 50, height // 2), (width - 9, height - 7, width, height)]:
        assert difference(opened.pixels((left, top, right, bottom)), whole[top:bottom, left:right]) < 1.5
    luma, grey = opened.luma((32, 16, width - 9, height - 7)), cv2.cvtColor(whole, cv2.COLOR_RGB2GRAY)[16:-7, 32:-9]
    assert luma.shape == grey.shape and np.corrcoef(luma.ravel(), grey.ravel())[0, 1] > 0.9  # its curve may differ
    size = (width // 2, height // 3)
    assert difference(opened.shrunk(size), cv2.resize(whole, size, interpolation=cv2.INTER_AREA)) < 4


def likeness(sounds, wanted=SOUND):
    samples = np.concatenate([sound.samples for sound in sounds])
    return np.abs(signal.correlate(samples, wanted)).max() / np.linalg.norm(samples) / np.linalg.norm(wanted)


def assert_scores_alike(record, reference, *branches):
    """Within a standard deviation and a half of genuine uploads, which is about three logits of score."""
    assert record.status == "ok", record.error_message
    assert record.duration_seconds == pytest.approx(SECONDS, abs=0.2)
    for branch in branches:
        assert logit_of(record.branch_score(branch)) == pytest.approx(logit_of(reference.branch_score(branch)), abs=3)


def interlace(stream):
    stream.options |= {"flags": "+ildct+ilme", "top": "1"}


VIDEOS = {
    "fragmented.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "prores.mov": {"video": "prores_ks", "pixels": "yuv422p10le", "audio": "pcm_s16le"},
    "hevc.mp4": {"video": "libx265"},
    "ten-bit.mp4": {"pixels": "yuv420p10le"},
    "full-chroma.mp4": {"pixels": "yuv444p"},
    "full-range.avi": {"video": "mjpeg", "pixels": "yuvj420p", "audio": "pcm_s16le"},
    "ffv1.mkv": {"video": "ffv1", "audio": "flac"},
    "av1.mkv": {"video": "libsvtav1", "audio": "libopus"},
    "vp8.webm": {"video": "libvpx", "audio": "libopus"},
    "no-duration.webm": {"video": "libvpx-vp9", "audio": "libopus", "muxer": {"live": "1"}},
    "mpeg4.avi": {"video": "mpeg4", "audio": "libmp3lame"},
    "transport.ts": {},
    "late.ts": {"start": 3600},
    "late.mkv": {"start": 3600},
    "program.mpg": {"video": "mpeg2video", "audio": "mp2", "rate": 48_000},
    "interlaced.ts": {"video": "mpeg2video", "audio": "ac3", "rate": 48_000, "configure": interlace},
    "flash.flv": {"video": "flv", "audio": "libmp3lame", "rate": 44_100},
    "windows.wmv": {"video": "wmv2", "audio": "wmav2", "rate": 44_100},
    "phone.3gp": {},
    "no extension": {"container": "mp4"},
    "wrong [é] 100%*.mp3": {"container": "matroska"},
}
SOUNDS = {
    "a.wav": {"audio": "pcm_s16le"},
    "96k.wav": {"audio": "pcm_s24le", "rate": 96_000},
    "a.flac": {"audio": "flac", "rate": 44_100},
    "a.mp3": {"audio": "libmp3lame", "rate": 44_100},
    "a.m4a": {},
    "a.ogg": {"audio": "flac"},
    "a.opus": {"audio": "libopus", "rate": 48_000},
}


@pytest.mark.parametrize("name", VIDEOS)
def test_video_formats(name, tmp_path, decode, scan, reference):
    # Run as root, SVT-AV1 makes its caller's thread real-time. Servers that inherited that would starve each other.
    with ThreadPoolExecutor(1) as spare_thread:
        path = spare_thread.submit(media.write, tmp_path / name, FRAMES, SOUND, **VIDEOS[name]).result()
    assert os.sched_getscheduler(0) != os.SCHED_FIFO
    sounds, frames, _ = decode(path)
    assert len(frames) == len(FRAMES) and frames[0][0] < 0.15
    assert difference(frames[20][1], media.portrait()) < 5
    assert likeness(sounds) > 0.9
    record = scan(path)
    assert (record.width, record.height) == (media.SIDE, media.SIDE)
    assert_scores_alike(record, reference, "face", "speech")


@pytest.mark.parametrize("name", SOUNDS)
def test_sound_formats(name, tmp_path, scan, reference):
    record = scan(media.write(tmp_path / name, None, SOUND, **SOUNDS[name]))
    assert_scores_alike(record, reference, "speech")
    assert record.width is None and record.face_score is None


def test_telephone_rate(tmp_path, scan):
    record = scan(media.write(tmp_path / "call.wav", None, SOUND, audio="pcm_mulaw", rate=8000))
    assert record.verdict == "not_flagged" and record.duration_seconds == pytest.approx(SECONDS, abs=0.01)


def test_amr(tmp_path, scan):
    """PyAV has no AMR encoder, but any bits make a valid frame: 20 ms at 12.2 kbit/s."""
    rng = np.random.default_rng(0)
    (tmp_path / "memo.amr").write_bytes(b"#!AMR\n" + b"".join(b"\x3c" + rng.bytes(31) for _ in range(100)))
    record = scan(tmp_path / "memo.amr")
    assert (record.status, record.audio_codec) == ("ok", "amr_nb")
    assert record.duration_seconds == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("layout", "gains"),
    [("stereo", [1, -1]), ("stereo", [0, 1]), ("5.1", [0, 0, 1, 0, 0, 0]), ("7.1", [1] * 8), ("mono", [0.01])],
)
def test_channels_and_level(layout, gains, tmp_path, scan, reference):
    path = media.write(
        tmp_path / "a.wav", None, np.outer(SOUND, gains).astype(np.float32), audio="pcm_f32le", layout=layout
    )
    assert_scores_alike(scan(path), reference, "speech")


@pytest.mark.parametrize(("fps", "searches"), [(5, 5), (24, 4), (60, 5), (240, 5)])
def test_frame_rates(fps, searches, tmp_path, scan, reference):
    from deepsift.transforms.perception.faces.sampling import FrameSampler

    assert_scores_alike(
        scan(media.write(tmp_path / "a.mp4", media.still_face(SECONDS, fps), fps=fps)), reference, "face"
    )
    sampler = FrameSampler(fps)
    assert sum(sampler.takes(number / fps) for number in range(round(SECONDS * fps))) == searches


def test_odd_size(tmp_path, scan, reference):
    record = scan(media.write(tmp_path / "a.mkv", [frame[:255, :251] for frame in FRAMES], pixels="yuv444p"))
    assert (record.width, record.height) == (251, 255)
    assert_scores_alike(record, reference, "face")


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_is_undone(degrees, mirrored, tmp_path, decode):
    upright = media.portrait()[:, :200]
    stored = np.ascontiguousarray(np.rot90(upright[:, ::-1] if mirrored else upright, -degrees // 90))
    path = media.write(
        tmp_path / "a.mp4", [stored] * 3, configure=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored)
    )
    _, frames, measured = decode(path)
    assert (measured.width, measured.height) == (200, 256)
    assert difference(frames[0][1], upright) < 4


def test_pixels_are_squared(tmp_path, scan, reference):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    record = scan(
        media.write(
            tmp_path / "a.mp4",
            [cv2.resize(frame, (192, 256), interpolation=cv2.INTER_AREA) for frame in FRAMES],
            configure=widen,
        )
    )
    assert (record.width, record.height) == (256, 256)
    assert_scores_alike(record, reference, "face")


def test_combing_is_removed(tmp_path, decode):
    woven = [media.portrait().copy() for _ in range(6)]
    for number, frame in enumerate(woven):
        frame[::2], frame[1::2] = (
            np.roll(media.portrait(), 16 * number + 8 * field, axis=1)[field::2] for field in (0, 1)
        )
    _, frames, _ = decode(media.write(tmp_path / "a.ts", woven, video="mpeg2video", configure=interlace))
    assert difference(frames[3][1][1:], frames[3][1][:-1]) < difference(woven[3][1:], woven[3][:-1]) / 2
    assert [seconds for seconds, _ in frames] == pytest.approx(np.arange(6) / 25)


@pytest.mark.parametrize("transfer", [16, 18], ids=["pq", "hlg"])
def test_hdr_gets_its_sdr_colours_back(transfer, tmp_path, decode):
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    nits = 203 * (media.portrait() / 255) ** 2.4 @ to_bt2020.T
    power, scene = (nits / 10_000) ** 0.1593, (nits / 1000) ** (1 / 1.2)
    pq = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    hlg = np.where(
        scene <= 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-6)) + 0.55991073
    )
    red, green, blue = (pq if transfer == 16 else hlg).transpose(2, 0, 1)
    luma = 0.2627 * red + 0.678 * green + 0.0593 * blue
    planes = np.array([64 + 876 * luma, 512 + 896 * (blue - luma) / 1.8814, 512 + 896 * (red - luma) / 1.4746])

    def frame():
        made = av.VideoFrame(media.SIDE, media.SIDE, "yuv444p10le")
        for plane, values in zip(made.planes, planes.round().astype("<u2"), strict=True):
            plane.update(values.tobytes())
        return made

    def tag(stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries, stream.codec_context.colorspace = (
            transfer,
            9,
            9,
        )

    _, frames, _ = decode(media.write(tmp_path / "a.mp4", [frame(), frame()], pixels="yuv444p10le", configure=tag))
    assert difference(frames[0][1], media.portrait()) < 4


def test_variable_frame_rate_keeps_its_times(tmp_path, decode):
    times = [0, 0.04, 0.08, 1.0, 1.5, 1.54, 4.0]
    _, frames, _ = decode(media.write(tmp_path / "a.mkv", FRAMES[:7], times=times))
    assert [seconds for seconds, _ in frames] == pytest.approx(times)


def test_size_rate_and_layout_may_change_midstream(tmp_path, scan, decode):
    first = media.write(tmp_path / "1.ts", FRAMES, SOUND, rate=16_000)
    larger = [cv2.resize(frame, (384, 384)) for frame in FRAMES]
    second = media.write(tmp_path / "2.ts", larger, np.column_stack([SOUND, SOUND]), rate=48_000, layout="stereo")
    (tmp_path / "both.ts").write_bytes(first.read_bytes() + second.read_bytes())
    sounds, frames, _ = decode(tmp_path / "both.ts")
    assert [frames[0][1].shape[0], frames[-1][1].shape[0]] == [256, 384]
    assert sum(len(sound.samples) for sound in sounds) / media.RATE == pytest.approx(2 * SECONDS, abs=0.25)
    record = scan(tmp_path / "both.ts")
    assert record.status == "ok" and record.duration_seconds == pytest.approx(2 * SECONDS, abs=0.25)
    assert len(record.faces) == 1


def test_cover_art_is_not_video(tmp_path, scan):
    picture = b"\0image/jpeg\0\3\0" + cv2.imencode(".jpg", media.portrait())[1].tobytes()
    frame = b"APIC" + len(picture).to_bytes(4) + b"\0\0" + picture
    tag = b"ID3\3\0\0" + bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0)) + frame
    path = media.write(tmp_path / "a.mp3", None, SOUND, audio="libmp3lame", muxer={"id3v2_version": "0"})
    path.write_bytes(tag + path.read_bytes())
    with av.open(str(path)) as container:
        assert len(container.streams.video) == 1
    record = scan(path)
    assert (record.status, record.video_codec, record.face_score) == ("ok", None, None)


def test_tags_that_are_not_utf8(tmp_path, scan):
    def name(stream):
        stream.container.metadata["title"] = stream.metadata["title"] = "TITLE"

    path = media.write(tmp_path / "a.mkv", FRAMES[:12], configure=name)
    path.write_bytes(path.read_bytes().replace(b"TITLE", b"\xff\xfe\xe9\xe8\xe7"))
    assert scan(path).status == "ok"


@pytest.mark.parametrize("unknown", [1, 2])
def test_a_track_without_a_decoder(unknown, tmp_path, scan):
    single, path = media.write(tmp_path / "single.mkv", FRAMES, SOUND), tmp_path / "a.mkv"
    with av.open(str(single)) as source, av.open(str(path), "w") as output:
        video, *audios = (output.add_stream_from_template(source.streams[index]) for index in (0, 1, 1))
        for packet in filter(lambda packet: packet.size, source.demux()):
            for stream in [video] if packet.stream.type == "video" else audios:
                copy = av.Packet(bytes(packet))
                copy.pts, copy.dts, copy.time_base, copy.stream = packet.pts, packet.dts, packet.time_base, stream
                copy.is_keyframe = packet.is_keyframe
                output.mux(copy)
    path.write_bytes(path.read_bytes().replace(b"A_AAC", b"A_XYZ", unknown))
    record = scan(path)
    assert (record.status, record.error_code) == ("partial", "unsupported_codec") and record.face_score is not None
    assert (record.speech_score is not None) == (unknown == 1)


@pytest.mark.parametrize(("stamped_seconds", "wanted_seconds"), [(0.099, 59.4), (0.0, 60)], ids=["creeping", "stuck"])
def test_sound_keeps_to_its_times_unless_they_are_broken(stamped_seconds, wanted_seconds):
    """Joined clips overlap a little at each cut. Uncorrected, that adds up until the lips are out of step."""

    def tenths():
        for number in range(600):
            frame = av.AudioFrame.from_ndarray(media.tone(0.1)[None], "flt", "mono")
            frame.sample_rate = media.RATE
            yield number * stamped_seconds, frame

    heard = list(chunked(tenths()))
    assert heard[-1].end_seconds == pytest.approx(wanted_seconds, abs=0.11)
    assert sum(len(sound.samples) for sound in heard) == 60 * media.RATE
