"""Faces on their side and upside down, in pictures that have no rotation tag."""

import cv2
import numpy as np
import pytest

from deepsift.transforms.perception.faces import fitting
from deepsift.transforms.perception.faces.crops import face_crop
from deepsift.transforms.perception.faces.locate import FaceSearch, locate_faces
from tests import media

WIDE = np.pad(media.portrait(), ((0, 0), (150, 10), (0, 0)))


def turned(image, turns):
    return np.ascontiguousarray(np.rot90(image, turns))


def crops(image):
    return [face_crop(image, landmarks).astype(int) for landmarks in locate_faces(image, most=9)]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_face_gives_one_upright_crop(turns):
    (upright,), (found,) = crops(WIDE), crops(turned(WIDE, turns))
    assert abs(found - upright).mean() < 8


def test_a_turned_face_beside_an_upright_one():
    first, second = crops(np.hstack([media.portrait(), turned(media.portrait(), 1)]))
    assert abs(first - second).mean() < 8


def test_no_face_is_invented():
    noise = np.random.default_rng(0).integers(0, 256, (10, 30, 40, 3), np.uint8)
    blobs = [cv2.resize(image, (320, 240), interpolation=cv2.INTER_CUBIC) for image in noise]
    assert not any(locate_faces(image) for image in [*blobs, *media.pattern(0.1)])


def test_steady_video_is_searched_once_a_second_and_seldom_at_other_turns(monkeypatch):
    searches, detect, search = [], fitting.detect_faces, FaceSearch()
    monkeypatch.setattr(fitting, "detect_faces", lambda *given: searches.append(1) or detect(*given))
    assert all(len(search.landmarks(WIDE, 9, number / 3)) == 1 for number in range(12))
    assert len(searches) == 4 + 2 * 3


def test_a_cut_or_a_lost_face_is_searched_at_once():
    search, (left, right) = FaceSearch(), (np.roll(WIDE, shift, axis=1) for shift in (-140, 0))
    both = np.hstack([left[:, :208], right[:, 208:]])
    found = [search.landmarks(picture, 9, number / 10) for number, picture in enumerate([left, right, 0 * left, both])]
    assert [[bool(face[:, 0].mean() > 208) for face in faces] for faces in found[:3]] == [[False], [True], []]
    assert len(found[3]) == 2


def test_a_video_that_turns_over_is_followed(tmp_path, scan):
    frames = media.still_face(1) + [turned(media.portrait(), 1)] * 75 + media.still_face(1)
    row = scan(media.write(tmp_path / "a.mp4", frames))
    assert sum(span.seconds for span in row.spans if span.branch == "face") > 3.5
