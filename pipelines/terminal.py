"""Text for the terminal or a log, some of which the pages share."""

import contextlib
import json
import logging
import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:  # help must not wait for Arrow
    from deepsift.transforms.common.record import Record

REASONS_SHOWN = 5  # of the uploads that a run could not do

_LOGGED_COLUMNS = ("scan_id", "uri", "outcome", "score", "reasons", "error_code", "processing_seconds")
_logs_json = False


def printable(text: str) -> str:
    """A name or a tag is its uploader's text, and must not move the cursor or forge a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def score_text(score: float | None) -> str:
    """Never rounded up to the threshold, which would show a score that flags beside "not flagged"."""
    return "" if score is None else f"{min(score, 0.49) if score < 0.5 else score:.2f}"


def warn(message: str) -> None:
    _write(sys.stderr, _as_json("warning", message) if _logs_json else f"deepsift: {printable(message)}")


def say(message: str, **fields: object) -> None:
    """A line of a long-running command's log. Only JSON shows the fields."""
    _write(sys.stdout, _as_json("info", message, **fields) if _logs_json else message)


def announce(record: "Record") -> None:
    fields = {name: getattr(record, name) for name in _LOGGED_COLUMNS}
    say("stored" if _logs_json else f"{record.outcome:<13}{score_text(record.score):>5}  {record.uri!r}", **fields)


def log_as_json() -> None:
    """From now on, and for the libraries too."""
    global _logs_json
    _logs_json = True
    for handler in logging.getLogger().handlers:
        handler.setFormatter(_JsonFormatter())


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _as_json(record.levelname.lower(), super().format(record), logger=record.name)


def _as_json(severity: str, message: str, **fields: object) -> str:
    return json.dumps({"time": datetime.now(UTC).isoformat(), "severity": severity, "message": message, **fields})


def _write(stream: TextIO, line: str) -> None:
    with contextlib.suppress(OSError):  # a log on a full disk must not stop the work
        print(f"{line}\n", end="", file=stream, flush=True)  # in one piece, since threads share the stream
