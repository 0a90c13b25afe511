"""From files, folders, globs and @lists to uploads."""

import errno
import fnmatch
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from deepsift.transforms.output_names import is_our_output
from deepsift.transforms.sources import links, storage
from deepsift.transforms.sources.upload import Upload

_WILDCARD = re.compile(r"[*?\[]")
_NO_SUCH_FILE = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG}


class InputError(ValueError):
    """An input names nothing that can be scanned."""


@dataclass(frozen=True)
class Unlisted:
    """A place that the storage would not show. Whatever is in it remains to be done."""

    uri: str
    reason: str


Found = Upload | Unlisted


def resolve_input(given: str) -> str:
    """The input in a form that means the same on any worker. Raises if it names nothing."""
    if "://" in given and not given.removeprefix("@").startswith((storage.GCS, "file://")):
        raise InputError(f"{links.public_name(given)}: only local paths and gs:// names can be scanned")
    if given.startswith("@") and not os.path.lexists(given):
        uri = storage.absolute(given[1:])
        _read_list(uri)
        return f"@{uri}"
    uri = storage.absolute(given)
    if not given or (_info(uri) is None and next(_glob(uri), None) is None):
        raise InputError(f"{given}: no such file or folder" + (", and no match" if _WILDCARD.search(given) else ""))
    return uri


def list_uploads(resolved: str, output: str | None = None) -> Iterator[Found]:
    """Everything that a resolved input names, but for the results under `output`."""
    for uri in _read_list(resolved[1:]) if resolved.startswith("@") else [resolved]:
        try:
            # What exists under a name is meant, even if the name could be read as a pattern.
            info = _info(uri)
            matches = [(uri, info)] if info else list(_glob(uri))
        except OSError as error:
            yield Unlisted(uri, str(error))
            continue
        if not matches:
            yield Upload.missing(uri)
        for match, info in matches:
            yield from _walk(match, info, output, frozenset())


def spellings(path: str) -> list[str]:
    """A path as written, then as Windows's backslashes and macOS's separate accents may have meant it."""
    slashed = path.replace("\\", "/")
    return list(
        dict.fromkeys([path, slashed, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed)])
    )


def _read_list(uri: str) -> list[str]:
    """One entry a line. A relative one starts from the list's folder, or else from the current one."""
    try:
        text = storage.read_bytes(uri).decode("utf-8-sig")
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"{uri}: no such list") from None
    except UnicodeDecodeError:
        raise InputError(f"{uri}: the list is not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise InputError(f"{uri}: the list is not UTF-8 text; save it as UTF-8")
    return [_listed_uri(os.path.dirname(uri), line) for line in re.split(r"[\r\n]+", text) if line.strip()]


def _listed_uri(folder: str, line: str) -> str:
    entry = line.strip().removeprefix('"').removesuffix('"')  # as Windows's "Copy as path" writes it
    if entry.startswith((storage.GCS, "file://")):
        return storage.absolute(entry)
    if "://" in entry:
        raise InputError(f"{links.public_name(entry)}: only local paths and gs:// names can be scanned")
    if folder.startswith(storage.GCS):
        return entry if entry.startswith("/") else f"{folder}/{entry}"
    candidates = [os.path.join(start, name) for start in (folder, os.getcwd()) for name in [line, *spellings(entry)]]
    return storage.absolute(next(filter(os.path.lexists, candidates), os.path.join(folder, entry)))


def _walk(uri: str, info: Mapping[str, Any] | None, output: str | None, above: frozenset[str]) -> Iterator[Found]:
    if output and is_our_output(output, uri):
        return
    if info is None:
        yield Upload.missing(uri)
    elif info["type"] != "directory":
        yield Upload.from_info(uri, info)
    elif (real := uri if uri.startswith(storage.GCS) else os.path.realpath(uri)) not in above:
        try:
            entries = _entries(uri)
        except OSError as error:
            yield Unlisted(uri, str(error))
            return
        for name, entry in entries:
            # Through a link, the results may turn up under another name.
            if not (output and real != uri and is_our_output(output, f"{real}/{os.path.basename(name)}")):
                yield from _walk(name, entry, output, above | {real})


def _glob(pattern: str) -> Iterator[tuple[str, Mapping[str, Any] | None]]:
    """fsspec's glob cannot tell a wildcard from a bracket in the name of a folder above it."""
    parts = pattern.split("/")
    wild = [index for index, part in enumerate(parts) if _WILDCARD.search(part)]
    first = next((index for index in wild if _info("/".join(parts[: index + 1])) is None), None)
    if first is not None and (info := _info(folder := "/".join(parts[:first]) or "/")):
        yield from _matches(folder, info, parts[first:])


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


def _entries(folder: str) -> list[tuple[str, Mapping[str, Any] | None]]:
    """A folder's entries, with links followed. The information is None for a broken link."""
    entries = []
    for info in storage.filesystem(folder).ls(folder, detail=True):
        uri = storage.uri_in(folder, info["name"])
        is_folder_marker = uri.endswith("/") and not info["size"]
        if uri != folder and not is_folder_marker:
            entries.append((uri, _info(uri) if info.get("islink") else info))
    return sorted(entries, key=lambda entry: entry[0])


def _info(uri: str) -> Mapping[str, Any] | None:
    try:
        info: Mapping[str, Any] = storage.filesystem(uri).info(uri)
    except OSError as error:
        if isinstance(error, FileNotFoundError) or error.errno in _NO_SUCH_FILE:
            return None
        raise
    return info
