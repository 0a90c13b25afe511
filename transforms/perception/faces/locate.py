"""Faces in a frame: found by MTCNN at a reduced size, then outlined by Face Mesh at full size."""

from deepsift.serving.locators import face_mesh
from deepsift.transforms.arrays import Array
from deepsift.transforms.media.lazy_image import Picture, shrunk
from deepsift.transforms.perception.faces.crops import Square, square_around, tilt
from deepsift.transforms.perception.faces.mtcnn import detect_faces

MIN_FACE_PIXELS = 40
_SEARCH_PIXELS = 270  # the shorter side: a quarter of 1080p
_MIN_SEARCHED_FACE_PIXELS = 20
_MIN_CONFIDENCE = 0.9
_MESH_PIXELS = 192
_MESH_MARGIN = 1.5


def locate_faces(picture: Picture, most: int = 1) -> list[Array]:
    """The landmarks (468 × 2, in pixels) of the `most` largest faces, largest first."""
    height, width = picture.shape[:2]
    shrink = max(1.0, min(height, width) / _SEARCH_PIXELS)
    small = shrunk(picture, (round(width / shrink), round(height / shrink)))
    faces: list[Array] = []
    detections = detect_faces(small, max(_MIN_SEARCHED_FACE_PIXELS, MIN_FACE_PIXELS / shrink))
    for found in sorted(detections, key=lambda found: found.box[1] - found.box[3]):
        if found.confidence < _MIN_CONFIDENCE or len(faces) == most:
            continue
        start, end = found.box[:2] * shrink, found.box[2:] * shrink
        square = Square((start + end) / 2, _MESH_MARGIN * (end - start).max(), tilt(found.eyes))
        landmarks = _fit_mesh(picture, square)
        # MTCNN's boxes wander. A second fit, placed by the first, makes the crops steady.
        if landmarks is not None and (landmarks := follow_face(picture, landmarks)) is not None:
            faces.append(landmarks)
    return faces


def follow_face(picture: Picture, earlier: Array) -> Array | None:
    """The landmarks of the face that was at `earlier` a moment ago, or None if it has gone."""
    return _fit_mesh(picture, square_around(earlier, _MESH_MARGIN))


def _fit_mesh(picture: Picture, square: Square) -> Array | None:
    points, presence = face_mesh().run(None, {"crops": square.cut(picture, _MESH_PIXELS)[None]})
    if presence[0] < 0:
        return None
    return square.points_in_picture(points[0, :, :2] - 0.5, _MESH_PIXELS)
