"""The routes of the review page: its lists, and deciding."""

import io
import logging
import threading
from typing import Any

from flask import Flask, Response, abort, g, request, send_file
from werkzeug.exceptions import BadRequest, HTTPException

from deepsift.pipelines.report import templates, wording
from deepsift.pipelines.report.original import OriginalLostError
from deepsift.pipelines.review.decided import ConflictError, Decided, DecisionLog, Entry, ErasedError
from deepsift.pipelines.review.export import decisions_csv, labels_csv
from deepsift.pipelines.review.figures import evaluated, figures_of
from deepsift.pipelines.review.guards import PROBE, guard
from deepsift.pipelines.review.index import Index
from deepsift.pipelines.review.pages import copies_of, filters, is_sample, render
from deepsift.pipelines.review.queue import STATES, flags_waiting, listed, neighbours, queue
from deepsift.pipelines.review.sample import next_to_draw
from deepsift.pipelines.review.sign_in import SignIn
from deepsift.pipelines.review.thorough import ThoroughScans
from deepsift.pipelines.review.uploads import Uploads
from deepsift.serving.bundle import STARTER, Bundle
from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.common.record import OUTCOMES, MediaType
from deepsift.transforms.results.claims import claim_first, claimed_by_others, release_claims
from deepsift.transforms.results.decisions import LONGEST_NOTE, Choice
from deepsift.transforms.results.files import ResultsError

_PAGE_LENGTH, _LONGEST_LIST = 50, 2000
_EXPORTS = {"labels": labels_csv, "decisions": decisions_csv}

_log = logging.getLogger(__name__)


class Review:
    def __init__(self, output: str, index: Index, log: DecisionLog, uploads: Uploads, thorough: ThoroughScans) -> None:
        self._output, self._index, self._log, self._uploads, self._thorough = output, index, log, uploads, thorough
        self._claiming = threading.Lock()  # rivals both step back, which this spares the windows of one server

    def page(self) -> str:
        choices = {"states": STATES, "outcomes": OUTCOMES, "media_types": MediaType}
        return render("page.html", output=self._output, reviewer=g.reviewer, **choices)

    def items(self) -> dict[str, Any]:
        """The random sample has no list, so that nobody picks from it."""
        is_reading, decided = self._index.is_reading, self._log.grouped(self._index.snapshot)
        length = min(max(1, request.args.get("pages", 1, int)) * _PAGE_LENGTH, _LONGEST_LIST)
        rows, figures = queue(decided, filters()), figures_of(decided)
        shown = [] if is_sample() else listed(decided, rows[:length])
        values = {"total": len(decided.snapshot.keys), "problem": self._index.problem, "is_sample": is_sample()}
        values["waiting"] = flags_waiting(decided)
        return {
            "list": render("list.html", rows=shown, is_claimed=claimed_by_others(self._output, _window())),
            "summary": render("summary.html", count=len(rows), figures=figures, is_reading=is_reading, **values),
            "reasons": {reason: wording.describe_reason(reason) for reason in decided.snapshot.reasons},
            "unsure": figures.choices[Choice.UNSURE],
            "has_more": len(rows) > length and length < _LONGEST_LIST,
            "is_reading": is_reading,
        }

    def figures(self) -> str:
        decided = self._log.read(self._index.snapshot)
        return render("figures.html", figures=figures_of(decided), evaluated=evaluated(decided))

    def export(self, name: str) -> Response:
        self._index.refresh()  # a folder that is half read would leave some out
        content = _EXPORTS[name](self._log.read(self._index.snapshot))
        return send_file(io.BytesIO(content), "text/csv", as_attachment=True, download_name=f"{name}.csv")

    def claim_next(self) -> dict[str, str | None]:
        """Of the items that follow `after`, or precede it, the first that no other window has open."""
        decided = self._log.grouped(self._index.snapshot)
        snapshot, way = decided.snapshot, request.args.get("way")
        if is_sample():
            items = next_to_draw(decided, _LONGEST_LIST)
        else:
            after = next(iter(snapshot.items[snapshot.rows_of(request.args.get("after", ""))]), None)
            items = neighbours(decided, filters(), after, backwards=way == "back", wraps=way == "around")
        return {"key": self._claim(snapshot.keys.take(items[:_LONGEST_LIST]).to_pylist())}

    def claim(self, key: str) -> dict[str, str | None]:
        copies_of(self._index, key)
        if not (claimed := self._claim([key])):
            self.release()
        return {"key": claimed}

    def release(self) -> str:
        release_claims(self._output, _window())
        return ""

    def item(self, key: str) -> dict[str, Any]:
        state = self.state(key)
        is_blind = is_sample() and not state["entry"]["in_sample"]
        return state | {"html": self._uploads.html(key, self._log.grouped(self._index.snapshot), is_blind=is_blind)}

    def scan_thoroughly(self, key: str) -> dict[str, str | None]:
        self._thorough.start(key, self._uploads.shown(key).record)
        return self.thorough_scan(key)

    def thorough_scan(self, key: str) -> dict[str, str | None]:
        """The item with the new row, once that is stored."""
        if not (scan := self._thorough.asked.get(key)):
            abort(404, "The thorough scan was lost when the review was restarted. Ask for it again.")
        return {"key": scan.result() if scan.done() else None}

    def state(self, key: str) -> dict[str, Any]:
        snapshot, rows = copies_of(self._index, key)
        return self._state(self._log.read(snapshot), key, rows)

    def decide(self, key: str) -> dict[str, Any]:
        record = self._uploads.record(key)
        match request.get_json():
            case {
                "decision": None | Choice.FORGED | Choice.GENUINE | Choice.UNSURE as decision,
                "untouched": list(ticked),
                "in_sample": bool(in_sample),
                "seen": str(seen),
            }:
                untouched = tuple(e.branch for e in record.scores if e.branch in ticked and decision == Choice.FORGED)
                state = self._add(key, Entry(decision, _note(), untouched, in_sample, g.reviewer), seen)
                return state | {"outcome": record.outcome}
        raise BadRequest("A decision is forged, genuine or unsure.")

    def add_note(self, key: str) -> dict[str, Any]:
        return self._add(key, Entry(note=_note(), reviewer=g.reviewer, is_note=True))

    def _add(self, key: str, entry: Entry, seen: str = "") -> dict[str, Any]:
        snapshot, rows = copies_of(self._index, key)
        try:
            decided = self._log.add(snapshot, rows, entry, seen)
        except ConflictError:
            abort(409, "Another window has decided on this upload since you opened it.")
        except ErasedError:
            abort(404, "This upload has been erased.")
        return self._state(decided, key, rows)

    def _state(self, decided: Decided, key: str, rows: list[int]) -> dict[str, Any]:
        item = decided.snapshot.items[rows[0]]
        history, found = decided.histories.get(item, []), decided.decisions.get(item) or Entry()
        is_claimed = claimed_by_others(self._output, _window())(key)
        return {
            "entry": {name: getattr(found, name) for name in ("decision", "untouched", "in_sample", "reviewer")},
            "seen": decided.stamp(item),
            "notes": [entry.note for entry in history if entry.note],
            "history": render("history.html", history=history, is_claimed=is_claimed),
        }

    def _claim(self, keys: list[str]) -> str | None:
        try:
            with self._claiming:
                return claim_first(self._output, keys, _window())
        except OSError as error:  # results that cannot be written can still be looked at
            _log.warning("cannot store a claim: %s", error)
            return next(iter(keys), None)


