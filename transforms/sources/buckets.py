"""Listing a bucket flat, a page at a time.

gcsfs and s3fs list folder by folder and hold each listing whole, and they drop names that start with `/` or hold `//`.
"""

import contextlib
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from deepsift.transforms.sources import s3, storage

Info = dict[str, Any]  # as fsspec describes a file


def objects(prefix: str) -> Iterator[tuple[str, Info]]:
    """Every object whose URI starts with `prefix`, but for the markers of folders."""
    scheme, (bucket, start) = prefix.partition("://")[0], storage.bucket_and_key(prefix)
    listing = _in_cloud_storage if prefix.startswith(storage.GCS) else _in_s3
    for name, info in listing(storage.filesystem(prefix), bucket, start):
        if info["size"] or not name.endswith("/"):
            yield f"{scheme}://{bucket}/{name}", info | {"type": "file"}


def describe(uri: str) -> Info:
    """What is under exactly this name, in a bucket or not. Raises `FileNotFoundError`."""
    bucket, key = storage.bucket_and_key(uri)
    if not (uri.startswith(storage.S3) and key):
        info = dict(storage.filesystem(uri).info(uri))
        # gcsfs takes an object named `folder/` for `folder`, which would hide all that is in it.
        return {"type": "directory"} if uri.startswith(storage.GCS) and info.get("name", "").endswith("/") else info
    with contextlib.suppress(FileNotFoundError):
        found = s3.head(uri)
        return found | {"type": "file", "size": found["ContentLength"]}
    if storage.filesystem(uri).call_s3("list_objects_v2", Bucket=bucket, Prefix=f"{key}/", MaxKeys=1).get("Contents"):
        return {"type": "directory"}
    raise FileNotFoundError(uri)


def _in_cloud_storage(filesystem: Any, bucket: str, prefix: str) -> Iterator[tuple[str, Info]]:
    token = None
    while True:
        page = filesystem.call("GET", "b/{}/o", bucket, prefix=prefix or None, pageToken=token, json_out=True)
        for item in page.get("items", []):
            yield item["name"], item | {"size": int(item["size"]), "ctime": datetime.fromisoformat(item["timeCreated"])}
        if not (token := page.get("nextPageToken")):
            return


def _in_s3(filesystem: Any, bucket: str, prefix: str) -> Iterator[tuple[str, Info]]:
    position: dict[str, str] = {}
    while True:
        page = filesystem.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **position)
        for item in page.get("Contents", []):
            yield item["Key"], item | {"size": item["Size"]}
        if not page.get("IsTruncated"):
            return
        position = {"ContinuationToken": page["NextContinuationToken"]}
