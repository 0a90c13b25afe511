"""From files, folders, globs, links and @lists to uploads."""

import errno
import fnmatch
import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from deepsift.transforms.common.output_names import is_our_output
from deepsift.transforms.jobs.keyed import without_copies
from deepsift.transforms.sources import buckets, links, storage
from deepsift.transforms.sources.lists import check_list, read_list, unquoted
from deepsift.transforms.sources.storage import InputError
from deepsift.transforms.sources.upload import MISSING, Upload

_WILDCARD = re.compile(r"[*?\[]")
_NO_SUCH_FILE = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG}
_LOOK_UPS_AT_ONCE = 16
_ENTRIES_AT_ONCE = 512


@dataclass(frozen=True)
class Unlisted:
    """A place that the storage would not show. Whatever is in it remains to be done."""

    uri: str
    reason: str


Found = Upload | Unlisted


def resolve_input(given: str) -> str:
    """The input in a form that means the same on any worker. Raises if it names nothing."""
    if links.is_link(given):
        return given
    if given.startswith("@") and not os.path.lexists(given):
        uri = storage.absolute(given[1:])
        check_list(uri)
        return f"@{uri}"
    if not storage.is_supported(given):
        raise InputError(storage.unsupported(given, also_links=True))
    uri = storage.absolute(given)
    try:
        exists = bool(given) and bool(_info(uri) or next(_glob(uri), None))
    except Exception as error:  # each storage library has its own
        raise OSError(f"cannot list {given}: {error}") from error
    if not exists:
        raise InputError(f"{given}: no such file or folder" + (", and no match" if _WILDCARD.search(given) else ""))
    return uri


def list_uploads(resolved: str, output: str | None = None) -> Iterator[Found]:
    """Everything that a resolved input names, but for the results under `output`."""
    if not resolved.startswith("@"):
        yield from _uploads_at(resolved, output)
        return
    folder, entries = os.path.dirname(resolved[1:]), read_list(resolved[1:])
    with ThreadPoolExecutor(_LOOK_UPS_AT_ONCE) as pool:
        while batch := list(itertools.islice(entries, _ENTRIES_AT_ONCE)):
            uris = [_listed_uri(folder, entry.location) for entry in batch]
            each = map if all(map(os.path.isabs, uris)) else pool.map
            for entry, listing in zip(batch, each(lambda uri: _started(_uploads_at(uri, output)), uris), strict=True):
                for found in listing:
                    if isinstance(found, Unlisted):
                        yield found
                    elif not (found.version == MISSING and entry.may_be_no_upload):
                        yield found.with_attributes(entry.attributes)


def distinct_uploads(inputs: Iterable[str | Upload], output: str | None = None) -> Iterator[Found]:
    """Each upload once, however many inputs name it, for work that runs in one process."""
    seen: set[int] = set()
    for given in inputs:
        for found in [given] if isinstance(given, Upload) else list_uploads(given, output):
            if (key := hash(found.uri)) not in seen:
                seen.add(key)
                yield found


def merged_uploads(inputs: Iterable[str]) -> list[Found]:
    """The same, with the attributes of every entry that names an upload. All are held at once."""
    listed = [found for given in inputs for found in list_uploads(given)]
    unlisted = dict.fromkeys(found for found in listed if isinstance(found, Unlisted))
    return [*unlisted, *without_copies(found for found in listed if isinstance(found, Upload))]


def spellings(path: str) -> list[str]:
    """A path as written, then as Windows's backslashes, macOS's accents and a web page's spaces may have meant it."""
    slashed = path.replace("\\", "/")
    accented = [unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed)]
    return list(dict.fromkeys([path, slashed, *accented, slashed.replace("\N{NO-BREAK SPACE}", " ")]))


def _started(listing: Iterator[Found]) -> Iterable[Found]:
    """The same listing, after the request that its first element takes."""
    return itertools.chain(list(itertools.islice(listing, 1)), listing)


