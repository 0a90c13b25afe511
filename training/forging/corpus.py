"""The faces of the labelled files, and balanced draws from them."""

import collections
from collections.abc import Sequence

import numpy as np

from deepsift.training.files import is_still
from deepsift.training.forging.faces import Face, face_in_still, faces_in_video
from deepsift.training.labels import Example
from deepsift.training.loop import Random
from deepsift.training.sampling import balanced_weights
from deepsift.training.workspace import Workspace
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.crops import face_square

_MOST_WEIGHT_OF_A_GROUP = 30  # in stills: a speaker with a thousand clips is still one face
_DONOR_CANDIDATES = 200
_DRAWS_FOR_SIZE = 3
_POSE_POINTS = topology.JAW + topology.NOSE + topology.OUTER_EYE_CORNERS + topology.INNER_LIPS


class FaceCorpus:
    """One list of faces per file: a single one for a still, a track for a video."""

    def __init__(self, tracks: Sequence[list[Face]], examples: Sequence[Example]) -> None:
        self.tracks, self.examples = tracks, examples
        groups = [example.group for example in examples]
        self._groups = np.unique(groups, return_inverse=True)[1]
        faces_in_group: collections.Counter[str] = collections.Counter()
        for track, group in zip(tracks, groups, strict=True):
            faces_in_group[group] += len(track)
        weights = [
            len(track) * min(1.0, _MOST_WEIGHT_OF_A_GROUP / faces_in_group[group])
            for track, group in zip(tracks, groups, strict=True)
        ]
        self._cumulative = np.cumsum(balanced_weights(weights, [example.dataset for example in examples]))
        self._poses = np.array([_pose(track[0]) for track in tracks])
        self._pixels = np.array([track[0].pixels for track in tracks])

    def __len__(self) -> int:
        return len(self.tracks)

    def draw_index(self, rng: Random, pixels: float = 0) -> int:
        """Of a few draws, the first whose face has that many pixels, or else the largest."""
        drawn = np.searchsorted(self._cumulative, rng.random(_DRAWS_FOR_SIZE if pixels else 1) * self._cumulative[-1])
        return int(drawn[np.minimum(self._pixels[drawn], pixels).argmax()])

    def donor_for(self, index: int, rng: Random) -> Face:
        """Another person's face in a like pose."""
        candidates = rng.integers(len(self), size=_DONOR_CANDIDATES)
        distances = np.linalg.norm(self._poses[candidates] - self._poses[index], axis=1)
        distances[self._groups[candidates] == self._groups[index]] = np.inf
        return self.tracks[int(candidates[distances.argmin()])][0]


def load_faces(examples: Sequence[Example], workspace: Workspace) -> FaceCorpus:
    stills = [example for example in examples if is_still(example.path)]
    videos = [example for example in examples if not is_still(example.path)]
    tracks = workspace.prepare_each(face_in_still, [example.path for example in stills])
    tracks += workspace.prepare_each(faces_in_video, [example.path for example in videos])
    with_faces = [example for example, track in zip(stills + videos, tracks, strict=True) if track]
    return FaceCorpus([track for track in tracks if track], with_faces)


def _pose(face: Face) -> Array:
    return face_square(face.landmarks).points_in_crop(face.landmarks[_POSE_POINTS], 1).ravel()
