"""From an upload to its record: plain functions under thin Beam transforms.

The names below are the library's public interface. They load on first use, so that the decoder's
process, which lives in this package, imports neither Beam nor the models.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deepsift.serving.triton.address import TritonServer
    from deepsift.transforms.common.record import Record
    from deepsift.transforms.results.reader import read_results
    from deepsift.transforms.scanner import score_file
    from deepsift.transforms.steps import ScoreUploads

__all__ = ["Record", "ScoreUploads", "TritonServer", "read_results", "score_file"]

_HOMES = {
    "Record": "transforms.common.record",
    "ScoreUploads": "transforms.steps",
    "TritonServer": "serving.triton.address",
    "read_results": "transforms.results.reader",
    "score_file": "transforms.scanner",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"deepsift.{_HOMES[name]}"), name)
