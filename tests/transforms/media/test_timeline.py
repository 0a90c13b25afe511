"""Across joins, pauses and jumps of the clock, nothing is lost and sound stays in step with the picture."""

import av
import numpy as np
import pytest

from deepsift.transforms.common.limits import Limits
from deepsift.transforms.media.decoder import Decoder
from deepsift.transforms.media.sounds import sounds as chunked
from tests import media

CODECS = {
    "ts": {},
    "mpg": {"video": "mpeg2video", "audio": "mp2"},
    "flv": {},
    "mkv": {},
    "mp4": {},
    "avi": {"video": "mpeg4", "audio": "pcm_s16le"},
    "wmv": {"video": "wmv2", "audio": "wmav2"},
    "ogg": {"video": "libvpx", "audio": "flac"},
}
SOUND_FILES = {
    "wav": "pcm_s16le",
    "w64": "pcm_s16le",
    "aiff": "pcm_s16be",
    "caf": "pcm_s16be",
    "au": "pcm_s16be",
    "flac": "flac",
    "mp3": "libmp3lame",
    "adts": "aac",
    "opus": "libopus",
}


def clapper(path, seconds=2, sound_seconds=None, at=1, **options):
    """Black and silent, but for a flash and a beep at the same moment."""
    frames = [np.full((48, 64, 3), 255 * (number == at * 25), np.uint8) for number in range(seconds * 25)]
    sound = np.concatenate([media.silence(at), media.tone(0.1), media.silence((sound_seconds or seconds) - at - 0.1)])
    return media.write(path, frames, sound, **{"rate": 48_000} | CODECS[path.suffix[1:]] | options)


def flashes(decoded):
    return [seconds for seconds, pixels in decoded.frames[0] if pixels.mean() > 128]


def beeps(sounds):
    loud = np.concatenate([s.start_seconds + np.flatnonzero(abs(s.samples) > 0.1) / media.RATE for s in sounds])
    return loud[np.diff(loud, prepend=-1) > 0.3].tolist()


def assert_in_step(decoded, wanted_seconds):
    assert decoded.code is None
    assert (len(decoded.frames), len(decoded.sounds)) == (1, 1)
    assert flashes(decoded) == pytest.approx(wanted_seconds, abs=0.3)
    assert beeps(decoded.sounds[0]) == pytest.approx(flashes(decoded), abs=0.07)


@pytest.mark.parametrize("kind", CODECS)
def test_joined_recordings(kind, tmp_path, read):
    first = clapper(tmp_path / f"1.{kind}", sound_seconds=1.3)
    second = clapper(tmp_path / f"2.{kind}", rate=44_100)
    assert_in_step(read(first, second, first), [1, 3, 5])


@pytest.mark.parametrize("kind", ["ts", "mpg"])
@pytest.mark.parametrize("starts", [(0, 60), (600, 0), (0, 1)])
def test_a_clock_that_jumps(kind, starts, tmp_path, read):
    parts = [clapper(tmp_path / f"{start}.{kind}", sound_seconds=1.3, start=start) for start in starts]
    assert_in_step(read(*parts), [1, 3])


@pytest.mark.parametrize(
    "change",
    [
        {"muxer": {"mpegts_start_pid": "512"}},
        {"muxer": {"mpegts_start_pid": "512", "mpegts_pmt_start_pid": "768", "mpegts_service_id": "7"}},
        {"video": "mpeg2video", "audio": "mp2"},
    ],
    ids=["pids", "program", "codecs"],
)
def test_a_track_goes_on_after_its_stream_changes(change, tmp_path, read):
    first = clapper(tmp_path / "1.ts")
    assert_in_step(read(first, clapper(tmp_path / "2.ts", **change), first), [1, 3, 5])


def test_sound_that_only_a_later_part_has(tmp_path, read):
    mute = media.write(tmp_path / "1.ts", [np.zeros((48, 64, 3), np.uint8)] * 50)
    assert_in_step(read(mute, clapper(tmp_path / "2.ts")), [3])


@pytest.mark.parametrize("kind", ["ts", "mpg", "mkv"])
@pytest.mark.parametrize("pause_from", [-1, 1], ids=["starts_late", "pauses"])
def test_sound_that_is_absent_for_long(kind, pause_from, tmp_path, read):
    whole, path = (
        clapper(tmp_path / "whole.mkv", seconds=14, at=13, video="mpeg2video", audio="mp2"),
        tmp_path / "paused",
    )
    container, muxer = {
        "ts": ("mpegts", {}),
        "mpg": ("vob", {"packetsize": "256"}),
        "mkv": ("matroska", {}),
    }[kind]
    with av.open(str(whole)) as source, av.open(str(path), "w", container, options=muxer) as output:
        copies = [output.add_stream_from_template(stream) for stream in source.streams]
        for packet in filter(lambda packet: packet.size, source.demux()):
            if packet.stream.type == "video" or not pause_from < packet.pts * packet.time_base < 12:
                packet.stream = copies[packet.stream.index]
                output.mux(packet)
    assert_in_step(read(path), [13])


def test_sound_returns_to_its_times_after_an_overlap():
    def tenths():
        for number in range(30):
            frame = av.AudioFrame.from_ndarray(media.tone(0.1)[None], "flt", "mono")
            frame.sample_rate = media.RATE
            yield number / 10 - 0.4 * (number >= 10), frame

    assert list(chunked(tenths()))[-1].end_seconds == pytest.approx(2.6)


@pytest.mark.parametrize("kind", SOUND_FILES)
def test_joined_sound_files_of_differing_formats(kind, tmp_path, read):
    sound = np.concatenate([media.silence(0.5), media.tone(0.5)])
    mono = media.write(tmp_path / f"1.{kind}", None, sound, audio=SOUND_FILES[kind], rate=48_000)
    both = np.column_stack([sound, sound])
    stereo = media.write(tmp_path / f"2.{kind}", None, both, audio=SOUND_FILES[kind], rate=24_000, layout="stereo")
    decoded = read(mono, stereo, mono, mono, mono)
    assert decoded.code is None
    assert beeps(decoded.sounds[0]) == pytest.approx(np.arange(5) + 0.5, abs=0.25 if kind == "adts" else 0.02)


def test_the_limit_on_joined_files(tmp_path, read):
    part = media.write(tmp_path / "a.wav", None, media.tone(1), audio="pcm_s16le")
    decoded = read(part, part, part, decoder=Decoder(Limits(parts=2)))
    assert (decoded.code, decoded.measured.audio_seconds) == ("stream_limit", 2)
