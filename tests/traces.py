"""Everything that a results folder holds, for tests of erasure to search."""

import base64
import contextlib
import json

import pyarrow as pa
import pyarrow.parquet as pq

from deepsift.transforms.sources import storage


def everything_in(output):
    """The names and the decoded contents of all files, hidden ones too. Jobs may be at work in the folder."""
    filesystem, found = storage.filesystem(str(output)), []
    for name in filesystem.find(str(output)):
        with contextlib.suppress(FileNotFoundError):
            found.append(f"{name.rpartition('/')[2]} {_decoded(filesystem.cat_file(name))}")
    return "\n".join(found)


def _decoded(content):
    with contextlib.suppress(ValueError, OSError):
        return pq.ParquetFile(pa.BufferReader(content)).read().to_pylist()
    with contextlib.suppress(ValueError, OSError):  # the head of a file of fingerprints
        head = content[8 : 8 + int.from_bytes(content[:8], "little")]
        return content, pq.ParquetFile(pa.BufferReader(head)).read().to_pylist()
    with contextlib.suppress(ValueError, KeyError):
        return content, base64.b64decode(json.loads(content)["data_base64"])
    return content
