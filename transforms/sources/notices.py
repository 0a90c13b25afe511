"""Cloud Storage's Pub/Sub notifications."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime

from deepsift.transforms.common.output_names import is_our_output
from deepsift.transforms.sources import links, storage
from deepsift.transforms.sources.upload import Upload

_NEW_OBJECT = "OBJECT_FINALIZE"
_FORMS = {
    "bucketId": re.compile(r"[a-z0-9][a-z0-9._-]{1,221}"),
    "objectId": re.compile(r"[^\r\n]{1,1024}"),
    "objectGeneration": re.compile(r"[0-9]{1,19}"),
}


class MalformedNoticeError(ValueError):
    pass


def parse_notice(attributes: Mapping[str, str], data: bytes, output: str) -> Upload | None:
    """The upload that a notice announces; None for other events, folder markers and our own results."""
    if not attributes.get("eventType"):
        raise MalformedNoticeError("the attribute eventType is missing")
    if attributes["eventType"] != _NEW_OBJECT:
        return None
    for name, form in _FORMS.items():
        if not form.fullmatch(attributes.get(name, "")):
            raise MalformedNoticeError(f"the attribute {name} is {'not valid' if name in attributes else 'missing'}")
    uri, generation = f"{storage.GCS}{attributes['bucketId']}/{attributes['objectId']}", attributes["objectGeneration"]
    if is_our_output(output, uri):
        return None
    try:
        described = json.loads(data or b"{}")  # empty with the payload format NONE
        size = int(described["size"]) if "size" in described else None
        created = described.get("timeCreated") or attributes.get("eventTime")
        uploaded_at = datetime.fromisoformat(created).astimezone(UTC) if created else None
        custom = {_text(key): _text(value) for key, value in (described.get("metadata") or {}).items()}
        if size is not None and not 0 <= size < 2**63:
            raise ValueError(f"a size of {size}")
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise MalformedNoticeError(f"the payload is not an object's description: {error}") from None
    return None if uri.endswith("/") and not size else Upload(uri, generation, size, uploaded_at, links.cleaned(custom))


def _text(value: object) -> str:
    return str(value).encode(errors="replace").decode()  # JSON can spell half a character
