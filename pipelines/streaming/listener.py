"""What a Pub/Sub subscription and an SQS queue have in common: a message is kept until its outcome is stored."""

import abc
import threading
from concurrent.futures import CancelledError
from typing import Any

from deepsift.pipelines.exits import cause_of
from deepsift.pipelines.streaming.dispatch import Dispatcher
from deepsift.pipelines.supervise import Start
from deepsift.pipelines.terminal import announce, warn
from deepsift.transforms.common.record import Record
from deepsift.transforms.jobs.attempts import Outcome
from deepsift.transforms.sources.upload import Upload

LAST_ANSWERS_SECONDS = 2


class Listener(abc.ABC):
    def __init__(self, output: str, dispatcher: Dispatcher) -> None:
        self._output, self._dispatcher = output, dispatcher
        self._stopping = threading.Event()

    @abc.abstractmethod
    def start(self, start: Start) -> None: ...

    @abc.abstractmethod
    def stop(self, seconds: float) -> None:
        """Wait this long for the uploads that have begun, and hand the rest back."""

    @abc.abstractmethod
    def _store_outcome(self, message: Any) -> None: ...

    def _outcome(self, upload: Upload, *, is_quick: bool = False) -> Outcome | None:
        """None if it has a row already, from this replica or another."""
        self._dispatcher.catch_up()
        if isinstance(outcome := self._dispatcher.submit(upload, is_quick=is_quick).result(), Record):
            announce(outcome)
        return outcome

    def _is_done_with(self, message: Any) -> bool:
        """If not, it has to be sent again."""
        try:
            self._store_outcome(message)
        except CancelledError:
            return False
        except Exception as error:
            warn(f"a notice goes back to the {type(self).__name__.lower()}: {cause_of(error)}")
            return False
        return True
