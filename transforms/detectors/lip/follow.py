"""Following the largest mouths that can be seen, from frame to frame."""

import collections

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.detectors.lip.judge import COVERED, MouthView
from deepsift.transforms.detectors.lip.mouth import why_unusable
from deepsift.transforms.perception.faces.change import MIN_FRAME_SECONDS
from deepsift.transforms.perception.faces.cover import Cover
from deepsift.transforms.perception.faces.locate import follow_face
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.scenes import Scene

NO_SPEAKER = "no_visible_speaker"

_FOLLOWED_FACES = 3


class MouthFollower:
    """One follows the faces of one picture track."""

    def __init__(self) -> None:
        self.views: dict[Track, list[MouthView]] = collections.defaultdict(list)
        self.unfollowed_at = -1.0  # when a mouth that may have spoken was last covered, or one too many
        self._covers: dict[Track, Cover] = {}
        self._landmarks: dict[Track, Array] = {}
        self._last_seconds = self._sampled_at = -1.0

    def choose(self, scene: Scene) -> str | None:
        """On a sampled frame. Returns the reason to give if nothing is judged, or None if it has no face."""
        obstacles = {track: why_unusable(landmarks) for track, landmarks in scene.faces.items()}
        large = [track for track, obstacle in obstacles.items() if not obstacle]
        covers = {track: scene.covers[track] for track in large[:_FOLLOWED_FACES]}
        for track, cover in covers.items():
            # A cover came at some time since the previous sampled frame.
            if track in self._landmarks and (cover.hides_mouth or cover.has_text > self._covers[track].has_text):
                self._keep(track, [view for view in self.views[track] if view.seconds <= self._sampled_at])
        self._landmarks = {track: scene.faces[track] for track, cover in covers.items() if not cover.hides_mouth}
        self._covers, self._sampled_at = covers, scene.seconds
        if len(large) > _FOLLOWED_FACES or (self._landmarks and len(large) > len(self._landmarks)):
            self.unfollowed_at = scene.seconds
        if large:
            return COVERED if covers[large[0]].hides_mouth else NO_SPEAKER
        return next(iter(obstacles.values()), None)

    @property
    def chosen(self) -> list[tuple[Track, Array, Cover]]:
        """With their latest landmarks."""
        return [(track, landmarks, self._covers[track]) for track, landmarks in self._landmarks.items()]

    def follow(self, scene: Scene) -> None:
        if scene.seconds - self._last_seconds < MIN_FRAME_SECONDS:
            return
        self._last_seconds = scene.seconds
        for track, earlier in list(self._landmarks.items()):
            landmarks = follow_face(scene.picture, earlier)
            if landmarks is None:
                del self._landmarks[track]
            else:
                self._landmarks[track] = landmarks
                self.views[track].append(MouthView.of(scene.seconds, scene.picture, landmarks, self._covers[track]))

    def forget_before(self, seconds: float) -> None:
        for track, views in list(self.views.items()):
            self._keep(track, [view for view in views if view.seconds >= seconds])

    def _keep(self, track: Track, views: list[MouthView]) -> None:
        if views:
            self.views[track] = views
        else:
            del self.views[track]
