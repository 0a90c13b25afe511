"""What covers a face: lines of text across it, or something before its mouth.

Colours are compared only with the same face's own skin and eyes, so no skin tone or light is the norm.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.crops import Square, face_square
from deepsift.transforms.perception.faces.regions import hull_mask
from deepsift.transforms.perception.faces.tracks import Track

_PIXELS, _MARGIN = 112, 1.15
_PAINT = 128  # the networks take a flat grey bar for nothing, and an inpainted one for a forgery
_PAINT_REACH = 4  # further rows, since the tips of letters look like a decoder's errors
_CHEEKS_AND_NOSE = [6, 117, 118, 195, 346, 347]
_MID_FOREHEAD = [9, 108, 151, 337]
_EYES = topology.LEFT_EYE + topology.RIGHT_EYE + topology.BROWS

_STROKE_CONTRAST, _STROKE_BRIGHTNESS = 60, 180  # grey levels
_WORD_SIZE = (45, 7)
_TEXT_FROM, _TEXT_AMONG_HAIR_FROM = 0.12, 0.18  # shares of a word's pixels that begin the side of a stroke
_TEXT_UNTIL = 0.3  # of the densest row
_TEXT_REACH, _TEXT_PADDING = 4, 2  # rows
_MOST_TEXT = 0.45  # of the face's height

# Colours are natural logarithms of ratios.
_BLACK_LEVEL = 12
_LEAST_REDNESS_SHARE, _REDNESS_TOLERANCE = 0.7, 0.08
_FOREIGN_ON_LIPS, _FOREIGN_AROUND_LIPS = 0.4, 0.25
_COLOURED_LIGHT_FROM = 0.6  # in such light, the hues of a bare face differ more
_LEAST_LIP_TINT = 0.04
_LEAST_CONTRAST, _LEAST_CONTRAST_SHARE = 0.32, 0.7


@dataclass(frozen=True)
class Cover:
    hides_mouth: bool
    hides_face: bool  # so much, or in such a way, that the rest cannot be judged
    square: Square
    text_rows: Array  # whether each row of the square holds text

    @property
    def has_text(self) -> bool:
        return bool(self.text_rows.any())

    def text_in(self, square: Square, size: int) -> Array:
        """Which pixels of a crop lie on a line of text."""
        corners = square.points_in_picture(np.array([[0, 0], [1, 0], [0, 1]]), size)
        first, right, below = self.square.points_in_crop(corners, _PIXELS)[:, 1]
        rows = first + np.add.outer((below - first) * np.arange(size), (right - first) * np.arange(size))
        return np.asarray(_widened(self.text_rows, _PAINT_REACH)[rows.round().astype(int).clip(0, _PIXELS - 1)])


class _Mouth(NamedTuple):
    is_foreign: bool = False  # it and its surroundings have a colour that the face has not
    is_grey: bool = False  # much less red than the face
    is_blank: bool = False  # with neither a tint of its own nor a line between the lips


class CoverFinder:
    """Each cover is believed for one further sampled frame, since it is missed more often than it leaves."""

    def __init__(self) -> None:
        self._previous: dict[Track, Cover] = {}

    def search(self, picture: Picture, faces: Mapping[Track, Array]) -> dict[Track, Cover]:
        found = {track: find_cover(picture, landmarks) for track, landmarks in faces.items()}
        covers = {track: max(cover, self._previous.get(track, cover), key=_severity) for track, cover in found.items()}
        self._previous = {track: cover for track, cover in self._previous.items() if not track.has_ended} | found
        return covers


def find_cover(picture: Picture, landmarks: Array) -> Cover:
    face = face_square(landmarks)
    # Captions follow the picture's edges, and not the tilt of the head.
    square = Square(face.centre, _MARGIN * face.side, round(face.radians / (math.pi / 2)) * math.pi / 2)
    crop, points = square.cut(picture, _PIXELS), square.points_in_crop(landmarks, _PIXELS)
    rows = _text_rows(crop, points)
    lip_rows = points[topology.INNER_UPPER_LIP + topology.INNER_LOWER_LIP, 1].round().astype(int).clip(0, _PIXELS - 1)
    is_written_on = bool(rows[lip_rows.min() : lip_rows.max() + 1].any())
    mouth = _inspect_mouth(crop, points)
    # A thing of the skin's own colour, such as a hand, does not mislead the face networks.
    hides_face = mouth.is_foreign or (mouth.is_grey and not is_written_on) or bool(rows.mean() * _MARGIN > _MOST_TEXT)
    return Cover(hides_face or is_written_on or mouth.is_blank, hides_face, square, rows)


def cut_uncovered(picture: Picture, square: Square, size: int, cover: Cover | None) -> Image:
    """The square's crop, with any lines of text painted out."""
    crop = square.cut(picture, size)
    if cover and cover.has_text:
        crop[cover.text_in(square, size)] = _PAINT
    return crop


