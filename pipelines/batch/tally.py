"""Totals that a local job's steps append to a file, since the local runner gives metrics only at the end."""

import collections
import json
import time
from dataclasses import dataclass, field
from typing import Any, TextIO

import apache_beam as beam

from deepsift.pipelines.terminal import REASONS_SHOWN
from deepsift.transforms.attempts import Deferred
from deepsift.transforms.results.record import OUTCOMES, Record
from deepsift.transforms.sources.listing import Unlisted

_WRITE_SECONDS = 0.2


@dataclass
class Totals:
    counts: collections.Counter[str] = field(default_factory=collections.Counter)
    reasons: list[str] = field(default_factory=list)  # why the first few uploads remain
    _unfinished: str = ""  # a line that a step is still writing

    @property
    def scanned(self) -> int:
        return sum(self.counts[outcome] for outcome in OUTCOMES)

    def catch_up(self, tally: TextIO) -> None:
        *lines, self._unfinished = (self._unfinished + tally.read()).split("\n")
        for line in lines:
            counts, reason = json.loads(line)
            self.counts.update(counts)
            if reason and len(self.reasons) < REASONS_SHOWN:
                self.reasons.append(reason)

    def summary(self, seconds: float) -> str:
        counts = self.counts
        names = (*OUTCOMES, "skipped", *filter(counts.get, ("erased", "remaining")))
        lines = [f"{name.replace('_', ' '):<14}{counts[name]:>9,}" for name in names]
        media_seconds = counts["analyzed_ms"] / 1000
        speed = f"{self.scanned:,} scanned in {seconds:,.1f} s"
        lines.append(
            f"{speed}: {media_seconds:,.0f} s of media, {media_seconds / seconds:.1f}× real time"
            if media_seconds
            else speed
        )
        return "\n".join(lines)


class Tally(beam.PTransform):
    """Counts under `name`. Without one, records count by outcome and deferred uploads as remaining."""

    def __init__(self, file: str, name: str = "") -> None:
        super().__init__()
        self._step = _Tally(file, name)

    def expand(self, elements: beam.PCollection[Any]) -> Any:
        return elements | beam.ParDo(self._step)


@dataclass(eq=False)
class _Tally(beam.DoFn):
    file: str
    name: str
    unwritten: int = 0
    written_at: float = 0.0

    def process(self, element: object) -> None:
        match element:
            case Record() if not self.name:
                self._append({element.outcome: 1, "analyzed_ms": round(1000 * (element.analyzed_seconds or 0))})
            case Deferred(upload, reason):
                self._append({"remaining": 1}, f"{upload.uri}: {reason}")
            case Unlisted(uri, reason):
                self._append({"remaining": 1}, f"{uri}: {reason}")
            case _:
                self.unwritten += 1
                if time.monotonic() - self.written_at > _WRITE_SECONDS:
                    self.finish_bundle()

    def finish_bundle(self) -> None:
        if self.unwritten:
            self._append({self.name: self.unwritten})
        self.unwritten, self.written_at = 0, time.monotonic()

    def _append(self, counts: dict[str, int], reason: str = "") -> None:
        with open(self.file, "ab") as tally:
            tally.write(json.dumps([counts, reason[:500]]).encode() + b"\n")
