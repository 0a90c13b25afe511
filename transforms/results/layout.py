"""The names within a results folder."""

import os
import time
import uuid
from datetime import date

from deepsift.transforms.common.output_names import PARTITION
from deepsift.transforms.sources import storage


def partition(output: str, day: date) -> str:
    return f"{output}/{PARTITION}{day.isoformat()}"


def partitions(output: str) -> list[str]:
    return [name.rstrip("/") for name in storage.list_names(output) if name.startswith(f"{output}/{PARTITION}")]


def result_files(output: str) -> list[str]:
    return [name for folder in partitions(output) for name in files_in(folder)]


def files_in(folder: str) -> list[str]:
    return list(filter(_is_result, storage.list_names(folder)))


def new_file(folder: str, after: str | None = None) -> str:
    """A name of its own. Names sort by time, and this one after `after` whatever the clocks say."""
    nanoseconds = max(time.time_ns(), written_ns(after or "") + 1)
    return f"{folder}/{nanoseconds:020d}-{uuid.uuid4().hex[:12]}.parquet"


def written_ns(uri: str) -> int:
    """When a file was written, by its name. Zero if that does not say."""
    stamp = os.path.basename(uri).partition("-")[0]
    return int(stamp) if stamp.isdigit() else 0


def _is_result(uri: str) -> bool:
    return uri.endswith(".parquet") and not os.path.basename(uri).startswith((".", "_"))
