"""From what a caller sends to a request that can be spooled, or to the reason why not."""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import fastapi
import msgspec
from fastapi import HTTPException
from starlette.concurrency import run_in_threadpool

from deepsift.pipelines.exits import cause_of
from deepsift.transforms.common.output_names import is_our_output
from deepsift.transforms.results.spool import Request, writing
from deepsift.transforms.results.tombstones import Pair
from deepsift.transforms.sources import allowed, links, storage
from deepsift.transforms.sources.received import received_uri
from deepsift.transforms.sources.upload import Upload

_JSON_BYTES = 2**16
_BLOCK_BYTES = 2**20
_STALL_SECONDS = 60


@dataclass(frozen=True)
class ByUri:
    uri: str
    attributes: dict[str, str | int] = field(default_factory=dict)


def attribute_pairs(given: Iterable[str]) -> list[Pair]:
    pairs = [text.partition("=") for text in given]
    if not all(key and sign for key, sign, _ in pairs):
        raise HTTPException(422, "attribute takes KEY=VALUE")
    return [(key, value) for key, _, value in pairs]


async def with_bytes(http: fastapi.Request, name: str, pairs: Sequence[Pair], media: str, limit: int) -> Request:
    """The body goes to `media`, where nothing is left of one that is refused or broken off."""
    began, digest, size, opened = datetime.now(UTC), hashlib.sha256(), 0, contextlib.ExitStack()
    try:
        file = await run_in_threadpool(opened.enter_context, writing(media))
        async for block in _blocks(http, limit):
            size += len(block)
            await run_in_threadpool(digest.update, block)
            await run_in_threadpool(file.write, block)
        await run_in_threadpool(opened.close)
    except BaseException as error:
        with contextlib.suppress(OSError):
            opened.__exit__(type(error), error, None)
        await run_in_threadpool(storage.delete, media)
        raise
    upload = _with_attributes(Upload("", digest.hexdigest(), size, began), pairs)
    uri = received_uri(upload.version, links.without_secrets(name), upload.attribute_pairs)
    return Request(replace(upload, uri=uri), media)


async def with_uri(http: fastapi.Request, pairs: Sequence[Pair], prefixes: Sequence[str], output: str) -> Request:
    try:
        body = msgspec.json.decode(b"".join([block async for block in _blocks(http, _JSON_BYTES)]), type=ByUri)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise HTTPException(422, f'a JSON body is {{"uri": …, "attributes": {{…}}}}: {error}') from None
    if "" in body.attributes:
        raise HTTPException(422, "an attribute has no key")
    upload = await run_in_threadpool(_look_up, body.uri, prefixes, output)
    return Request(_with_attributes(upload, [*pairs, *((key, str(value)) for key, value in body.attributes.items())]))


def _look_up(uri: str, prefixes: Sequence[str], output: str) -> Upload:
    try:
        with allowed.only_under(prefixes):
            allowed.check(uri)
            if is_our_output(allowed.real(output), allowed.real(uri)):
                raise HTTPException(403, "the URI is refused: it is one of the results' own files")
            return Upload.at(uri)
    except allowed.NotAllowedError as error:
        raise HTTPException(403, f"the URI is refused: {error}") from None
    except HTTPException:
        raise
    except Exception as error:  # storage clients raise errors of many types
        raise HTTPException(502, f"the URI cannot be read: {cause_of(error)}") from None


def _with_attributes(upload: Upload, pairs: Iterable[Pair]) -> Upload:
    """A key may come with several values."""
    cleaned = sorted({(key, links.without_secrets(value)) for key, value in pairs})
    others = tuple(pair for pair in cleaned if pair not in dict(cleaned).items())
    return replace(upload.with_attributes(dict(cleaned)), other_attributes=others)


async def _blocks(http: fastapi.Request, limit: int) -> AsyncIterator[bytes]:
    too_large = HTTPException(413, f"the body is larger than the limit of {limit:,} bytes")
    if int(http.headers.get("Content-Length", 0)) > limit:
        raise too_large
    chunks, block, size = http.stream(), bytearray(), 0
    try:
        while chunk := await asyncio.wait_for(anext(chunks), _STALL_SECONDS):
            if (size := size + len(chunk)) > limit:
                raise too_large
            block += chunk
            if len(block) >= _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
    except TimeoutError:
        raise HTTPException(408, f"no more of the body came for {_STALL_SECONDS} seconds") from None
    yield bytes(block)
