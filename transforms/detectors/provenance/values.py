"""What is read from a file's metadata. These values leave the decoder's process, so they hold no free text."""

import enum
from dataclasses import dataclass
from typing import Annotated

import msgspec

_NAME_LENGTH = 80

_Name = Annotated[str, msgspec.Meta(max_length=_NAME_LENGTH)]


class Extent(enum.StrEnum):
    GENERATED = "generated"  # as a whole
    EDITED = "edited"  # in part


class Signature(enum.StrEnum):
    HOLDS = "holds"
    CONTENT_CHANGED = "content_changed"  # the manifest is intact, but was made for other bytes
    BROKEN = "broken"
    UNCHECKED = "unchecked"
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Declaration:
    """A statement that generative AI was used."""

    source: _Name  # the kind of metadata
    extent: Extent
    generator: _Name | None = None
    suspected: bool = False  # a platform's guess, not the word of whoever made the file


@dataclass(frozen=True)
class Manifest:
    """A file's active C2PA manifest, whether or not it speaks of AI."""

    signature: Signature
    signer: _Name | None = None
    signed_with: _Name | None = None  # the camera or program


@dataclass(frozen=True)
class Declarations:
    ai: Declaration | None = None  # the strongest
    manifest: Manifest | None = None

    @property
    def declares_ai(self) -> bool:
        return self.ai is not None and not self.ai.suspected


def short_name(value: object) -> str | None:
    """A name that is fit to store: short, printable and valid UTF-8."""
    if not isinstance(value, str):
        return None
    return "".join(filter(str.isprintable, value.strip()[:_NAME_LENGTH])).strip() or None
