"""Uploads and records that carry the keys which a caller of `ScoreUploads` gave them."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any

from deepsift.transforms.common.record import Record
from deepsift.transforms.sources.upload import Upload

Keys = tuple[tuple[Any, ...], ...]  # (key,) for each keyed element that named the upload, and () for a bare one

_BARE: Keys = ((),)


@dataclass(frozen=True, kw_only=True)
class KeyedUpload(Upload):
    keys: Keys


@dataclass(frozen=True, kw_only=True)
class KeyedRecord(Record):
    keys: Keys


def upload_of(element: Any) -> Upload:
    """From a location or an `Upload`, alone or as the value of a pair."""
    if isinstance(element, tuple):
        key, location = element
        return KeyedUpload(**vars(upload_of(location)), keys=((key,),))
    return element if isinstance(element, Upload) else Upload.at(os.fspath(element))


def without_copies(uploads: Iterable[Upload]) -> list[Upload]:
    """Each upload once, with the attributes and keys of every input that names it."""
    by_key: dict[str, Upload] = {}
    for upload in uploads:
        key = upload.key
        by_key[key] = _merged(by_key[key], upload) if key in by_key else upload
    return list(by_key.values())


def _merged(first: Upload, second: Upload) -> Upload:
    upload = first.merged_with(second)
    if not isinstance(first, KeyedUpload) and not isinstance(second, KeyedUpload):
        return upload
    values = {column.name: getattr(upload, column.name) for column in fields(Upload)}
    return KeyedUpload(**values, keys=(*_keys(first), *_keys(second)))


def with_keys_of(upload: Upload, record: Record) -> Record:
    return KeyedRecord(**vars(record), keys=upload.keys) if isinstance(upload, KeyedUpload) else record


def elements_of(record: Record) -> Iterator[Record | tuple[Any, Record]]:
    """As they came in: a pair for each key, and the bare record once."""
    bare = Record(**{column.name: getattr(record, column.name) for column in fields(Record)})
    yield from ((key[0], bare) for key in _keys(record) if key)
    yield from [bare] * (not all(_keys(record)))


def _keys(value: Upload | Record) -> Keys:
    return value.keys if isinstance(value, KeyedUpload | KeyedRecord) else _BARE
