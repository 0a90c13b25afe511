"""What a batch has done so far. The local runner gives its metrics only at the end, and Dask's never."""

import collections
from dataclasses import dataclass, field

from deepsift.pipelines.terminal import REASONS_SHOWN
from deepsift.transforms.common.record import OUTCOMES, Record
from deepsift.transforms.jobs.attempts import Deferred
from deepsift.transforms.sources.listing import Unlisted
from deepsift.transforms.sources.upload import Upload


@dataclass
class Totals:
    counts: collections.Counter[str] = field(default_factory=collections.Counter)
    reasons: list[str] = field(default_factory=list)  # why the first few uploads remain

    @property
    def scanned(self) -> int:
        return sum(self.counts[outcome] for outcome in OUTCOMES)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.counts + other.counts, [*self.reasons, *other.reasons][:REASONS_SHOWN])

    def add(self, element: object, name: str = "") -> None:
        """Without a name, a record counts by its outcome."""
        match element:
            case Deferred(Upload(uri), reason) | Unlisted(uri, reason):
                self.counts["remaining"] += 1
                if len(self.reasons) < REASONS_SHOWN:
                    self.reasons.append(f"{uri}: {reason[:500]}")
            case Record() if not name:
                self.counts.update({element.outcome: 1, "analyzed_ms": round(1000 * (element.analyzed_seconds or 0))})
            case _:
                self.counts[name] += 1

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
