"""The names within a results folder."""

import os
import time
import uuid
from datetime import date

from deepsift.transforms.output_names import PARTITION
from deepsift.transforms.sources import storage


def partition(output: str, day: date) -> str:
    return f"{output}/{PARTITION}{day.isoformat()}"


def partitions(output: str) -> list[str]:
    return [name.rstrip("/") for name in storage.list_names(output) if name.startswith(f"{output}/{PARTITION}")]


def result_files(output: str) -> list[str]:
    return [name for folder in partitions(output) for name in storage.list_names(folder) if _is_result(name)]


def new_file(folder: str, after: str | None = None) -> str:
    """A name of its own. Names sort by time, and this one after `after` whatever the clocks say."""
    stamp = os.path.basename(after or "").partition("-")[0]
    nanoseconds = max(time.time_ns(), int(stamp) + 1 if stamp.isdigit() else 0)
    return f"{folder}/{nanoseconds:020d}-{uuid.uuid4().hex[:12]}.parquet"


def _is_result(uri: str) -> bool:
    return uri.endswith(".parquet") and not os.path.basename(uri).startswith((".", "_"))
