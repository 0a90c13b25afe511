"""`deepsift forget`."""

import argparse
import os
from datetime import UTC, datetime, timedelta

from deepsift.pipelines.exits import DONE, UsageError
from deepsift.pipelines.terminal import counted, warn
from deepsift.transforms.output_names import is_our_output
from deepsift.transforms.results import erasure
from deepsift.transforms.sources import links, storage
from deepsift.transforms.sources.upload import as_text

_OLDEST_DAYS = 20_000


def forget(arguments: argparse.Namespace) -> int:
    output = storage.absolute(arguments.results)
    if bool(arguments.uri or arguments.attribute) == (arguments.older_than is not None):
        raise UsageError("say what to erase: either uploads, by --uri and --attribute, or an age, by --older-than")
    attributes = [_pair(given) for given in arguments.attribute]
    uris = [as_text(name) for given in arguments.uri for name in _stored_names(given)]
    entries = [] if os.path.isfile(output) else storage.list_names(output)
    if not any(is_our_output(output, entry) for entry in entries):
        raise UsageError(f"{arguments.results} holds no results")
    before = datetime.now(UTC) - timedelta(min(arguments.older_than, _OLDEST_DAYS)) if arguments.older_than else None
    removed = erasure.forget(output, uris, attributes, before)
    things = [counted(number, kind) for kind, number in sorted(removed.items(), key=lambda item: item[0] != "row")]
    print(f"Removed {', '.join(things)}." if things else "Nothing matched, so nothing was removed.")
    for page in (entry for entry in entries if entry.endswith(".html")):
        warn(f"{page} is left as it is; if it is a report, write it again")
    return DONE


def _stored_names(given: str) -> set[str]:
    """As it was given, and as a scan would store it."""
    if not given:
        raise UsageError("--uri is empty")
    return {given, links.public_name(given) if links.is_link(given) else storage.absolute(given)}


def _pair(given: str) -> tuple[str, str]:
    key, _, value = as_text(given).partition("=")
    if not key or not value:
        raise UsageError(f"--attribute takes KEY=VALUE, not {given!r}")
    return key, value
