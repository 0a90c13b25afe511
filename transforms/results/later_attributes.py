"""The attributes that a later list gives to an upload that is skipped. Its row lacks them, but `forget` needs them."""

import threading
import time
from datetime import UTC, datetime
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.output_names import ATTRIBUTES
from deepsift.transforms.results.files import write_file
from deepsift.transforms.results.layout import new_file, result_files
from deepsift.transforms.results.reader import read_files
from deepsift.transforms.results.tombstones import Erasures, Subject, keys_of, obeying_erasures, read_erasures
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload

_UPLOADS_PER_FILE = 10_000


class LaterAttributes:
    """Stores only what the folder lacks, so a rerun of the same list writes nothing. Threads may share one."""

    def __init__(self, output: str) -> None:
        self._output, self._lock, self._began_at = output, threading.RLock(), time.time()
        self._waiting: list[Subject] = []

    def add(self, upload: Upload) -> None:
        if upload.attribute_pairs:
            with self._lock:
                self._waiting.append(Subject.of(upload))
                if len(self._waiting) >= _UPLOADS_PER_FILE:
                    self.commit()

    def commit(self) -> None:
        with self._lock:
            uploads, self._waiting = [upload for upload in self._waiting if self._is_news(upload)], []
        if uploads and self._admitted(uploads, read_erasures(self._output)):  # the slow hashes hold up no erasure
            with obeying_erasures(self._output) as erasures:
                if uploads := self._admitted(uploads, erasures):
                    write_file(
                        new_file(f"{self._output}/{ATTRIBUTES}"), keys_of(uploads, [datetime.now(UTC)] * len(uploads))
                    )

    def _admitted(self, uploads: list[Subject], erasures: Erasures) -> list[Subject]:
        return [
            upload
            for upload in uploads
            if erasures.may_keep_attributes(upload) and not erasures.refuse(upload, self._began_at)
        ]

    def _is_news(self, upload: Subject) -> bool:
        hashes = [hash((upload.uri, *pair)) for pair in upload.attributes]
        return bool((self._stored.searchsorted(hashes) == self._stored.searchsorted(hashes, "right")).any())

    @cached_property
    def _stored(self) -> Array:
        """The sorted hashes of each URI with each of its attributes, so that a million take little room."""
        hashes = [np.empty(0, np.int64)]
        for list_files in result_files, attribute_files:
            for _, table in read_files(self._output, ["uri", "attributes"], list_files=list_files):
                pairs = flat_attributes(table)
                columns = table["uri"].take(pairs["row"]), pairs["key"], pairs["value"]
                triples = zip(*(column.to_pylist() for column in columns), strict=True)
                hashes.append(np.fromiter(map(hash, triples), np.int64))
        return np.sort(np.concatenate(hashes))


def attribute_files(output: str) -> list[str]:
    return storage.list_names(f"{output}/{ATTRIBUTES}", ".parquet")


def flat_attributes(table: pa.Table) -> pa.Table:
    """The `row`, `key` and `value` of each."""
    lists = table["attributes"].combine_chunks()
    return pa.table([pc.list_parent_indices(lists), *lists.flatten().flatten()], ["row", "key", "value"])
