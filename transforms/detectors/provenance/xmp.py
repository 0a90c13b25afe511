"""Declarations in an XMP packet."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from xml.parsers import expat

from deepsift.transforms.detectors.provenance.iptc import extent_of
from deepsift.transforms.detectors.provenance.tags import tag_declarations
from deepsift.transforms.detectors.provenance.values import Declaration, Extent, short_name

_WANTED = {"digitalsourcetype", "digitalsourcefiletype", "aigc", "usercomment", "aisystemused", "creatortool"}
_WANTED |= {"description", "make"}
_INGREDIENTS = {"pantry", "ingredients"}  # where an editor copies the metadata of what was placed in the file
# Control characters, and an ampersand that begins none of XML's own references.
_ILLEGAL = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f]|&(?!#|(?:amp|lt|gt|quot|apos);)")


class _Property(NamedTuple):
    name: str  # in lower case, without its prefix
    value: str
    of_ingredient: bool


def xmp_declarations(packet: bytes) -> Iterator[Declaration]:
    properties = _properties(packet)
    own = {found.name: found.value for found in properties if not found.of_ingredient}
    generator = short_name(own.get("aisystemused") or own.get("creatortool"))
    for name, value, of_ingredient in properties:
        declarations = list(tag_declarations(name, value))
        if name.startswith("digitalsource") and (extent := extent_of(value)):
            declarations.append(Declaration("iptc", extent, generator))
        yield from (replace(found, extent=Extent.EDITED) if of_ingredient else found for found in declarations)


def _properties(packet: bytes) -> list[_Property]:
    """The wanted properties, written as attributes or as elements, up to the first fault in the XML."""
    found: list[_Property] = []
    enclosing = [("", False)]  # each open element's property, and whether that is an ingredient's
    text: list[str] = []

    def add(name: str, value: str) -> None:
        if name in _WANTED and value.strip():
            found.append(_Property(name, value, enclosing[-1][1]))

    def property_named(qualified: str) -> str:
        """RDF's own elements and attributes only hold the value of the property around them."""
        prefix, _, name = qualified.lower().rpartition(":")
        return "" if prefix == "xmlns" else enclosing[-1][0] if prefix == "rdf" else name

    def start(element: str, attributes: dict[str, str]) -> None:
        name = property_named(element)
        enclosing.append((name, enclosing[-1][1] or name in _INGREDIENTS))
        text.clear()
        for attribute, value in attributes.items():
            add(property_named(attribute), value)

    def end(_element: str) -> None:
        add(enclosing[-1][0], "".join(text))
        enclosing.pop()
        text.clear()

    document = packet.decode(_encoding(packet), "replace")
    # Parsing starts at the RDF, so a document type is never read and no entity can be defined.
    if root := re.search(r"<\w{1,32}:(RDF|Description)\b", document):
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, text.append
        with contextlib.suppress(expat.ExpatError):
            parser.Parse(_ILLEGAL.sub("", document[root.start() :]), True)
    return found


def _encoding(packet: bytes) -> str:
    if packet.startswith((b"\0<", b"\xfe\xff")):
        return "utf-16-be"
    return "utf-16-le" if packet.startswith((b"<\0", b"\xff\xfe")) else "utf-8"