def create_app(
    output: str,
    index: Index,
    bundle: Bundle,
    sign_in: SignIn | None = None,
    *,
    notifies: bool = False,
    models: str = STARTER,
) -> Flask:
    app, uploads = Flask(__name__), Uploads(index, bundle)
    review = Review(
        output, index, DecisionLog(output, notifies=notifies), uploads, ThoroughScans(output, index, models, bundle)
    )
    app.config["MAX_CONTENT_LENGTH"] = 2**16
    guard(app, sign_in)
    app.get("/")(review.page)
    app.get(PROBE, endpoint="probe")(lambda: "ok")
    app.get("/report.css", endpoint="style")(lambda: send_file(templates.FOLDER / "report.css"))
    app.get("/figures")(review.figures)
    app.get("/<any(labels, decisions):name>.csv")(review.export)
    app.post("/next")(review.claim_next)
    app.post("/release")(review.release)
    app.get("/items")(review.items)
    app.get("/items/<key>")(review.item)
    app.get("/items/<key>/state")(review.state)
    app.post("/items/<key>/claim")(review.claim)
    app.post("/items/<key>/decision")(review.decide)
    app.post("/items/<key>/note")(review.add_note)
    app.post("/items/<key>/thorough")(review.scan_thoroughly)
    app.get("/items/<key>/thorough")(review.thorough_scan)
    app.get("/items/<key>/evidence")(uploads.evidence)
    app.get("/items/<key>/original")(uploads.original)
    app.get("/items/<key>/still")(uploads.still)
    app.get("/items/<key>/parts/<int:stream>/<int:number>")(uploads.part)
    app.register_error_handler(Exception, _as_plain_text)
    return app


def _as_plain_text(error: Exception) -> Response:
    """The page shows these words to the moderator."""
    if isinstance(error, HTTPException):
        return Response(error.description, error.code, mimetype="text/plain")
    if isinstance(error, OriginalLostError | UploadError):
        return Response(f"It cannot be shown: {error}", 410, mimetype="text/plain")
    _log.exception("a request failed")
    return Response(
        str(error) if isinstance(error, OSError | ResultsError) else repr(error), 500, mimetype="text/plain"
    )


def _window() -> str:
    return request.headers.get("X-Window", "")


def _note() -> str:
    match request.get_json():
        case {"note": str(note)} if len(note) <= LONGEST_NOTE:
            return note.encode(errors="replace").decode()  # JSON can hold half a surrogate pair, and Parquet cannot
    raise BadRequest(f"A note has at most {LONGEST_NOTE:,} characters.")
