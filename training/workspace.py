"""Where a training run keeps what it has prepared and learnt, so that it can resume."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import joblib
from tqdm import tqdm

Result = TypeVar("Result")


@dataclass(frozen=True)
class Workspace:
    folder: Path

    def path(self, name: str, *depends_on: object) -> Path:
        """A file whose name changes with the printed form of anything that it depends on."""
        digest = hashlib.sha256(repr(depends_on).encode()).hexdigest()[:16]
        path = self.folder / name / digest
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def remember(self, name: str, depends_on: object, compute: Callable[[], Result]) -> Result:
        path = self.path(name, depends_on)
        if path.exists():
            stored: Result = joblib.load(path)
            return stored
        result = compute()
        save_atomically(path, lambda unfinished: joblib.dump(result, unfinished))
        return result

    def prepare_each(self, prepare: Callable[[Path], Result], paths: Sequence[Path]) -> list[Result]:
        """`prepare` of every file, computed once for as long as the file stays the same."""
        name = prepare.__name__

        def once(path: Path) -> Result:
            stat = path.stat()
            return self.remember(name, (str(path), stat.st_size, stat.st_mtime_ns), lambda: prepare(path))

        return [once(path) for path in tqdm(paths, name.replace("_", " "), unit="file", disable=None)]


def save_atomically(path: Path, write: Callable[[Path], Any]) -> None:
    unfinished = path.with_suffix(".partial")
    write(unfinished)
    unfinished.replace(path)
