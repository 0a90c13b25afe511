"""Kinds of upload. The false-alarm rate must hold in each, and not only in the mix that happened to be labelled."""

from deepsift.transforms.common.record import Record

_LARGE_FACE_PIXELS = 300
_LONG_SECONDS = 60


def kinds_of(record: Record) -> list[str]:
    """A failed upload has none."""
    if not (medium := record.media_type):
        return []
    kinds = [str(medium)]
    if heights := [face.box.height for face in record.faces]:
        kinds.append(f"{medium} large face" if max(heights) >= _LARGE_FACE_PIXELS else f"{medium} small face")
    return kinds + [f"{medium} long"] * ((record.analyzed_seconds or 0) >= _LONG_SECONDS)
