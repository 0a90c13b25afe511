"""What the report's and the review page's templates share."""

from pathlib import Path

import jinja2
import numpy as np

from deepsift.pipelines.report import codes, wording
from deepsift.pipelines.terminal import score_text
from deepsift.transforms.common.record import Record, Segment, Span

FOLDER = Path(__file__).parent

_TIMELINE_SLOTS = 300


def environment(*folders: Path) -> jinja2.Environment:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, FOLDER]),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {
        "words": lambda code: code.replace("_", " "),
        "plain": codes.plain,
        "sentence": lambda words: f"{words[:1].upper()}{words[1:]}.",
        "number": "{:,}".format,
        "score": score_text,
    }
    pages.globals |= {"wording": wording, "stretches": stretches, "timeline_seconds": timeline_seconds}
    return pages


def timeline_seconds(record: Record) -> float:
    """0 for a still."""
    ends = [span.end_seconds for span in record.spans] if record.media_type != "image" else []
    return max([record.duration_seconds or record.analyzed_seconds or 0.0, *ends])


def stretches(record: Record, parts: list[Span] | list[Segment]) -> list[tuple[float, float]]:
    """The start and width, in percent, of what `parts` cover. However many they are, these are few."""
    covered = np.zeros(_TIMELINE_SLOTS + 2, bool)
    per_second = _TIMELINE_SLOTS / max(timeline_seconds(record), 1e-3)
    for part in (part for part in parts if part.end_seconds):
        start, end = np.clip(
            [part.start_seconds * per_second, part.end_seconds * per_second], 0, _TIMELINE_SLOTS - 1
        ).astype(int)
        covered[1 + start : 2 + end] = True
    edges = np.flatnonzero(np.diff(covered)) * 100 / _TIMELINE_SLOTS
    return [(round(start, 2), round(end - start, 2)) for start, end in edges.reshape(-1, 2).tolist()]
