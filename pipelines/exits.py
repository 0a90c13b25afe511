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
    """One line, without the worker's traceback and the step's name that Beam adds."""
    text = redacted(re.sub(r" ?\[while running .*\]", "", str(error)).strip() or repr(error))
    if "Traceback (most recent call last)" in text:
        return re.sub(r"^[\w.]+(Error|Exception): ", "", text.splitlines()[-1])
    return text


def exit_now(status: int) -> NoReturn:
    """Leave without waiting for a runner's threads, which cannot be told to stop."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
