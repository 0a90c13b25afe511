"""Text for the terminal, some of which the pages share."""

import contextlib
import sys

REASONS_SHOWN = 5  # of the uploads that a run could not do


def printable(text: str) -> str:
    """A name or a tag is its uploader's text, and must not move the cursor or forge a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def score_text(score: float | None) -> str:
    """Never rounded up to the threshold, which would show a score that flags beside "not flagged"."""
    return "" if score is None else f"{min(score, 0.49) if score < 0.5 else score:.2f}"


def warn(message: str) -> None:
    with contextlib.suppress(OSError):  # a log on a full disk must not stop the work
        print(f"deepsift: {printable(message)}", file=sys.stderr)
