"""The lattice of a decoder is found, and the patterns of codecs, graphics and scenes are not taken for it."""

import io

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from deepsift.transforms.common.signals import logit_of
from deepsift.transforms.detectors.generated.fine_lattice import fine_strength
from deepsift.transforms.detectors.generated.framing import inner_picture
from deepsift.transforms.detectors.generated.lattice import Spectrum, native_lattice, resized_lattice
from deepsift.transforms.detectors.generated.layers import FrameSums
from tests import media

SIDE = 384


def tiled(tile):
    return np.tile(tile, (SIDE // len(tile), SIDE // len(tile)) + (1,) * (tile.ndim - 2))


def coarse_lattice(seed):
    whole = cv2.GaussianBlur(tiled(np.random.default_rng(seed).normal(size=(16, 16))), (0, 0), 1)
    return whole / whole.std()


def scenery(seed, pattern=0.0):
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(rng.normal(0, 200 / size**0.8, (size, size)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        for size in (6, 24, 96, 384)
    ]
    picture = (128 + sum(layers))[..., None] * [1, 0.9, 0.8] + np.atleast_3d(pattern)
    return picture.round().clip(0, 255).astype(np.uint8)


def generated_frames(count, levels=0.15):
    return [scenery(number, levels * (coarse_lattice(9) + coarse_lattice(number % 4))) for number in range(count)]


def spectra(frames):
    sums = FrameSums()
    for number, frame in enumerate(frames):
        sums.add(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), number)
    return [Spectrum(layer) for layer in sums.layers()]


def judge(scan, path):
    record = scan(path, detectors=["generated"])
    reasons = [reason for reason in record.reasons if reason != "generated_texture"]  # the scenery is no photograph
    return reasons or [abstention.reason for abstention in record.abstentions if abstention.branch == "generated"]


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_without_a_lattice_the_strengths_are_those_of_chance(seed):
    frames = [scenery(seed + number) for number in range(4)]
    native, resized = native_lattice(spectra(frames)), resized_lattice(spectra(frames))
    assert max(abs(native.fixed), abs(native.cycling), abs(fine_strength(frames[0]))) < 4.5 and resized.strength < 6.5


def test_what_is_fixed_is_told_from_what_cycles():
    fixed, cycling = (
        native_lattice(spectra([scenery(number, 0.3 * pattern(number)) for number in range(16)]))
        for pattern in (lambda _: coarse_lattice(9), lambda number: (-1) ** number * coarse_lattice(9))
    )
    assert min(fixed.fixed, cycling.cycling) > 8 and max(fixed.cycling, cycling.fixed) < 3


@pytest.mark.parametrize(("levels", "is_judged"), [(0.15, False), (0.6, True)])
def test_a_wall_with_no_more_detail_than_a_codec_leaves_is_not_judged(levels, is_judged):
    noise = np.random.default_rng(0).random((48, SIDE, SIDE, 1)).repeat(3, axis=3)
    frames = (128 + levels * coarse_lattice(9)[..., None] + noise).astype(np.uint8)
    assert bool(spectra(frames)) == is_judged


def test_a_held_frame_is_judged_as_a_still():
    frame = scenery(0, 0.8 * coarse_lattice(9))
    held, still = native_lattice(spectra([frame] * 10)), native_lattice(spectra([frame]))
    assert held.cycling is None and held.strength == pytest.approx(still.strength, abs=0.01)


def test_deblocked_edges_rows_and_columns_are_no_lattice():
    rng, tile = np.random.default_rng(0), np.zeros((16, 16))
    tile[[0, -1], :] += np.outer([1, -1], rng.normal(size=16))
    tile[:, [0, -1]] += np.outer(rng.normal(size=16), [1, -1])
    tile += 0.1 * (rng.normal(size=16) + rng.normal(size=(16, 1)))
    assert native_lattice(spectra([scenery(number, 0.5 * tiled(tile)) for number in range(16)])).strength < 3


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([(1, 2), (2, 2), (3, 1), (3, 3)]), st.integers(230, 260), st.booleans())
def test_a_split_screen_is_judged_by_one_panel(seed, grid, side, is_mirrored):
    added = [(0, side * (count - 1)) for count in grid] + [(0, 0)]
    sums = FrameSums()
    for number in range(4):
        frame = np.pad(scenery(seed + number)[:side, :side], added, "symmetric" if is_mirrored else "wrap")
        sums.add(frame[: len(frame) // 32 * 32, : frame.shape[1] // 32 * 32, 0].copy(), number)
    left, top, right, bottom = sums.part
    assert max(right - left, bottom - top) <= side + 2
    found = [Spectrum(layer) for layer in sums.layers()]
    assert native_lattice(found).strength < 4.5 and resized_lattice(found).strength < 6.5


def test_a_split_screen_is_flagged_only_for_a_lattice_in_its_panels(tmp_path, scan):
    for levels, expected in [(0, []), (0.15, ["decoder_lattice"])]:
        frames = [np.tile(frame[:202, :360], (2, 2, 1)) for frame in generated_frames(16, levels)]
        assert judge(scan, media.write(tmp_path / "a.mp4", frames)) == expected


def screenshot(picture, left=301, top=150):
    """With a title bar, a sidebar and a caption."""
    screen = np.full((900, 1400, 3), 240, np.uint8)
    screen[:40], screen[40:, :200] = 60, 220
    for line in range(20):
        cv2.putText(screen, f"Folder {line}", (10, 80 + 30 * line), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0))
    cv2.putText(screen, "A caption", (left, top + len(picture) + 30), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (0, 0, 0))
    screen[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return screen


def between_blurred_bars(picture):
    frame = cv2.resize(cv2.GaussianBlur(cv2.resize(picture, (24, 64)), (0, 0), 2), (SIDE, 1024))
    frame[320 : 320 + SIDE] = picture
    return frame


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(220, 900), st.integers(60, 450))
def test_the_picture_within_the_picture_is_found(seed, left, top):
    picture = scenery(seed)
    assert inner_picture(picture) == (0, 0, SIDE, SIDE)
    assert inner_picture(screenshot(picture, left, top)) == pytest.approx((left, top, left + SIDE, top + SIDE), abs=4)
    assert inner_picture(between_blurred_bars(picture)) == pytest.approx((0, 320, SIDE, 320 + SIDE), abs=4)


@pytest.mark.parametrize(("levels", "expected"), [(0, []), (0.25, ["fine_lattice"])])
def test_a_still_is_judged_within_a_screenshot(levels, expected, tmp_path, scan):
    tile = np.random.default_rng(0).normal(0, levels, (8, 8, 3))
    Image.fromarray(screenshot(scenery(0, tiled(tile)))).save(tmp_path / "a.png", compress_level=1)
    assert judge(scan, tmp_path / "a.png") == expected


@pytest.mark.parametrize(("levels", "expected"), [(0, []), (0.15, ["decoder_lattice"])])
def test_a_video_is_judged_between_bars_and_after_a_title_card(levels, expected, tmp_path, scan):
    card = cv2.putText(np.full((1024, SIDE, 3), 30, np.uint8), "Title", (90, 500), 0, 2, (255, 255, 255), 3)
    frames = [card] * 30 + [between_blurred_bars(frame) for frame in generated_frames(36, levels)]
    path = media.write(tmp_path / "a.mp4", frames, fps=8)
    assert judge(scan, path) == expected
    (span,) = scan(path, detectors=["generated"]).spans  # the last half second is too short to stand alone
    assert (span.start_seconds, span.end_seconds) == pytest.approx((30 / 8, 66 / 8), abs=0.3)


def test_the_texture_is_that_of_the_picture_and_follows_it(tmp_path, scan):
    def texture(picture):
        Image.fromarray(picture).save(tmp_path / "a.png", compress_level=1)
        signals = scan(tmp_path / "a.png", detectors=["generated"]).signals
        return next(logit_of(signal.score) for signal in signals if signal.name == "generated_texture")

    smooth = cv2.resize(media.portrait(), (448, 448), interpolation=cv2.INTER_CUBIC)
    grainy = (smooth + np.random.default_rng(0).normal(0, 5, (448, 448, 1))).clip(0, 255).astype(np.uint8)
    alone = texture(grainy)
    assert texture(smooth) > alone + 0.5
    assert texture(screenshot(grainy)) == pytest.approx(alone, abs=0.4)


@pytest.mark.parametrize(("period", "expected"), [(8, []), (16, ["resized_lattice"])])
def test_a_shrunk_lattice_flags_a_still_and_a_zoomed_jpeg_pattern_does_not(period, expected, tmp_path, scan):
    rng = np.random.default_rng(0)
    pattern = tiled(rng.normal(0, 1.0, (period, period))) + rng.normal(0, 4, (SIDE, SIDE))
    picture = Image.fromarray(scenery(0, pattern)).resize([SIDE * 14 // period] * 2, Image.LANCZOS)
    picture.save(tmp_path / "a.bmp")
    assert resized_lattice(spectra([np.asarray(picture)[:320, :320]])).period == pytest.approx(14, rel=0.01)
    assert judge(scan, tmp_path / "a.bmp") == expected


def test_a_pattern_under_blocks_of_colour_is_a_jpegs():
    pattern = tiled(np.random.default_rng(0).normal(0, 0.5, (8, 8, 3)))
    blocks = np.random.default_rng(1).normal(0, 2, (SIDE // 8, SIDE // 8, 3)).repeat(8, axis=0).repeat(8, axis=1)
    assert fine_strength(scenery(0, pattern)) > 10
    assert fine_strength(scenery(0, pattern + blocks)[3:-29, 6:-26]) < 3


@pytest.mark.parametrize("scale", [3 / 4, 7 / 6, 3 / 2, 2])
def test_the_period_of_a_resized_video_is_found(scale):
    frames = [
        cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC) for frame in generated_frames(16)
    ]
    found = resized_lattice(spectra(frames))
    assert found.strength > 9 and found.period == pytest.approx(16 * scale, rel=0.01)


def test_a_pattern_in_the_scene_is_no_resized_lattice():
    fabric = 0.6 * cv2.resize(coarse_lattice(9), None, fx=1.3, fy=1.3, interpolation=cv2.INTER_CUBIC)[:SIDE, :SIDE]
    assert resized_lattice(spectra([scenery(number, fabric) for number in range(16)])).strength < 7


def test_railings_before_a_shaky_camera_are_no_resized_lattice():
    rng, frames = np.random.default_rng(0), []
    for number in range(16):
        bars = (np.arange(SIDE) + rng.integers(3)) % 21 < 5
        frames.append(scenery(number, np.outer(rng.normal(0, 2, SIDE), bars)))
    assert resized_lattice(spectra(frames)).strength < 7


@pytest.mark.parametrize(("scale", "reason"), [(1, "decoder_lattice"), (1.5, "resized_lattice")])
def test_a_lattice_of_under_one_grey_level_flags_a_video_through_a_codec(scale, reason, tmp_path, scan):
    frames = [cv2.resize(frame, None, fx=scale, fy=scale)[6:, 10:] for frame in generated_frames(24)]
    assert judge(scan, media.write(tmp_path / "a.mp4", frames))[0] == reason


@pytest.mark.parametrize(("levels", "expected"), [(0, []), (0.8, ["decoder_lattice"])])
def test_a_lattice_of_under_one_grey_level_flags_a_still(levels, expected, tmp_path, scan):
    Image.fromarray(scenery(0, levels * coarse_lattice(9))).save(tmp_path / "a.jpg", quality=95)
    assert judge(scan, tmp_path / "a.jpg") == expected


@pytest.mark.parametrize(("colours", "expected"), [(3, ["fine_lattice"]), (1, [])])
def test_a_fine_lattice_counts_only_in_colour(colours, expected, tmp_path, scan):
    tile = np.random.default_rng(0).normal(0, 0.2, (8, 8, colours))
    Image.fromarray(scenery(0, tiled(tile))).save(tmp_path / "a.png")
    assert judge(scan, tmp_path / "a.png") == expected


@pytest.mark.parametrize("options", [{"format": "JPEG", "quality": 98, "subsampling": 0}, {"format": "WEBP"}])
def test_a_codec_leaves_no_fine_lattice(options):
    Image.fromarray(scenery(0)).save(file := io.BytesIO(), **options)
    assert fine_strength(np.asarray(Image.open(file))) < 3


def test_a_generated_insert_shows_where_it_is(tmp_path, scan):
    frames = [scenery(number, 0.15 * (24 <= number < 48) * coarse_lattice(9)) for number in range(72)]
    record = scan(media.write(tmp_path / "a.mkv", frames, fps=3, video="ffv1"), detectors=["generated"])
    assert record.reasons[0] == "decoder_lattice" and record.generated_score == record.score
    worst = max(record.segments, key=lambda segment: segment.score)
    assert (worst.start_seconds, worst.end_seconds) == pytest.approx((8, 16), abs=0.1)


def test_graphics_and_thumbnails_are_not_judged(tmp_path, scan):
    slide, sheet = np.full((2, SIDE, SIDE), 255, np.uint8)
    cv2.putText(slide, "Agenda", (20, 80), cv2.FONT_HERSHEY_SIMPLEX, 2, 0, 3)
    sheet[5::16] = sheet[:, 5::64] = 220
    pictures = [
        ("not_photographic", slide),
        ("not_photographic", sheet),
        ("regular_pattern", scenery(0, 4 * coarse_lattice(9))),
        ("picture_too_small", scenery(0)[:128, :128]),
    ]
    for number, (reason, picture) in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
        assert judge(scan, tmp_path / f"{number}.png") == [reason]