def _severity(cover: Cover) -> tuple[bool, bool, bool]:
    return cover.hides_face, cover.hides_mouth, cover.has_text


def _text_rows(crop: Image, points: Array) -> Array:
    """Letters are a dense row of bright upright strokes. In a face, only teeth and eyes have such."""
    left, right = crop[:, :-2], crop[:, 2:]
    is_bright = _brightest(cv2.max(left, right)) > _STROKE_BRIGHTNESS
    # Each side of a stroke counts once in a row, so one broad edge, such as a collar's, is no text.
    sides = [
        is_bright & (_brightest(cv2.subtract(*pair)) > _STROKE_CONTRAST) for pair in ((left, right), (right, left))
    ]
    strokes = np.logical_or(*(side[:, 1:] & ~side[:, :-1] for side in sides))
    under_chin = points[topology.JAW[5:-5]] + (0, _PIXELS / 6)
    skin = _inside(np.vstack([points[topology.JAW + topology.FOREHEAD], under_chin]), -2)
    skin = (skin & ~_inside(points[topology.INNER_LIPS], 2) & ~_inside(points[_EYES], 4))[:, 2:-1]
    stroke_share, skin_share = (cv2.blur(mask.astype(np.float32), _WORD_SIZE) for mask in (strokes & skin, skin))
    density = (stroke_share / np.maximum(skin_share, 0.6)).max(axis=1)
    is_low = np.arange(_PIXELS) > points[topology.NOSE_TIP, 1] - _WORD_SIZE[1]
    is_sure = density > np.where(is_low, _TEXT_FROM, _TEXT_AMONG_HAIR_FROM)
    return _widened(_widened(is_sure, _TEXT_REACH) & (density > _TEXT_UNTIL * density.max()), _TEXT_PADDING)


def _widened(rows: Array, reach: int) -> Array:
    return np.convolve(rows, np.ones(2 * reach + 1), "same") > 0


def _inspect_mouth(crop: Image, points: Array) -> _Mouth:
    def colours(mask: Array) -> Array:
        """Pixels × (red against green, green against blue, brightness)."""
        red, green, blue = np.log(crop[mask].T + np.float32(_BLACK_LEVEL))
        return np.column_stack([red - green, green - blue, (red + green + blue) / 3])

    outline = points[topology.OUTER_LIPS]
    masks = (
        _inside(outline),
        _inside(outline, 4) & ~_inside(outline, 1),
        _inside(points[_CHEEKS_AND_NOSE]) | _inside(points[_MID_FOREHEAD]),
        _inside(points[_EYES]),
    )
    lips, around, upper_face, eyes = regions = [colours(mask) for mask in masks]
    if not all(map(len, regions)):
        return _Mouth()
    skin, redness = np.median(upper_face[:, :2], axis=0), np.percentile(lips[:, 0], 75)
    lip_contrast, eye_contrast = (np.ptp(np.percentile(region[:, 2], [5, 95])) for region in (lips, eyes))
    return _Mouth(
        is_foreign=_strangeness(lips, skin) > _FOREIGN_ON_LIPS and _strangeness(around, skin) > _FOREIGN_AROUND_LIPS,
        is_grey=bool(redness < min(_LEAST_REDNESS_SHARE * skin[0], skin[0] - _REDNESS_TOLERANCE)),
        is_blank=bool(
            lip_contrast < min(_LEAST_CONTRAST, _LEAST_CONTRAST_SHARE * eye_contrast)
            and redness - np.median(around[:, 0]) < _LEAST_LIP_TINT
        ),
    )


def _strangeness(colours: Array, skin: Array) -> float:
    """The median distance from the hues between grey and deepened skin, which include beards and shadows."""
    depth = (colours[:, :2] @ skin / (skin @ skin + 1e-4)).clip(0, 2)
    distance = np.median(np.linalg.norm(colours[:, :2] - np.outer(depth, skin), axis=1))
    return float(distance / np.maximum(1, np.linalg.norm(skin) / _COLOURED_LIGHT_FROM))


def _brightest(image: Array) -> Array:
    red, green, blue = cv2.split(image)
    return cv2.max(cv2.max(red, green), blue)


def _inside(points: Array, grown: int = 0) -> Array:
    return hull_mask(points.round(), _PIXELS, grown) > 0
