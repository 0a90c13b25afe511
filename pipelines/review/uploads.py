"""The routes that show an upload. It is named by its item's key, so nothing without a row can be asked for."""

import io
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache
from flask import Response, abort, request, send_file
from werkzeug.wsgi import FileWrapper

from deepsift.pipelines.report import templates
from deepsift.pipelines.report.evidence import Illustrator
from deepsift.pipelines.report.original import OriginalLostError, original_of
from deepsift.pipelines.review import conversion
from deepsift.pipelines.review.decided import Decided
from deepsift.pipelines.review.index import Index
from deepsift.pipelines.review.pages import copies_in, copies_of, is_sample, render
from deepsift.pipelines.review.playback import Playback, playback_of, plays_as_it_is
from deepsift.pipelines.review.thorough import can_look_closer
from deepsift.serving.bundle import Bundle
from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.common.record import Record
from deepsift.transforms.media.decoder import Decoder, Media
from deepsift.transforms.results import matches
from deepsift.transforms.verdicts.policy import Policy

T = TypeVar("T")

_MOST_COPIES_TRIED, _MOST_COPIES_NAMED = 20, 1000


class Shown(NamedTuple):
    """What a player needs."""

    key: str
    record: Record
    trouble: str | None
    playback: Playback
    plays_as_it_is: bool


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


class Uploads:
    def __init__(self, index: Index, bundle: Bundle) -> None:
        self._index = index
        self._policy, self._illustrator, self._decoder = Policy.from_json(bundle.policy), Illustrator(bundle), Decoder()
        self._records, self._evidence, self._converted = _Cache(256), _Cache(64), _Cache(24)

    def html(self, key: str, decided: Decided, *, is_blind: bool) -> str:
        """It is shown under the copy that the filters ask for, whichever is played."""
        snapshot, rows = decided.snapshot, copies_in(decided.snapshot, key)
        following = decided.rows_following(item := snapshot.items[rows[0]])
        along = snapshot.rows.take(following[:0] if is_sample() and item not in decided.decisions else following)
        record, shown = self.record(key), self.shown(key)
        facts = matches.facts_of(record)
        other = snapshot.key_of(uri, facts[matches.VERSION]) if (uri := matches.matched_uri(facts)) else None
        return render(
            "item.html",
            record=record,
            shown=shown,
            other=self.shown(other) if other and other != key and not is_blind else None,
            other_decision=decided.decisions.get(snapshot.items[snapshot.rows_of(other)[0]]) if other else None,
            has_new_copies=decided.is_new_copy[rows].any(),
            match_starts=[
                (matches.stretch(facts, name) or [0])[0] for name in (matches.SECONDS, matches.ORIGINAL_SECONDS)
            ],
            can_look_closer=can_look_closer(record) and not shown.trouble,
            part_seconds=conversion.PART_SECONDS,
            count=len(rows),
            copies=snapshot.rows.select(["uri", "attributes"]).take(rows[:_MOST_COPIES_NAMED]).to_pylist(),
            along_count=len(along),
            along=along.select(["uri", "attributes"])[:_MOST_COPIES_NAMED].to_pylist(),
            is_blind=is_blind,
        )

    def shown(self, key: str) -> Shown:
        record, trouble = self._showable(key)
        return Shown(key, record, trouble, playback_of(record, self._policy), plays_as_it_is(record))

    def evidence(self, key: str) -> str:
        played, trouble = self._showable(key)
        scan = played.scan_id, played.scanned_at
        found = None if trouble else self._evidence.get(scan, lambda: self._illustrator.illustrate(played))
        return render("evidence.html", record=self.record(key), evidence=found)

    def original(self, key: str) -> Response:
        record, _ = self._showable(key)
        if not plays_as_it_is(record):
            abort(404, "This upload is only offered as a converted copy.")
        upload = original_of(record)
        # Players go by the content. Under this type, a browser never takes an upload for a page.
        body = FileWrapper(upload.open(), 2**18)  # the server's own would read a bucket on its main thread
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

    def record(self, key: str, copy: int = 0) -> Record:
        def read() -> Record:
            snapshot, rows = copies_of(self._index, key)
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
        for copy in range(min(len(copies_of(self._index, key)[1]), _MOST_COPIES_TRIED)):
            record = self.record(key, copy)
            try:
                original_of(record)
                return record, None
            except OriginalLostError as error:
                troubles.append(str(error))
            except (OSError, UploadError) as error:
                troubles.append(f"The original cannot be reached ({error})")
        return self.record(key), troubles[0]

    def _convert(self, record: Record, mimetype: str, convert: Callable[[Media], bytes]) -> Response:
        upload = original_of(record)

        def converted() -> bytes:
            with upload.open() as file, self._decoder.open(file) as media:
                return convert(media)

        return send_file(io.BytesIO(self._converted.get((upload.key, request.path), converted)), mimetype)
