"""The routes under /v1, and their OpenAPI description."""

import asyncio
import re
import time
from dataclasses import dataclass
from typing import Annotated, Any

import fastapi
from fastapi import Depends, FastAPI, HTTPException, Query, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import TypeAdapter
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from deepsift.pipelines.exits import cause_of
from deepsift.pipelines.service import intake
from deepsift.pipelines.service.scans import Abandoned, Due, Scans, State
from deepsift.pipelines.service.server import new_app
from deepsift.pipelines.terminal import warn
from deepsift.transforms.common.record import Record, to_json

Wait = Annotated[float, Query(ge=0, le=3600, description="How many seconds to wait for the record.")]

_POLL_SECONDS = 0.25  # for a request that another replica has
_SOON, _LATER = {"Retry-After": "1"}, {"Retry-After": "5"}


@dataclass(frozen=True)
class Accepted:
    id: str
    problem: str | None


@dataclass(frozen=True)
class Refusal:
    detail: str


def _responses(refusals: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    refusals = refusals | {401: "The token is missing or wrong.", 503: "Not now. Ask again after `Retry-After`."}
    return {
        200: {"model": Record, "description": "The stored record. That of a bad upload has the status `failed`."},
        202: {"model": Accepted, "description": "The record is due. Ask for it at `Location`."},
        **{status: {"model": Refusal, "description": text} for status, text in sorted(refusals.items())},
    }


_OF_POST = {
    403: "The URI, or a redirect, leads out of what `--allow` names.",
    408: "The body stalled.",
    410: "The upload has been erased.",
    413: "The body is too large.",
    415: "The body is a form, or compressed.",
    429: "The queue is full. Ask again after `Retry-After`.",
    502: "The URI gives no file.",
}
_OF_GET = {404: "The id is unknown, or its upload has been erased.", 502: "The URI gave no file, and was given up."}
_BODIES = {
    "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
    "application/json": {"schema": TypeAdapter(intake.ByUri).json_schema()},
}


def create_app(scans: Scans, max_bytes: int, max_waiting: int) -> FastAPI:
    app, arriving = new_app(), 0
    api = fastapi.APIRouter(prefix="/v1", dependencies=[Depends(HTTPBearer(auto_error=False))])  # the server checks it

    @api.post("/scans", responses=_responses(_OF_POST), openapi_extra={"requestBody": {"content": _BODIES}})
    async def scan(
        http: fastapi.Request,
        name: Annotated[str, Query(max_length=1024, description="Ends the `uri` of an upload sent as bytes.")] = "",
        attribute: Annotated[tuple[str, ...], Query(description="KEY=VALUE, stored in the row.")] = (),
        wait: Wait = 30,
    ) -> Response:
        """Scan the bytes in the body, or the URI that a JSON body names. A repeated request makes no second row."""
        nonlocal arriving
        kind, pairs = _kind_of_body(http), intake.attribute_pairs(attribute)
        if scans.is_stopping:
            raise HTTPException(503, "the service is stopping", _SOON)
        if len(scans) + arriving >= max_waiting:
            raise HTTPException(429, f"{max_waiting:,} uploads are waiting already", _LATER)
        arriving += 1
        try:
            if kind == "application/json":
                request = await intake.with_uri(http, pairs, scans.prefixes, scans.output)
            else:
                request = await intake.with_bytes(http, name, pairs, scans.spool.new_media(), max_bytes)
            state = await run_in_threadpool(scans.accept, request)
        except ClientDisconnect:
            raise HTTPException(400, "the body was broken off") from None
        finally:
            arriving -= 1
        return await _answer(scans, state, wait, HTTPException(410, "the upload has been erased"))

    @api.get("/scans/{id}", responses=_responses(_OF_GET))
    async def look_up(id: str, wait: Wait = 0) -> Response:
        """The id is the one in a `Location`, or a record's `scan_id`."""
        state = await run_in_threadpool(scans.find, id) if re.fullmatch("[0-9a-f]{32}", id) else None
        return await _answer(scans, state, wait, HTTPException(404, "there is no such scan"))

    @app.exception_handler(Exception)
    async def on_fault(_http: fastapi.Request, error: Exception) -> Response:
        """Such as a full disk, or a bucket that is out of reach."""
        warn(f"cannot answer a request: {cause_of(error)}")
        return JSONResponse({"detail": cause_of(error)}, 503, _LATER | {"Connection": "close"})

    app.include_router(api)
    del app.openapi()["components"]["schemas"]["Record"]["properties"]["fingerprint"]  # no answer has it
    return app


def _kind_of_body(http: fastapi.Request) -> str:
    """An envelope would be scanned in place of the upload within it."""
    kind = http.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if kind.startswith("multipart/") or http.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise HTTPException(415, "send the upload's own bytes as the body, as `curl --data-binary @FILE` does")
    return kind


async def _answer(scans: Scans, state: State, wait: float, if_gone: HTTPException) -> Response:
    deadline = time.monotonic() + wait
    while isinstance(state, Due) and (left := deadline - time.monotonic()) > 0 and not scans.is_closed:
        if state.end:
            ended, _ = await asyncio.wait([asyncio.wrap_future(state.end)], timeout=left)
            if ended and (outcome := ended.pop().result()):  # otherwise it is erased, or another replica was quicker
                state = outcome
                continue
        else:
            await asyncio.sleep(min(left, _POLL_SECONDS))
        state = await run_in_threadpool(scans.find, state.id)
    match state:
        case Record():
            return Response(await run_in_threadpool(to_json, state), media_type="application/json")
        case Due():
            body = vars(Accepted(state.id, state.problem))
            return JSONResponse(body, 202, _SOON | {"Location": f"/v1/scans/{state.id}"})
        case Abandoned():
            raise HTTPException(502, f"the URI gave no file: {state.reason}")
    raise if_gone
