"""@lists: one input a line, or a table with a `uri` column whose other columns become attributes."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from deepsift.transforms.sources import links, storage
from deepsift.transforms.sources.storage import InputError

_DELIMITERS = ",;\t|"
_TABLES = (".csv", ".tsv")
_TITLE_LINES = 20  # that a spreadsheet may have above its header
_CLOSING = re.compile(r"((grand |sub)?total[es]?|totaal|sum(me)?|count|gesamt\w*|ergebnis)\b[^/.]*|```\w*", re.I)


class Entry(NamedTuple):
    line: int
    location: str
    attributes: dict[str, str]

    @property
    def may_be_no_upload(self) -> bool:
        """A spreadsheet's totals, or the fence around a pasted list. An uploader can name a file so, too."""
        return not {"/", "."} & set(self.location) and _has_total([self.location, *self.attributes.values()])


def read_list(uri: str) -> Iterator[Entry]:
    """The entries as they are written. A list is never held whole."""
    not_text = InputError(f"{uri}: the list is not UTF-8 text; save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')")
    try:
        with io.TextIOWrapper(storage.filesystem(uri).open(uri, "rb"), encoding="utf-8-sig") as text:
            top = list(itertools.islice(text, _TITLE_LINES))
            if "\0" in "".join(top):
                raise not_text
            yield from _entries(uri, top, itertools.chain(top, text))
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"{uri}: no such list") from None
    except UnicodeDecodeError:
        raise not_text from None


def check_list(uri: str) -> None:
    """Raise for whatever would stop a scan halfway through the list."""
    for line, written, _ in read_list(uri):
        location = unquoted(written)
        if not (links.is_link(location) or storage.is_supported(location)):
            raise InputError(f"{uri}, line {line}: {storage.unsupported(location, also_links=True)}")
        if links.holds_secret(location) and not (links.is_link(location) or storage.is_remote(location)):
            raise InputError(f"{uri}, line {line}: this looks like a signed link, but does not start with https://")


def unquoted(line: str) -> str:
    return line.strip().removeprefix('"').removesuffix('"')  # as Windows's "Copy as path" writes it


def _entries(uri: str, top: list[str], lines: Iterable[str]) -> Iterator[Entry]:
    is_table = uri.lower().endswith(_TABLES)
    for number, line in enumerate(top):
        stands_apart = is_table or not number or not top[number - 1].strip()  # or it may be a file named uri
        for delimiter in _DELIMITERS:
            cells = [cell.strip().strip('"').lower() for cell in line.split(delimiter)]
            if "uri" in cells and (stands_apart or len(cells) > 1):
                return _rows(uri, itertools.islice(lines, number, None), number, delimiter)
    first = next((line for line in top if line.strip()), "")
    has_columns = all("\t" in line.strip() for line in [line for line in top if line.strip()][-2:])
    if first and (has_columns or (is_table and (set(first) & set(_DELIMITERS) or not {"/", "."} & set(first)))):
        raise InputError(f"{uri} has no header line with a column named 'uri'")
    return (Entry(number, line.rstrip("\n"), {}) for number, line in enumerate(lines, start=1) if line.strip())


def _has_total(cells: Iterable[str]) -> bool:
    """Or a fence. A row's label is in its first cell that is not empty, which need not be its uri."""
    return any(_CLOSING.fullmatch(cell.strip()) for cell in itertools.islice(cells, 2))


def _rows(uri: str, lines: Iterable[str], lines_above: int, delimiter: str) -> Iterator[Entry]:
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = lines_above + 1
    try:
        header = [cell.strip() for cell in next(rows)]
        names = ["uri" if name.lower() == "uri" else name or f"column_{at}" for at, name in enumerate(header, start=1)]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise csv.Error(f"there are two columns named {repeated[0]!r}")
        line += 1
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells[len(names) :]):
                raise csv.Error(f"more cells than columns; quote a value that contains {delimiter!r}")
            if (values := {name: cell for name, cell in zip(names, cells, strict=False) if cell}) and cells != header:
                if "uri" in values:
                    yield Entry(line, values.pop("uri"), links.cleaned(values))
                elif not _has_total(values.values()):
                    raise csv.Error("the uri is empty")
            line = lines_above + rows.line_num + 1
    except csv.Error as error:
        cause = "a quotation mark is out of place or not closed" if "expected" in str(error) else error
        raise InputError(f"{uri}, line {line}: {cause}") from None
