"""S3's event notifications, as they reach a queue: directly, through SNS or through EventBridge."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from deepsift.transforms.common.output_names import is_our_output
from deepsift.transforms.sources import buckets, storage
from deepsift.transforms.sources.upload import MISSING, Upload

_READABLE_NOW = re.compile(r"(s3:)?(Object ?Created|Object ?Restore[: ]Completed).*")
_BUCKET = re.compile(r"[\w.-]{3,255}", re.ASCII)
_URL_ENCODED = re.compile(r"([!-$&-~]|%[0-9A-Fa-f]{2})+")
_KEY_BYTES = 1024


class Announced(NamedTuple):
    uris: list[str]  # what its key can mean, the likelier first
    tag: str


class Malformed(NamedTuple):
    data: bytes
    reason: str


def parse_message(body: str, output: str) -> list[Announced | Malformed]:
    """Nothing for the test event, for other events, for folder markers and for our own results."""
    try:
        return list(_parse(json.loads(body), output))
    except (ValueError, RecursionError) as error:
        return [Malformed(body.encode(errors="replace"), f"the message is not JSON: {error}")]


def look_up(announced: Announced) -> list[Upload]:
    """The object that has the name now. Events come in any order, so the announced one may be gone or replaced."""
    found = [upload for upload in map(_object_at, announced.uris) if upload.version != MISSING]
    return [upload for upload in found if upload.version == announced.tag] or found


def _parse(event: Any, output: str) -> Iterator[Announced | Malformed]:
    match event:
        case {"Type": "Notification", "Message": str(wrapped)}:
            yield from parse_message(wrapped, output)
        case {"Event": "s3:TestEvent"}:
            pass
        case {"Records": list(records)}:
            for record in records:
                yield from _parse(record, output)
        case {"eventName": str(kind), "s3": described}:
            if _READABLE_NOW.fullmatch(kind):
                yield from _announced(described, output, may_be_plain=False)
        case {"source": "aws.s3", "detail-type": str(kind), "detail": described} if kind.startswith("Object "):
            if _READABLE_NOW.fullmatch(kind):  # AWS does not say whether EventBridge's keys are encoded
                yield from _announced(described, output, may_be_plain=True)
        case _:
            yield Malformed(json.dumps(event).encode(), "the message is not an event of S3")


def _announced(described: Any, output: str, *, may_be_plain: bool) -> Iterator[Announced | Malformed]:
    match described:
        case {"bucket": {"name": str(bucket)}, "object": {"key": str(key)} as entry} if _BUCKET.fullmatch(bucket):
            keys = [unquote_plus(key)] * (not may_be_plain or bool(_URL_ENCODED.fullmatch(key))) + [key] * may_be_plain
            if uris := [f"{storage.S3}{bucket}/{key}" for key in dict.fromkeys(keys) if _is_key(key)]:
                is_marker = uris[0].endswith("/") and not entry.get("size")
                if not is_marker and not any(is_our_output(output, uri) for uri in uris):
                    yield Announced(uris, str(entry.get("eTag") or entry.get("etag")).strip('"'))
                return
    yield Malformed(json.dumps(described).encode(), "the event has no valid bucket and key")


def _is_key(key: str) -> bool:
    content = key.encode(errors="replace")  # JSON can spell half a character
    return 0 < len(content) <= _KEY_BYTES and content.decode() == key


def _object_at(uri: str) -> Upload:
    try:
        return Upload.from_info(uri, buckets.describe(uri))
    except FileNotFoundError:
        return Upload.missing(uri)
