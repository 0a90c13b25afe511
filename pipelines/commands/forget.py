"""`deepsift forget`."""

import argparse
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta

from deepsift.pipelines.exits import DONE, UsageError
from deepsift.pipelines.terminal import counted, warn
from deepsift.transforms.common.output_names import is_our_output
from deepsift.transforms.results import erasure
from deepsift.transforms.results.near_misses import find_neighbours
from deepsift.transforms.results.tombstones import Pair
from deepsift.transforms.sources import links, storage
from deepsift.transforms.sources.listing import spellings
from deepsift.transforms.sources.received import is_received
from deepsift.transforms.sources.upload import as_text

_OLDEST_DAYS = 20_000
_MOST_SHOWN = 5


def forget(arguments: argparse.Namespace) -> int:
    output = storage.absolute(arguments.results)
    if bool(arguments.uri or arguments.attribute) == (arguments.older_than is not None):
        raise UsageError("say what to erase: either uploads, by --uri and --attribute, or an age, by --older-than")
    attributes = list(map(_pair, arguments.attribute))
    uris = {given: set(map(as_text, names_of(given))) for given in arguments.uri}
    entries = [] if os.path.isfile(output) else storage.list_names(output)
    is_new = not entries and os.path.isdir(output)  # a job may be scanning its first upload
    if not is_new and not any(is_our_output(output, entry) for entry in entries):
        raise UsageError(f"{arguments.results} holds no results")
    before = datetime.now(UTC) - timedelta(min(arguments.older_than, _OLDEST_DAYS)) if arguments.older_than else None
    misses = [] if before else list(_misses(output, uris, attributes))
    pairs = {(key, spelt) for key, value in attributes for spelt in (value, links.without_secrets(value))}
    removed = erasure.forget(output, set().union(*uris.values()), pairs, before)
    things = [counted(number, kind) for kind, number in sorted(removed.items(), key=lambda item: item[0] != "row")]
    print(f"Removed {', '.join(things)}." if things else "Nothing matched, so nothing was removed.")
    for miss in misses:
        warn(miss)
    for page in (entry for entry in entries if entry.endswith(".html")):
        warn(f"{page} is left as it is; if it is a report, write it again")
    return DONE


def _misses(output: str, uris: Mapping[str, set[str]], attributes: list[Pair]) -> Iterator[str]:
    """A line for each name that nothing stored has, with what comes close to it."""
    attributes = [(key, links.without_secrets(value)) for key, value in attributes]
    found = find_neighbours(output, set().union(*uris.values()), [value for _, value in attributes])
    for given, names in uris.items():
        close = {uri for name in names for uri in found.of_uri(name)}
        if not any(names & {uri, links.without_version(uri)} for uri in close):
            yield f"no upload is stored as {links.redacted(given)}{_listed('close to it', close)}"
    for key, value in attributes:
        alike = found.of_value(value)
        if (key.casefold(), value) not in {(other.casefold(), text) for other, text in alike}:
            is_known = key.casefold() in map(str.casefold, found.keys)
            hints = (
                _listed("close to it", map("=".join, alike)),
                _listed("the keys are", () if is_known else found.keys),
            )
            yield f"no upload has the attribute {key}={value}{''.join(hints)}"


def _listed(title: str, names: Iterable[str]) -> str:
    shown = sorted(names)
    more = f" and {len(shown) - _MOST_SHOWN:,} more" * (len(shown) > _MOST_SHOWN)
    return f"; {title}: {', '.join(shown[:_MOST_SHOWN])}{more}" if shown else ""


def names_of(given: str) -> set[str]:
    """As it was given, and as a scan would store it."""
    if not given:
        raise UsageError("--uri is empty")
    if is_received(given):
        return {given}
    if links.is_link(given):
        return {given, *links.stored_names(given)}
    name = storage.absolute(given)
    return {given, name} if storage.is_remote(name) else {*spellings(name), os.path.realpath(name)}


def _pair(given: str) -> Pair:
    key, _, value = as_text(given).partition("=")
    if not key or not value:
        raise UsageError(f"--attribute takes KEY=VALUE, not {given!r}")
    return key, value
