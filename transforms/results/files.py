"""Reading and writing single result files."""

import io
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from deepsift.transforms.common.record import SCHEMA, SCHEMA_VERSION
from deepsift.transforms.results.migrations import migrated, stored_columns
from deepsift.transforms.sources import storage

_VERSION_KEY = b"deepsift.schema_version"
_FILTERED = ["scanned_at", "score", "status", "verdict"]
_ROW_GROUP = 20_000
_REMEDY = "delete it, and its uploads are scanned again"


class ResultsError(Exception):
    """A results folder holds a file that this release cannot use."""


def write_file(uri: str, table: pa.Table) -> None:
    content = io.BytesIO()
    # Parquet's own types carry the whole schema, and a second copy would make small files slow to open.
    with pq.ParquetWriter(
        content,
        table.schema,
        compression="zstd",
        store_schema=False,
        write_statistics=_FILTERED,
        write_page_checksum=True,
    ) as writer:
        writer.write_table(table, row_group_size=_ROW_GROUP)
        writer.add_key_value_metadata({_VERSION_KEY: str(SCHEMA_VERSION)})
    storage.write_atomically(uri, content.getvalue())


def read_file(uri: str, columns: Sequence[str] | None = None, *, row: int | None = None) -> pa.Table:
    """All rows, or the one with this number."""
    try:
        with storage.filesystem(uri).open(uri, "rb") if storage.is_remote(uri) else pa.OSFile(uri) as source:
            file = pq.ParquetFile(source, page_checksum_verification=True)
            version = (file.metadata.metadata or {}).get(_VERSION_KEY)
            if version is None:
                raise ResultsError(f"{uri} was not written by deepsift; move it out of the results folder")
            if int(version) > SCHEMA_VERSION:
                raise ResultsError(f"{uri} was written by a newer deepsift; upgrade to read it")
            if int(version) == SCHEMA_VERSION:
                return _read(file, columns, row).replace_schema_metadata()
            wanted = columns or SCHEMA.names
            return migrated(_read(file, stored_columns(wanted, file.schema_arrow.names), row), wanted)
    except (pa.ArrowInvalid, UnicodeDecodeError, KeyError) as error:
        raise ResultsError(f"{uri} is damaged ({_one_line(error)}); {_REMEDY}") from error
    except FileNotFoundError:
        raise
    except OSError as error:  # Arrow reports a bad page as it does a bad disk
        raise OSError(f"cannot read {uri} ({_one_line(error)}); if it is damaged, {_REMEDY}") from error


def _read(file: pq.ParquetFile, columns: Sequence[str] | None, row: int | None) -> pa.Table:
    if row is None:
        return file.read(columns, use_threads=False)
    group = 0
    while row >= (length := file.metadata.row_group(group).num_rows):
        group, row = group + 1, row - length
    return file.read_row_group(group, columns, use_threads=False).slice(row, 1)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
