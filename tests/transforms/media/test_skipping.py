import itertools

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepsift.transforms.media.schedules import Bursts
from deepsift.transforms.media.values import BURST_SECONDS
from tests import media

FPS, SECONDS = 10, 44


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Large enough to be skipped in, with open groups of pictures. Each frame shows its number."""

    def configure(stream):
        stream.options = {"preset": "ultrafast", "x264-params": "keyint=20:bframes=2:b-adapt=0:open-gop=1"}

    blank = np.zeros((480, 848, 3), np.uint8)
    frames = [cv2.putText(blank.copy(), str(n), (9, 99), 0, 3, (255,) * 3, 5) for n in range(FPS * SECONDS)]
    return media.write(tmp_path_factory.mktemp("clips") / "long.mp4", frames, fps=FPS, configure=configure)


def pictures(opened):
    return {frame.seconds: (frame.stretch, opened.luma((0, 0, 200, 120))) for frame in opened.frames()}


def test_skipping_changes_no_pixel_and_loses_no_wanted_frame(decoder, clip):
    with decoder.open_path(clip) as opened:
        opened.rewind(0, in_bursts=True)
        first, measured = pictures(opened), opened.measurements()
        opened.rewind(0, stretches=[(4.95, 6.95), (34.95, 39.95)])
        close = pictures(opened)
        assert not opened.measurements().needs_every_frame
        opened.rewind(0)
        every = pictures(opened)
    assert (measured.video_seconds, measured.problem) == (pytest.approx(SECONDS), None)
    assert all(np.array_equal(image, every[at][1]) for part in (first, close) for at, (_, image) in part.items())
    assert list(close) == [at for at in every if 4.95 < at < 6.95 or 34.95 < at < 39.95]
    bursts = [[at for at in first if first[at][0] == number] for number in {n for n, _ in first.values()} - {None}]
    assert all(np.diff(burst) == pytest.approx([1 / FPS] * 4) for burst in bursts)
    assert sum(at > 30 for at in first) < FPS * (SECONDS - 30) / 4


def test_damage_to_a_skipped_frame_is_noticed(decoder, clip, tmp_path):
    with av.open(str(clip)) as container:
        at = next(packet.pos for packet in container.demux() if packet.pts * packet.time_base > 35)
    content = clip.read_bytes()
    (damaged := tmp_path / "damaged.mp4").write_bytes(content[:at] + b"\x55" * 40 + content[at + 40 :])
    with decoder.open_path(damaged) as opened:
        opened.rewind(0, in_bursts=True)
        assert len(list(opened.frames())) and opened.measurements().needs_every_frame


def starts(keys, sizes=None, seconds=120, skips=True):
    bursts = Bursts()
    bursts.skips = skips
    for number in range(25 * seconds):
        bursts.see(number / 25, number in keys, (sizes or {}).get(number, 100 if number in keys else 10))
    assert all(end - start == pytest.approx(BURST_SECONDS) for start, end in bursts.stretches)
    return [start for start, _ in bursts.stretches]


@given(st.lists(st.integers(1, 400), min_size=1, max_size=4), st.booleans())
def test_no_gap_is_too_long_wherever_the_key_frames_lie(intervals, skips):
    keys = {0, *itertools.accumulate(itertools.islice(itertools.cycle(intervals), 1500))}
    assert np.diff([*starts(keys, seconds=60, skips=skips), 60]).max() + BURST_SECONDS <= (9.5 if skips else 5.5)


def test_bursts_start_at_key_frames_and_at_cuts():
    keys = set(range(0, 3000, 50))
    assert set(np.diff([start for start in starts(keys) if start > 40])) == {8}
    for more_keys, sizes in (({1540}, {}), (set(), {1540: 80})):
        assert any(61.6 <= start < 62.7 for start in set(starts(keys | more_keys, sizes)) - set(starts(keys)))


@pytest.mark.parametrize("held_at", [12, 29])
def test_a_frame_that_is_held_between_bursts_is_not_passed_over(held_at):
    bursts = Bursts()
    for number in range(30):
        bursts.see(number / FPS + 8 * (number > held_at), number == 0, 0)
    assert bursts.holds_a_frame(11) and (held_at == 12 or not bursts.holds_a_frame(3))
