"""The routes of the review page. An upload is named by its item's key, so nothing without a row can be asked for."""

import io
import logging
import threading
from collections.abc import Callable, Hashable
from dataclasses import asdict, fields
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

from cachetools import LRUCache
from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import BadRequest, HTTPException
from werkzeug.wsgi import wrap_file

from deepsift.pipelines.report import templates
from deepsift.pipelines.report.evidence import Illustrator
from deepsift.pipelines.report.original import OriginalLostError, original_of
from deepsift.pipelines.review import conversion
from deepsift.pipelines.review.decided import ConflictError, DecisionLog, Entry, ErasedError, stamp
from deepsift.pipelines.review.export import labels_csv
from deepsift.pipelines.review.figures import figures_of
from deepsift.pipelines.review.guards import guard
from deepsift.pipelines.review.index import Index, Snapshot
from deepsift.pipelines.review.playback import playback_of, plays_as_it_is
from deepsift.pipelines.review.queue import STATES, Filters, listed, queue, random_sample
from deepsift.serving.bundle import Bundle
from deepsift.transforms.errors import UploadError
from deepsift.transforms.media.decoder import Decoder, Media
from deepsift.transforms.results.decisions import Choice
from deepsift.transforms.results.files import ResultsError
from deepsift.transforms.results.record import OUTCOMES, MediaType, Record
from deepsift.transforms.verdicts.policy import Policy

T = TypeVar("T")

_PAGE_LENGTH, _LONGEST_LIST = 50, 2000
_LONGEST_NOTE = 2000
_MOST_COPIES_NAMED = 20


class _Cache:
    """Computes one value at a time, since each takes a decoder or much memory, and keeps the latest."""

    def __init__(self, size: int) -> None:
        self._values: LRUCache[Hashable, Any] = LRUCache(size)
        self._lock = threading.Lock()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._values:
                self._values[key] = compute()
            value: T = self._values[key]
            return value


class Review:
    def __init__(self, output: str, index: Index, bundle: Bundle) -> None:
        self._output, self._index, self._log = output, index, DecisionLog(output)
        self._policy, self._illustrator, self._decoder = Policy.from_json(bundle.policy), Illustrator(bundle), Decoder()
        self._records, self._evidence, self._converted = _Cache(64), _Cache(32), _Cache(6)
        self._pages = templates.environment(Path(__file__).parent)

    def page(self) -> str:
        return self._render("page.html", output=self._output, states=STATES, outcomes=OUTCOMES, media_types=MediaType)

    def style(self) -> Response:
        return send_file(templates.FOLDER / "report.css")

    def items(self) -> dict[str, Any]:
        is_reading, snapshot = self._index.is_reading, self._index.snapshot
        decisions = self._log.by_item(snapshot)
        length = min(max(1, request.args.get("pages", 1, int)) * _PAGE_LENGTH, _LONGEST_LIST)
        is_sample, figures = request.args.get("view") == "sample", figures_of(snapshot, decisions)
        rows = random_sample(snapshot, decisions, length + 1) if is_sample else queue(snapshot, decisions, _filters())
        values = {"snapshot": snapshot, "figures": figures, "problem": self._index.problem, "is_sample": is_sample}
        return {
            "list": self._render("list.html", rows=listed(snapshot, decisions, rows[:length])),
            "summary": self._render("summary.html", count=len(rows), is_reading=is_reading, **values),
            "reasons": snapshot.reasons,
            "has_more": len(rows) > length and length < _LONGEST_LIST,
            "is_reading": is_reading,
        }

    def figures(self) -> str:
        snapshot = self._index.snapshot
        return self._render("figures.html", figures=figures_of(snapshot, self._log.by_item(snapshot)))

    def labels(self) -> Response:
        self._index.refresh()  # labels from a folder that is half read would be incomplete
        snapshot = self._index.snapshot
        content = io.BytesIO(labels_csv(snapshot, self._log.by_item(snapshot)))
        return send_file(content, "text/csv", as_attachment=True, download_name="labels.csv")

    def item(self, key: str) -> dict[str, Any]:
        record, trouble = self._showable(key)
        snapshot, rows = self._rows(key)
        decided = self._log.by_item(snapshot).get(snapshot.items[rows[0]])
        html = self._render(
            "item.html",
            record=record,
            trouble=trouble,
            playback=playback_of(record, self._policy),
            plays_as_it_is=plays_as_it_is(record),
            part_seconds=conversion.PART_SECONDS,
            copies=len(rows),
            names=snapshot.rows["uri"].take(rows[:_MOST_COPIES_NAMED]).to_pylist(),
            decided=decided,
            longest_note=_LONGEST_NOTE,
        )
        entry = {field.name: getattr(decided or Entry(), field.name) for field in fields(Entry)}
        return {"html": html, "entry": entry, "seen": stamp(decided)}

    def evidence(self, key: str) -> str:
        record, trouble = self._showable(key)
        scan = record.scan_id, record.scanned_at
        found = None if trouble else self._evidence.get(scan, lambda: self._illustrator.illustrate(record))
        return self._render("evidence.html", record=record, evidence=found)

    def original(self, key: str) -> Response:
        record, _ = self._showable(key)
        if not plays_as_it_is(record):
            abort(404, "This upload is only offered as a converted copy.")
        upload = original_of(record)
        # Players go by the content. Under this type, a browser never takes an upload for a page.
        body = wrap_file(request.environ, upload.open(), 2**18)
        response = Response(body, mimetype="application/octet-stream", direct_passthrough=True)
        response.headers["Content-Length"] = str(upload.size_bytes)
        response.make_conditional(request, accept_ranges=True, complete_length=upload.size_bytes)
        return response

    def still(self, key: str) -> Response:
        return self._convert(self._showable(key)[0], "image/jpeg", conversion.still_as_jpeg)

    def part(self, key: str, stream: int, number: int) -> Response:
        record, start = self._showable(key)[0], number * conversion.PART_SECONDS
        if start >= (seconds := templates.timeline_seconds(record)):
            abort(404, "The upload ends before this part.")
        end = min(seconds, start + conversion.PART_SECONDS)
        return self._convert(record, "video/mp4", lambda media: conversion.part_as_mp4(media, stream, start, end))

    def decide(self, key: str) -> dict[str, Any]:
        entry, seen = _entry(self._record(key))
        try:
            return {"seen": stamp(self._log.decide(*self._rows(key), entry, seen)), "entry": asdict(entry)}
        except ConflictError:
            abort(409, "Another window has decided on this upload since you opened it. Yours was not stored.")
        except ErasedError:
            abort(404, "This upload has been erased, so your decision was not stored.")

    def _rows(self, key: str) -> tuple[Snapshot, list[int]]:
        snapshot = self._index.snapshot
        if not len(rows := snapshot.rows_of(key)):
            abort(404, "This upload is no longer in the results.")
        return snapshot, rows.tolist()

    def _record(self, key: str, copy: int = 0) -> Record:
        def read() -> Record:
            snapshot, rows = self._rows(key)
            row = rows[min(copy, len(rows) - 1)]
            scan = tuple(snapshot.rows[name][row].as_py() for name in ("scan_id", "scanned_at"))
            return self._records.get(scan, lambda: snapshot.record(row))

        try:
            return read()
        except FileNotFoundError:  # its file was compacted a moment ago
            self._index.refresh()
            return read()

    def _showable(self, key: str) -> tuple[Record, str | None]:
        """The record of a copy whose original is still there, or else the first one's and what became of it."""
        troubles = []
        for copy in range(min(len(self._rows(key)[1]), _MOST_COPIES_NAMED)):
            record = self._record(key, copy)
            try:
                original_of(record)
                return record, None
            except OriginalLostError as error:
                troubles.append(str(error))
            except (OSError, UploadError) as error:
                troubles.append(f"The original cannot be reached ({error})")
        return self._record(key), troubles[0]

    def _convert(self, record: Record, mimetype: str, convert: Callable[[Media], bytes]) -> Response:
        upload = original_of(record)

        def converted() -> bytes:
            with upload.open() as file, self._decoder.open(file) as media:
                return convert(media)

        return send_file(io.BytesIO(self._converted.get((upload.key, request.path), converted)), mimetype)

    def _render(self, template: str, **values: object) -> str:
        return self._pages.get_template(template).render(values)


