"""What a results folder holds that is like a name which `forget` does not find."""

import collections
from collections.abc import Collection
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.results.erasure import stored_keys
from deepsift.transforms.results.later_attributes import flat_attributes
from deepsift.transforms.results.tombstones import Pair


@dataclass
class Neighbours:
    """The stored names that differ from the wanted ones only in their form, with those that do not differ."""

    uris: dict[str, set[str]] = field(default_factory=lambda: collections.defaultdict(set))  # by `_file_names`
    attributes: dict[str, set[Pair]] = field(default_factory=lambda: collections.defaultdict(set))  # by `_loosely`
    keys: set[str] = field(default_factory=set)  # of all stored attributes

    def of_uri(self, uri: str) -> set[str]:
        return self.uris[_file_names(pa.array([uri]))[0].as_py()]

    def of_value(self, value: str) -> set[Pair]:
        return self.attributes[_loosely(pa.array([value]))[0].as_py()]


def find_neighbours(output: str, uris: Collection[str], values: Collection[str]) -> Neighbours:
    """The uploads with the same file name, and the attributes with much the same value under any key."""
    found = Neighbours()
    names, loose = _file_names(pa.array(uris, pa.string())), _loosely(pa.array(values, pa.string()))
    for keys in stored_keys(output):
        if uris:
            stored = pa.table({"like": _file_names(keys["uri"]), "uri": keys["uri"]})
            for row in stored.filter(pc.is_in(stored["like"], names)).to_pylist():
                found.uris[row["like"]].add(row["uri"])
        if values:
            pairs = flat_attributes(keys)
            found.keys.update(pairs["key"].unique().to_pylist())
            stored = pairs.append_column("like", _loosely(pairs["value"]))
            for row in stored.filter(pc.is_in(stored["like"], loose)).to_pylist():
                found.attributes[row["like"]].add((row["key"], row["value"]))
    return found


def _file_names(uris: pa.Array) -> pa.Array:
    """Without the folder, the extension, the case, or what a link has after its path."""
    paths = pc.replace_substring_regex(uris, r"(?s)[?#].*", "")
    return pc.utf8_lower(pc.replace_substring_regex(paths, r"(?s).*/|\.\w+$", ""))


def _loosely(values: pa.Array) -> pa.Array:
    """Without the case, and without what a spreadsheet adds to a number or takes from it."""
    return pc.replace_substring_regex(pc.utf8_lower(values), r"""^[\s0'"]+|(\.0+)?[\s'"]*$""", "")
