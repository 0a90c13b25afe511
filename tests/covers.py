"""Things that cover a face, drawn on test frames. Each takes a frame, the face's landmarks and a seeded style."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.crops import face_square
from deepsift.transforms.perception.faces.locate import follow_face, locate_faces

_WORDS = ["and", "that", "is", "why", "we", "never", "really", "thought", "about", "what", "people", "would", "say"]
_TEXT_COLOURS = [(255, 255, 255), (255, 255, 255), (255, 230, 0), (60, 255, 90)]
_CLOTH_COLOURS = [(140, 190, 225), (232, 232, 235), (28, 28, 32), (70, 130, 110)]
_STICKER_COLOURS = [(255, 205, 50), (255, 205, 50), (235, 30, 60), (60, 120, 240)]
_WORDS_SECONDS = 0.6


def covered(frames, draw, style=0, fps=25):
    """A caption stays where the face began. Any other cover moves with the face."""
    drawn, landmarks = [], None
    for number, frame in enumerate(frames):
        if landmarks is None:
            landmarks = next(iter(locate_faces(frame)), None)
        elif draw not in (caption, chin_caption):
            landmarks = follow_face(frame, landmarks)
        timing = {"seconds": number / fps} if draw in (caption, chin_caption) else {}
        drawn.append(frame if landmarks is None else draw(frame, landmarks, style, **timing))
    return drawn


def mouth_of(landmarks):
    return landmarks[topology.OUTER_LIPS].mean(axis=0)


def chin_of(landmarks):
    return 0.3 * mouth_of(landmarks) + 0.7 * landmarks[topology.CHIN]


def caption(frame, landmarks, style, seconds=0.0, place=mouth_of):
    """Words that change. They are outlined, boxed or plain, and white or coloured."""
    rng = np.random.default_rng(style)
    size = max(10, round(face_square(landmarks).side * rng.uniform(0.11, 0.2)))
    colour, kind = _TEXT_COLOURS[rng.integers(4)], ("outlined", "boxed", "outlined", "plain")[style % 4]
    text = " ".join(np.random.default_rng([style, int(seconds / _WORDS_SECONDS)]).choice(_WORDS, 4))
    image, font, middle = Image.fromarray(frame), ImageFont.load_default(size), place(landmarks).tolist()
    draw, text = ImageDraw.Draw(image, "RGBA"), text.upper() if rng.random() < 0.4 else text
    if kind == "boxed":
        box = np.add(draw.textbbox(middle, text, font, "mm"), np.array([-1, -1, 1, 1]) * size / 5)
        draw.rectangle(box.tolist(), (0, 0, 0, int(rng.choice([170, 255]))))
    if kind == "outlined":
        draw.text(middle, text, "black", font, "mm", stroke_width=size / 9)
    draw.text(middle, text, colour, font, "mm", stroke_width=size / 40)
    return np.asarray(image)


def chin_caption(frame, landmarks, style, seconds=0.0):
    return caption(frame, landmarks, style, seconds, chin_of)


def sticker(frame, landmarks, style):
    """An emoji on the mouth."""
    radius = face_square(landmarks).side * np.random.default_rng(style).uniform(0.14, 0.2)
    frame, middle = frame.copy(), mouth_of(landmarks)
    _oval(frame, middle, (radius, radius), _STICKER_COLOURS[style % 4])
    for offset, axes in [((-0.35, -0.25), (0.1, 0.16)), ((0.35, -0.25), (0.1, 0.16)), ((0, 0.4), (0.45, 0.16))]:
        _oval(frame, middle + radius * np.array(offset), radius * np.array(axes), (90, 50, 10))
    return frame


def mask(frame, landmarks, style):
    """Pleated cloth from the nose to the chin."""
    ridge = (landmarks[topology.NOSE_BRIDGE] + landmarks[topology.NOSE_TIP]) / 2
    shape = np.zeros(frame.shape[:2], np.uint8)
    cv2.fillPoly(shape, [np.vstack([landmarks[topology.JAW[1:-1]], ridge]).astype(np.int32)], 255, cv2.LINE_AA)
    rows = (np.arange(len(frame)) - ridge[1]) / face_square(landmarks).side
    return _laid_on(
        frame, shape, np.multiply.outer(0.94 + 0.06 * np.sin(60 * rows), _CLOTH_COLOURS[style % 4])[:, None]
    )


def microphone(frame, landmarks, style):
    """A foam head before the lips."""
    rng, side = np.random.default_rng(style), face_square(landmarks).side
    middle, shape = mouth_of(landmarks) + side * rng.uniform(-0.05, 0.05, 2), np.zeros(frame.shape[:2], np.uint8)
    _oval(shape, middle + np.array([0, 0.08 * side]), (0.16 * side, 0.2 * side), 255)
    cv2.line(shape, middle.astype(int), (middle + side * np.array([0.2, 1.2])).astype(int), 255, round(side / 8))
    return _laid_on(frame, shape, rng.normal(rng.choice([25, 45, 110]), 6, (*shape.shape, 1)))


def hand(frame, landmarks, style):
    """Four fingers of the face's own colour, across the mouth."""
    rng, side = np.random.default_rng(style), face_square(landmarks).side
    x, y = landmarks[topology.NOSE_BRIDGE].astype(int)
    reach = round(side / 5)
    skin = np.median(frame[max(0, y) : y + reach, max(0, x - reach) : x + reach], axis=(0, 1))
    frame, angle = frame.copy(), rng.uniform(-70, -10)
    across = np.array([-np.sin(np.radians(angle)), np.cos(np.radians(angle))])
    for finger in range(4):
        middle = mouth_of(landmarks) + side * (0.1 * (finger - 1.3) * across + [-0.1, 0.1])
        for width, shade in [(0.062, 0.7), (0.052, 0.9), (0.035, 1.0)]:
            _oval(frame, middle, (0.4 * side, width * side), (shade * skin).tolist(), angle)
    return frame


def redrawn(frames):
    """The test portrait's mouth, with other blotches in each frame."""
    rng, frames = np.random.default_rng(0), [frame.copy() for frame in frames]
    for frame in frames:
        blotches = cv2.resize(rng.normal(0, 10, (10, 16)), (48, 30), interpolation=cv2.INTER_CUBIC)
        frame[135:165, 106:154] = (frame[135:165, 106:154] + blotches[..., None]).clip(0, 255)
    return frames


def _oval(image, middle, axes, colour, angle=0):
    cv2.ellipse(
        image, (tuple(map(float, middle)), (2 * float(axes[0]), 2 * float(axes[1])), angle), colour, -1, cv2.LINE_AA
    )


def _laid_on(frame, shape, colours):
    opacity = shape[..., None] / 255
    return (frame * (1 - opacity) + opacity * colours).clip(0, 255).astype(np.uint8)
