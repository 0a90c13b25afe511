"""An upload as a file, before anything is decoded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO, TypeVar

from deepsift.transforms.media.decoder import Media
from deepsift.transforms.media.values import Header

Result = TypeVar("Result")


@dataclass(frozen=True)
class UploadFile:
    _media: Media

    @property
    def header(self) -> Header:
        return self._media.header

    def inspect(self, read: Callable[[BinaryIO], Result]) -> Result:
        """Run a module-level function on the bytes, in the decoder's process. Raises `InspectionError`."""
        return self._media.inspect(read)
