"""How a command ends."""

import os
import re
import sys
from typing import NoReturn

from deepsift.transforms.sources.links import redacted

DONE, WORK_REMAINS, WRONG_USE = 0, 1, 2


class UsageError(Exception):
    """The command cannot work as it was given."""


def cause_of(error: BaseException) -> str:
    """Without the traceback, the class and the step's name that Beam adds."""
    text, is_wrapped = re.subn(r" ?\[while running .*\]", "", str(error))
    text = redacted(text.strip() or repr(error))
    if "Traceback (most recent call last)" in text:
        text, is_wrapped = text.splitlines()[-1], True
    return re.sub(r"^[\w.]+(Error|Exception): ", "", text) if is_wrapped else text


def exit_now(status: int) -> NoReturn:
    """Leave without waiting for a runner's threads, which cannot be told to stop."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)