def create_app(output: str, index: Index, bundle: Bundle) -> Flask:
    app, review = Flask(__name__), Review(output, index, bundle)
    app.config["MAX_CONTENT_LENGTH"] = 2**16
    guard(app)
    app.get("/")(review.page)
    app.get("/report.css")(review.style)
    app.get("/figures")(review.figures)
    app.get("/labels.csv")(review.labels)
    app.get("/items")(review.items)
    app.get("/items/<key>")(review.item)
    app.get("/items/<key>/evidence")(review.evidence)
    app.get("/items/<key>/original")(review.original)
    app.get("/items/<key>/still")(review.still)
    app.get("/items/<key>/parts/<int:stream>/<int:number>")(review.part)
    app.post("/items/<key>/decision")(review.decide)
    app.register_error_handler(Exception, _as_plain_text)
    return app


def _as_plain_text(error: Exception) -> Response:
    """The page shows these words to the moderator."""
    if isinstance(error, HTTPException):
        return Response(error.description, error.code, mimetype="text/plain")
    if isinstance(error, OriginalLostError | UploadError):
        return Response(f"It cannot be shown: {error}", 410, mimetype="text/plain")
    logging.getLogger(__name__).exception("a request failed")
    return Response(
        str(error) if isinstance(error, OSError | ResultsError) else repr(error), 500, mimetype="text/plain"
    )


def _filters() -> Filters:
    given: dict[str, Any] = {f.name: value for f in fields(Filters) if (value := request.args.get(f.name, "").strip())}
    for name in given.keys() & {"since", "until"}:
        try:
            given[name] = date.fromisoformat(given[name])
        except ValueError:
            abort(400, f"{given[name]} is not a date such as 2026-03-01.")
    return Filters(**given)


def _entry(record: Record) -> tuple[Entry, str]:
    match request.get_json():
        case {
            "decision": None | Choice.FORGED | Choice.GENUINE | Choice.UNSURE as decision,
            "note": str(note),
            "untouched": list(untouched),
            "in_sample": bool(in_sample),
            "seen": str(seen),
        } if len(note) <= _LONGEST_NOTE:
            branches = [entry.branch for entry in record.scores if entry.branch in untouched]
            text = note.encode(errors="replace").decode()  # JSON can hold half a surrogate pair, and Parquet cannot
            return Entry(decision, text, tuple(branches) if decision == Choice.FORGED else (), in_sample), seen
    raise BadRequest(f"A decision is forged, genuine or unsure, with a note of at most {_LONGEST_NOTE:,} characters.")
