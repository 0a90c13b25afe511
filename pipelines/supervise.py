"""Running a local pipeline beside the main thread, which stays free to answer signals."""

import contextlib
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

Ending = BaseException | signal.Signals | None
Start = Callable[[Callable[[], object]], None]

DRAIN_SECONDS = 18  # with the workers' leaving, within the 30 s that Kubernetes allows after SIGTERM

_TICK_SECONDS = 0.2


class Supervisor:
    """Collects the first thing that ends a job: its completion (None), an error or a signal."""

    def __init__(self) -> None:
        self._endings: queue.SimpleQueue[Ending] = queue.SimpleQueue()  # safe to use in a signal handler

    def start(self, work: Callable[[], object]) -> None:
        def run() -> None:
            try:
                work()
            except BaseException as error:
                self._endings.put(error)
            else:
                self._endings.put(None)

        threading.Thread(target=run, daemon=True).start()

    def wait(self, on_tick: Callable[[], object] = lambda: None) -> Ending:
        while True:
            try:
                return self._endings.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                on_tick()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        def on_signal(number: int, _frame: Any) -> None:
            self._endings.put(signal.Signals(number))

        handlers = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
