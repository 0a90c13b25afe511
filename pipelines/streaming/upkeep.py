"""What a stream does beside scanning. None of it may end the stream."""

import random
import time
from collections.abc import Callable
from typing import NoReturn

from deepsift.pipelines.exits import cause_of
from deepsift.pipelines.terminal import warn
from deepsift.transforms.results.compaction import compact


def try_to_compact(output: str) -> bool:
    try:
        compact(output)
    except Exception as error:
        warn(f"cannot compact {output} now: {cause_of(error)}")
        return False
    return True


def compact_regularly(output: str, seconds: float, count_rows: Callable[[], int]) -> NoReturn:
    """After each period in which rows were added. The periods vary, so that replicas seldom merge the same files."""
    compacted_rows = 0
    while True:
        time.sleep(seconds * random.uniform(0.5, 1))
        if (rows := count_rows()) != compacted_rows and try_to_compact(output):
            compacted_rows = rows
