"""Files that are derived once per machine, such as converted third-party models."""

import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path


def cached_file(name: str, build: Callable[[Path], object]) -> Path:
    """The cache's file `name`, written by `build` if no process has done so yet."""
    folder = Path(os.environ.get("DEEPSIFT_CACHE") or user_cache_path("deepsift"))
    path = folder / name
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not path.exists():
                unfinished = path.with_suffix(".partial")
                build(unfinished)
                unfinished.replace(path)
    return path
