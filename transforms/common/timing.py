"""Where a scan's time goes."""

import collections
import contextlib
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


class StageTimes:
    """Seconds by stage. Time in an inner stage is not counted in the one around it."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = collections.defaultdict(float)
        self._open: list[str] = []

    @contextlib.contextmanager
    def of(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        self._open.append(stage)
        try:
            yield
        finally:
            spent = time.perf_counter() - started
            self.seconds[self._open.pop()] += spent
            if self._open:
                self.seconds[self._open[-1]] -= spent

    def while_producing(self, stage: str, items: Iterable[Item]) -> Iterator[Item]:
        iterator = iter(items)
        while True:
            with self.of(stage):
                item = next(iterator, None)
            if item is None:
                return
            yield item
