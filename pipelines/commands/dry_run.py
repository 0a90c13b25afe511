"""`deepsift scan --dry-run`."""

import collections
from collections.abc import Iterator, Sequence

from deepsift.pipelines.exits import DONE, WORK_REMAINS
from deepsift.pipelines.terminal import REASONS_SHOWN, counted, warn
from deepsift.transforms.jobs.costs import estimate
from deepsift.transforms.results.reader import finished_ids
from deepsift.transforms.sources.listing import Unlisted, distinct_uploads
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.work import Work


def dry_run(inputs: Sequence[str | Upload], output: str, work: Work, *, retry_failed: bool) -> int:
    finished = finished_ids(output, retry_failed=retry_failed)
    others: collections.Counter[str] = collections.Counter()

    def due() -> Iterator[Upload]:
        for found in distinct_uploads(inputs, output):
            if isinstance(found, Unlisted):
                others["out of reach"] += 1
                if others["out of reach"] <= REASONS_SHOWN:
                    warn(f"cannot reach {found.uri}: {found.reason}")
            elif work.is_settled(found, finished):
                others["skipped"] += 1
            else:
                yield found

    cost = estimate(due(), work)
    for name, number in {"due": cost.uploads, "skipped": 0, **others, "bytes due": cost.size_bytes}.items():
        print(f"{name:<14}{number:>21,}")
    if cost.headers_read:
        print(
            f"Roughly {_hours(cost.media_seconds)} hours of media and {_hours(cost.core_seconds)} core-hours, "
            f"going by {counted(cost.headers_read, 'header')}."
        )
    elif cost.uploads:
        print("No header in the sample gave a length, so there is no estimate of the time.")
    return WORK_REMAINS if others["out of reach"] else DONE


def _hours(seconds: float) -> str:
    """To two figures, since no more are known."""
    return f"{float(f'{seconds / 3600:.2g}'):,f}".rstrip("0").rstrip(".")
