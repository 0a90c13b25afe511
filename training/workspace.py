"""Where a training run keeps what it has prepared and learnt, so that it can resume."""

import hashlib
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from deepsift.training.labels import LabelsError
from deepsift.transforms.common.errors import UploadError

Result = TypeVar("Result")

_FORMAT = 2
_ALIGNMENT = 64
_MAPPED_FROM_BYTES = 2**16  # a process may hold only some 65,000 mappings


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
        """Its arrays are mapped from the file, so a corpus need not fit in memory."""
        path = self.path(name, depends_on, _FORMAT)
        if not path.exists():
            save_atomically(path, lambda unfinished: _dump(compute(), unfinished))
        stored: Result = _load(path)
        return stored

    def prepare_each(self, prepare: Callable[[Path], Result], paths: Sequence[Path]) -> list[Result]:
        """`prepare` of every file, computed once for as long as the file stays the same."""
        name = prepare.__name__

        def once(path: Path) -> Result:
            stat = path.stat()
            try:
                return self.remember(name, (str(path), stat.st_size, stat.st_mtime_ns), lambda: prepare(path))
            except UploadError as error:
                raise LabelsError(f"{path} cannot be read: {error.message}; mend it or take it off the list") from error

        return [once(path) for path in tqdm(paths, name.replace("_", " "), unit="file", disable=None)]


def save_atomically(path: Path, write: Callable[[Path], Any]) -> None:
    unfinished = path.with_suffix(".partial")
    write(unfinished)
    unfinished.replace(path)


def _dump(value: object, path: Path) -> None:
    """A pickle, then its arrays' bytes."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    with path.open("wb") as file:
        pickle.dump((pickled, [buffer.raw().nbytes for buffer in buffers]), file)
        for buffer in buffers:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(buffer.raw())


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        pickled, sizes = pickle.load(file)
        end = file.tell()
    content = np.memmap(path, mode="c") if sum(sizes) >= _MAPPED_FROM_BYTES else np.fromfile(path, np.uint8)
    buffers = []
    for size in sizes:
        start = end + -end % _ALIGNMENT
        end = start + size
        buffers.append(content[start:end])
    return pickle.loads(pickled, buffers=buffers)
