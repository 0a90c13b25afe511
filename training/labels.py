"""Lists of labelled files: spreadsheets as people save them, and DFDC's and ASVspoof's own lists."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from deepsift.transforms.detectors.interface import known_detectors
from deepsift.transforms.sources import links, storage
from deepsift.transforms.sources.listing import spellings

_IS_FAKE = {"real": False, "genuine": False, "bonafide": False, "fake": True, "forged": True, "spoof": True}
_DELIMITERS = ",;\t|"
_COLUMNS = ("path", "uri", "label", "group", "dataset", "method", "emotion", "untouched", "sampling", "content_sha256")
_PROTOCOL_LINE = re.compile(r"(?P<speaker>\S+) (?P<name>\S+) \S+ (?P<attack>\S+) (?P<key>bonafide|spoof)")


class LabelsError(ValueError):
    """A list of labels cannot be used as it stands."""


class Sampling(StrEnum):
    """How an upload came to be labelled."""

    RANDOM = "random"
    QUEUE = "queue"  # for its score


@dataclass(frozen=True)
class Example:
    path: Path
    is_fake: bool
    group: str  # a person or a source video: it stays on one side of any split
    dataset: str = ""
    method: str = ""
    emotion: str = ""
    untouched: tuple[str, ...] = ()  # the detectors for which a fake counts as genuine
    unknown: tuple[str, ...] = ()  # those for which it counts as neither
    uri: str = ""  # set if it is named as in stored results; `path` then need not exist
    content_sha256: str = ""
    sampling: str = ""

    @property
    def location(self) -> str:
        return self.uri or str(self.path)

    def may_be(self, content_sha256: str | None) -> bool:
        """Whether these can be the bytes that were labelled."""
        return not self.content_sha256 or self.content_sha256 == content_sha256

    def is_fake_in(self, detector: str) -> bool:
        return self.is_fake and detector not in self.untouched


def read_labels(lists: Iterable[Path]) -> list[Example]:
    """The examples of all `lists`, each file once. Relative paths start from their list's folder."""
    examples: dict[tuple[str, str], Example] = {}
    for labels in lists:
        for place, example in _read_list(labels):
            if not example.uri and not example.path.is_file():
                raise LabelsError(f"{place}: there is no file {example.path}")
            if examples.setdefault((example.location, example.content_sha256), example).is_fake != example.is_fake:
                raise LabelsError(f"{place}: {example.location} is listed as both real and fake")
    return list(examples.values())


def _read_list(labels: Path) -> list[tuple[str, Example]]:
    try:
        text = labels.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise LabelsError(f"{labels} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except OSError as error:
        raise LabelsError(f"{labels}: {error.strerror}") from None
    if labels.suffix.lower() == ".json":
        found = list(_read_dfdc(labels, text))
    elif _PROTOCOL_LINE.fullmatch(text.strip().partition("\n")[0].strip()):
        found = list(_read_asvspoof(labels, text))
    else:
        found = list(_read_table(labels, text))
    if not found:
        raise LabelsError(f"{labels} lists no files")
    return found


def _read_table(labels: Path, text: str) -> Iterator[tuple[str, Example]]:
    lines = io.StringIO(text).readlines()
    header_line, delimiter, header = _find_header(labels, lines)
    if repeated := [name for name in _COLUMNS if header.count(name) > 1]:
        raise LabelsError(f"{labels}, line {header_line}: there are two columns named '{repeated[0]}'")
    rows = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True)
    for row in rows:
        cells = [cell.strip() for cell in row]
        if not any(cells) or _column_names(cells) == header:
            continue
        place = f"{labels}, line {header_line + rows.line_num}"
        if any(cells[len(header) :]):
            raise LabelsError(f"{place}: more cells than columns; quote a value that contains '{delimiter}'")
        yield (
            place,
            _example(labels.parent, dict.fromkeys(_COLUMNS, "") | dict(zip(header, cells, strict=False)), place),
        )


def _example(folder: Path, row: dict[str, str], place: str) -> Example:
    if not row["path"] and not row["uri"]:
        raise LabelsError(f"{place}: the path or uri is empty")
    uri = "" if row["path"] else _stored_name(folder, row["uri"])
    file = Path(uri) if uri else _locate(folder, row["path"])
    untouched, sampling = tuple(row["untouched"].lower().split()), row["sampling"].lower()
    if untouched and not set(untouched) <= set(known := known_detectors()):
        raise LabelsError(f"{place}: 'untouched' is '{row['untouched']}'; write any of {', '.join(known)}, with spaces")
    if sampling not in ("", *Sampling):
        raise LabelsError(f"{place}: 'sampling' is '{row['sampling']}'; write {' or '.join(Sampling)}, or nothing")
    return Example(
        file,
        _is_fake(row["label"], place),
        row["group"] or uri or str(file),
        row["dataset"],
        row["method"],
        row["emotion"].lower(),
        untouched,
        uri=uri,
        content_sha256=row["content_sha256"].lower(),
        sampling=sampling,
    )


def _find_header(labels: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines, start=1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = _column_names(cells)
            if ("path" in names or "uri" in names) and "label" in names:
                return number, delimiter, names
    raise LabelsError(f"{labels} has no header line with the columns 'label' and either 'path' or 'uri'")


def _column_names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]


def _read_dfdc(labels: Path, text: str) -> Iterator[tuple[str, Example]]:
    try:
        videos = [(name, entry["label"], entry.get("original")) for name, entry in json.loads(text).items()]
    except (ValueError, AttributeError, KeyError, TypeError) as error:
        raise LabelsError(f"{labels} is not in the format of DFDC's metadata.json: {error!r}") from None
    for name, label, original in videos:
        place = f"{labels}, entry {name}"
        file, is_fake = _locate(labels.parent, name), _is_fake(str(label), place)
        # Most of its forgeries keep their genuine sound, and the list does not say which.
        yield place, Example(file, is_fake, original or name, "dfdc", unknown=("speech",) if is_fake else ())


def _read_asvspoof(labels: Path, text: str) -> Iterator[tuple[str, Example]]:
    """A 2019 protocol. Its sounds lie beside it, in `flac/`, or where the corpus's own layout has them."""
    folders = [labels.parent, labels.parent / "flac", *labels.resolve().parent.parent.glob("ASVspoof*/flac")]
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        place = f"{labels}, line {number}"
        if not (fields := _PROTOCOL_LINE.fullmatch(line.strip())):
            raise LabelsError(f"{place}: expected 'speaker file - attack bonafide|spoof'")
        candidates = [_locate(folder, f"{fields['name']}.flac") for folder in folders]
        file = next((path for path in candidates if path.is_file()), candidates[0])
        yield place, Example(file, _IS_FAKE[fields["key"]], fields["speaker"], "asvspoof", fields["attack"].strip("-"))


def _stored_name(folder: Path, uri: str) -> str:
    """As a scan would store it, so a link is without its signature."""
    if links.is_link(uri):
        return links.public_name(uri)
    return storage.absolute(uri if "://" in uri else folder / uri)


def _locate(folder: Path, path: str) -> Path:
    candidates = [folder / spelling for spelling in spellings(path)]
    return next(filter(Path.exists, candidates), candidates[0]).resolve()


def _is_fake(label: str, place: str) -> bool:
    if label.lower() not in _IS_FAKE:
        # Corpora disagree on whether 1 and true mean real or fake.
        raise LabelsError(f"{place}: the label is {label!r}; write 'real' or 'fake'")
    return _IS_FAKE[label.lower()]
