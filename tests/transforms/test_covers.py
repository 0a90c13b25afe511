"""A covered mouth or face is not judged as if it were seen."""

import cv2
import numpy as np
import pytest

from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.cover import CoverFinder, cut_uncovered, find_cover
from deepsift.transforms.perception.faces.crops import face_square
from deepsift.transforms.perception.faces.locate import locate_faces
from deepsift.transforms.perception.faces.tracks import Track
from tests import covers, media

STYLES = range(4)
TONES = {"as it is": (1, 1, 1), "dark": (0.45, 0.38, 0.35), "pale": (1.1, 1.25, 1.3)}


@pytest.fixture(scope="module")
def landmarks():
    return locate_faces(media.portrait())[0]


@pytest.fixture(params=TONES)
def face(request):
    return (media.portrait() * TONES[request.param]).clip(0, 255).astype(np.uint8)


def found(picture, landmarks):
    cover = find_cover(picture, landmarks)
    return {name for name in ("has_text", "hides_mouth", "hides_face") if getattr(cover, name)}


def test_a_bare_face_in_glasses_has_no_cover(face, landmarks):
    grey = cv2.cvtColor(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    assert found(face, landmarks) == found(grey, landmarks) == set()


@pytest.mark.parametrize("shade", [25, 200])
def test_a_beard_is_no_cover(shade, face, landmarks):
    beard = cv2.fillPoly(np.zeros(face.shape[:2], np.uint8), [landmarks[topology.JAW[2:-2]].astype(np.int32)], 1)
    cv2.fillPoly(beard, [landmarks[topology.OUTER_LIPS].astype(np.int32)], 0)
    face[beard > 0] = np.random.default_rng(0).normal(shade, 8, (beard.sum(), 1)).clip(0, 255)
    assert not find_cover(face, landmarks).hides_mouth


@pytest.mark.parametrize("style", STYLES)
def test_a_caption_hides_only_what_it_lies_on(style, face, landmarks):
    assert found(covers.chin_caption(face, landmarks, style), landmarks) == {"has_text"}
    assert found(covers.caption(face, landmarks, style), landmarks) >= {"has_text", "hides_mouth"}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("draw", [covers.sticker, covers.mask, covers.microphone, covers.hand])
def test_a_thing_before_the_mouth_is_found(draw, style, face, landmarks):
    assert "hides_mouth" in found(draw(face, landmarks, style), landmarks)


def test_text_is_painted_out_and_nothing_else(landmarks):
    square, captioned = face_square(landmarks), covers.chin_caption(media.portrait(), landmarks, 0)
    plain, painted = (
        square.cut(media.portrait(), 96),
        cut_uncovered(captioned, square, 96, find_cover(captioned, landmarks)),
    )
    is_paint = (painted == 128).all(axis=2)
    assert 0.1 < is_paint.mean() < 0.3
    assert (painted != plain).any(axis=2)[~is_paint].mean() < 0.02


def test_a_cover_outlasts_one_miss(landmarks):
    finder, track, bare = CoverFinder(), Track(), media.portrait()
    pictures = [bare, covers.mask(bare, landmarks, 0), bare, bare]
    assert [finder.search(p, {track: landmarks})[track].hides_face for p in pictures] == [False, True, True, False]


def test_a_face_beyond_the_edge_of_the_picture_does_no_harm(landmarks):
    assert not find_cover(media.portrait()[:135], landmarks).has_text


class TestScans:
    sound = media.speech(2.4)

    @pytest.fixture(scope="class")
    def frames(self):
        return media.talking_face(self.sound)

    @pytest.fixture(scope="class")
    def scan_frames(self, scan, tmp_path_factory):
        path = tmp_path_factory.mktemp("covers")
        return lambda frames, name: scan(media.write(path / f"{name}.mp4", frames, self.sound), detectors="face,lip")

    def test_a_caption_on_the_mouth_leaves_only_the_face_to_judge(self, frames, scan_frames):
        record = scan_frames(covers.covered(frames, covers.caption), "mouth")
        assert [(a.branch, a.reason) for a in record.abstentions if a.reason != "switched_off"] == [
            ("lip", "mouth_covered")
        ]
        assert record.face_score < 0.5 and record.facts == []

    def test_a_sticker_leaves_nothing_to_judge(self, frames, scan_frames):
        record = scan_frames(covers.covered(frames, covers.sticker), "sticker")
        assert {a.reason for a in record.abstentions} == {"mouth_covered", "face_covered", "switched_off"}
        assert record.verdict == "inconclusive"

    def test_only_the_uncovered_time_is_judged(self, frames, scan_frames):
        record = scan_frames(frames[:45] + covers.covered(frames[45:], covers.sticker), "later")
        assert {span.branch for span in record.spans} == {"face", "lip"}
        assert all(0.8 <= span.seconds <= 2.01 for span in record.spans)

    def test_a_caption_on_the_chin_neither_makes_nor_hides_flicker(self, frames, scan_frames):
        plain, captioned, forged = (
            next(s.score for s in scan_frames(clip, f"chin{number}").signals if s.name == "lip_flicker")
            for number, clip in enumerate(
                [frames, *(covers.covered(each, covers.chin_caption) for each in (frames, covers.redrawn(frames)))]
            )
        )
        assert captioned < plain + 0.15 and forged > max(0.5, captioned)