def _listed_uri(folder: str, line: str) -> str:
    """A relative entry starts from the list's folder, or else from the current one."""
    entry = unquoted(line)
    if links.is_link(entry):
        return entry
    if storage.is_remote(entry) or entry.startswith("file://"):
        return storage.absolute(entry)
    if storage.is_remote(folder):
        return entry if entry.startswith("/") else f"{folder}/{entry}"
    candidates = (os.path.join(start, name) for start in (folder, os.curdir) for name in [line, *spellings(entry)])
    return storage.absolute(next(filter(os.path.lexists, candidates), os.path.join(folder, entry)))


def _uploads_at(uri: str, output: str | None) -> Iterator[Found]:
    try:
        if links.is_link(uri):
            yield Upload.at(uri)
            return
        # What exists under a name is meant, even if the name could be read as a pattern.
        info, is_missing = _info(uri), True
        for match, entry in [(uri, info)] if info else _glob(uri):
            is_missing = False
            yield from _walk(match, entry, output, frozenset())
        if is_missing:
            yield Upload.missing(uri)
    except Exception as error:  # each storage library has its own
        yield Unlisted(links.public_name(uri) if links.is_link(uri) else uri, str(error) or repr(error))


def _walk(uri: str, info: Mapping[str, Any] | None, output: str | None, above: frozenset[str]) -> Iterator[Found]:
    if output and is_our_output(output, uri):
        return
    if info is None:
        yield Upload.missing(uri)
    elif info["type"] != "directory":
        yield Upload.from_info(uri, info)
    elif storage.is_remote(uri):
        for name, item in buckets.objects(f"{uri}/"):
            yield from _walk(name, item, output, above)
    elif (real := os.path.realpath(uri)) not in above:
        try:
            for name, entry in _entries(uri):
                # Through a link, the results may turn up under another name.
                if not (output and real != uri and is_our_output(output, f"{real}/{os.path.basename(name)}")):
                    yield from _walk(name, entry, output, above | {real})
        except OSError as error:
            yield Unlisted(uri, str(error))


def _glob(pattern: str) -> Iterator[tuple[str, Mapping[str, Any] | None]]:
    """fsspec's glob cannot tell a wildcard from a bracket in the name of a folder above it."""
    parts = pattern.split("/")
    wild = [index for index, part in enumerate(parts) if _WILDCARD.search(part)]
    first = next((index for index in wild if _info("/".join(parts[: index + 1])) is None), None)
    if first is None or not (info := _info(folder := "/".join(parts[:first]) or "/")):
        return
    if not storage.is_remote(folder):
        yield from _matches(folder, info, parts[first:])
        return
    for uri, item in buckets.objects(f"{folder}/{_WILDCARD.split(parts[first])[0]}"):
        if _lies_in_a_match(uri.split("/")[first:], parts[first:]):
            yield uri, item


def _lies_in_a_match(names: Sequence[str], parts: Sequence[str]) -> bool:
    if not parts or not names:
        return not parts
    if parts[0] == "**":
        return _lies_in_a_match(names, parts[1:]) or _lies_in_a_match(names[1:], parts)
    return fnmatch.fnmatchcase(names[0], parts[0]) and _lies_in_a_match(names[1:], parts[1:])


def _matches(
    uri: str, info: Mapping[str, Any] | None, parts: list[str]
) -> Iterator[tuple[str, Mapping[str, Any] | None]]:
    if not parts or parts == ["**"]:
        yield uri, info
    elif info and info["type"] == "directory":
        if parts[0] == "**":
            yield from _matches(uri, info, parts[1:])
        for name, entry in _entries(uri):
            if parts[0] == "**":
                yield from () if entry and entry.get("islink") else _matches(name, entry, parts)
            elif fnmatch.fnmatchcase(os.path.basename(name), parts[0]):
                yield from _matches(name, entry, parts[1:])


def _entries(folder: str) -> Iterator[tuple[str, Mapping[str, Any] | None]]:
    """A local folder's entries, with links followed. The information is None for a broken link.

    Only the names are held, since a folder may have millions.
    """
    paths = (os.path.join(folder, name) for name in sorted(entry.name for entry in os.scandir(folder)))
    return ((path, info) for path in paths if (info := _info(path)) or os.path.islink(path))


def _info(uri: str) -> Mapping[str, Any] | None:
    try:
        return buckets.describe(uri)
    except OSError as error:
        if isinstance(error, FileNotFoundError) or error.errno in _NO_SUCH_FILE:
            return None
        raise
