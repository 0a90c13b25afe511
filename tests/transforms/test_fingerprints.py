from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.copies import fingerprint
from benchmarks.edits import EDITS, Clip
from deepsift.training.speech.vocoders import griffin_lim
from deepsift.transforms.common.record import Segment
from deepsift.transforms.fingerprints.comparison import compare
from deepsift.transforms.fingerprints.index import Index, search_keys
from tests import media

NO_SOUND = np.zeros(0, np.float32)
OTHER = Clip(media.pattern(), media.melody())


@pytest.fixture(scope="module")
def print_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("fingerprints") / "upload"
    return lambda clip: fingerprint(clip.write(path, crf=23), thorough=True)


@pytest.fixture(scope="module")
def clip():
    whole = Clip.read(media.SAMPLE).between(0, 3.4)
    return replace(
        whole, frames=[cv2.resize(frame, (224, 224), interpolation=cv2.INTER_AREA) for frame in whole.frames]
    )


@pytest.fixture(scope="module")
def known(clip, print_of):
    return print_of(clip)


@pytest.fixture(scope="module")
def photo():
    """Blobs of many sizes, with no face."""
    rng = np.random.default_rng(0)
    grey = sum(cv2.resize(rng.normal(size=(n, n)), (400, 300), interpolation=cv2.INTER_CUBIC) for n in (8, 16, 32))
    return Clip([np.dstack([(128 + 25 * grey).clip(0, 255).astype(np.uint8)] * 3)], NO_SOUND)


def relation(query, known, *arguments):
    match = compare(query, known, *arguments)
    return match and (match.is_copy, match.is_covered)


def joined(*clips):
    return Clip([frame for clip in clips for frame in clip.frames], np.concatenate([clip.sound for clip in clips]))


@pytest.mark.parametrize("edit", ["mirrored", "cropped", "bars", "trimmed"])
def test_an_edited_video_is_found_and_is_a_copy(clip, known, print_of, edit):
    query = print_of(EDITS["video"][edit](clip, OTHER))
    index = Index([bytes(range(250)), b"", search_keys(known)])
    assert [position for position, _ in index.candidates(query)] == [2]
    assert relation(query, known) == (True, True)


def test_a_copy_inside_another_video_is_placed_and_never_covered(clip, known, print_of):
    match = compare(print_of(EDITS["video"]["inside"](clip, OTHER)), known)
    assert match.is_copy and not match.is_covered
    assert (match.start_seconds, match.end_seconds) == pytest.approx((1.32, 1.32 + clip.seconds), abs=0.2)


def test_another_mouth_under_the_same_sound_only_resembles(print_of):
    sound = media.speech(3)
    source, forgery = (print_of(Clip(media.talking_face(driver), sound)) for driver in (sound, np.roll(sound, 9000)))
    assert relation(source, forgery) == relation(forgery, source) == (False, False)


def test_a_dub_only_resembles_its_source_unless_its_sound_is_called_untouched(clip, known, print_of):
    dub = print_of(replace(clip, sound=clip.sound[::-1].copy()))
    assert relation(known, dub) == relation(dub, known) == (False, False)
    assert relation(known, dub, [Segment("face", 0, 3, 1)]) == (False, False)
    assert relation(known, dub, [], ["speech"]) == (True, False)


@pytest.mark.parametrize(("lacking", "kept", "lost"), [("sound", "face", "speech"), ("frames", "speech", "face")])
def test_a_part_may_be_missing_only_if_the_other_was_flagged(clip, known, print_of, lacking, kept, lost):
    query = print_of(replace(clip, **{lacking: getattr(clip, lacking)[:0]}))
    flags = [[Segment(name, 0, 3, 1) for name in names] for names in ([kept], [lost], [kept, lost], ["lip"], [])]
    assert [compare(query, known, flagged).is_copy for flagged in flags] == [True, False, False, False, False]
    assert not compare(known, query).is_covered


def test_sound_survives_codecs_and_speed_but_not_a_vocoder(print_of):
    voice = Clip([], media.speech(3))
    known = print_of(voice)
    for edit in ("mp3", "opus", "faster", "faster and higher"):
        assert relation(print_of(EDITS["audio"][edit](voice, OTHER)), known) == (True, True), edit
    vocoded = print_of(Clip([], griffin_lim(voice.sound, np.random.default_rng(0))))
    assert relation(known, vocoded) == relation(vocoded, known) == (False, False)


def test_a_shared_intro_matches_nothing(print_of):
    intro, voice = media.speech(3), media.speech(2.5)[::-1]
    forgery = print_of(Clip([], np.concatenate([intro, voice])))
    innocent = print_of(Clip([], np.concatenate([intro, np.random.default_rng(0).normal(0, 0.05, len(voice))])))
    for flagged in ([], [Segment("speech", 0, 5.5, 1)]):
        assert compare(innocent, forgery, flagged) is None
    alone = print_of(Clip([], intro))
    assert not compare(alone, forgery, [Segment("speech", 3, 5.5, 1)]).is_copy


def test_genuine_footage_that_a_forgery_includes_is_no_copy(clip, known, print_of):
    size = clip.frames[0].shape[1::-1]
    longer = print_of(joined(clip, Clip(media.pattern(size=size), media.melody(2))))
    assert not compare(known, longer).is_copy
    assert not compare(longer, known).is_covered


def test_a_still_survives_edits_but_not_a_new_object(photo, print_of):
    known = print_of(photo)
    for edit in ("halved", "mirrored", "cropped", "caption", "screenshot"):
        is_added_to = edit in ("caption", "screenshot")
        assert relation(print_of(EDITS["image"][edit](photo, OTHER)), known) == (True, not is_added_to), edit
    altered = photo.frames[0].copy()
    altered[100:200, 150:270] = altered[:100, :120][::-1]
    forgery = print_of(replace(photo, frames=[altered]))
    assert relation(known, forgery) == relation(forgery, known) == (False, False)


def test_black_frames_and_silence_have_no_fingerprint(print_of):
    assert not print_of(Clip([np.zeros((64, 64, 3), np.uint8)] * 30, media.silence()))


def test_a_voice_over_black_frames_is_known_by_its_sound(print_of):
    voice = Clip([np.zeros((64, 64, 3), np.uint8)] * 75, media.speech(3))
    assert relation(print_of(replace(voice, frames=[])), print_of(voice)) == (True, True)


def test_a_video_with_unseen_seconds_is_never_covered(clip, tmp_path):
    times = [number / 25 + 2 * (number >= 40) for number in range(len(clip.frames))]
    gapped = fingerprint(media.write(tmp_path / "gap.mp4", clip.frames, times=times), thorough=True)
    assert relation(gapped, gapped) == (True, False)


def test_ten_seconds_take_two_kilobytes(clip, print_of):
    assert 1000 < len(print_of(joined(*[clip] * 3).between(0, 10))) <= 2000


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    changes=st.lists(st.tuples(st.integers(0, 40) | st.integers(0, 2000), st.integers(0, 255)), max_size=6),
    cut=st.integers(0, 20000),
)
def test_damaged_bytes_crash_nothing(known, changes, cut):
    damaged = bytearray(known)
    for place, value in changes:
        damaged[place % len(known)] = value
    damaged = bytes(damaged[:cut])
    assert {position for position, _ in Index([search_keys(damaged), damaged]).candidates(damaged)} <= {0, 1}
    for match in filter(None, (compare(damaged, known), compare(known, damaged))):
        assert 0 <= match.start_seconds <= match.end_seconds and 0 <= match.distance <= 1
