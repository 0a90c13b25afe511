"""Watching a folder, by listing it again and again."""

import queue
import time
from concurrent.futures import Future
from typing import NoReturn

from deepsift.pipelines.exits import cause_of
from deepsift.pipelines.streaming.dispatch import Dispatcher
from deepsift.pipelines.terminal import announce, warn
from deepsift.pipelines.workers import RETRY_SECONDS
from deepsift.transforms.common.record import Record
from deepsift.transforms.jobs.attempts import Deferred, Outcome
from deepsift.transforms.sources.arrivals import Arrivals
from deepsift.transforms.sources.listing import Found, Unlisted, list_uploads
from deepsift.transforms.sources.upload import Upload

_POLL_SECONDS = 1.0
_LISTING_SHARE = 0.02  # of a core: a huge folder is listed less often


def watch_folder(folder: str, output: str, settle_seconds: float, dispatcher: Dispatcher) -> NoReturn:
    arrivals = Arrivals(settle_seconds)
    deferred: queue.SimpleQueue[Upload] = queue.SimpleQueue()
    reported: set[Unlisted] = set()

    def on_done(future: Future[Outcome | None]) -> None:
        match None if future.cancelled() else future.result():
            case Record() as record:
                announce(record)
            case Deferred(upload, reason):
                deferred.put(upload)
                warn(f"will try {upload.uri!r} again: {reason}")

    while True:
        started = time.thread_time()
        while not deferred.empty():
            arrivals.again_at(deferred.get(), time.monotonic() + RETRY_SECONDS)
        found = _listing(folder, output)
        for place in {entry for entry in found if isinstance(entry, Unlisted)} - reported:
            warn(f"cannot list {place.uri}: {place.reason}")
            reported.add(place)
        uploads = (entry for entry in found if isinstance(entry, Upload) and entry.uri != folder)
        for upload in arrivals.ready(uploads, time.monotonic()):
            dispatcher.submit(upload).add_done_callback(on_done)
        time.sleep(max(_POLL_SECONDS, (time.thread_time() - started) / _LISTING_SHARE))


def _listing(folder: str, output: str) -> list[Found]:
    try:
        return list(list_uploads(folder, output))
    except Exception as error:  # in an outage, storage clients raise errors of many types
        return [Unlisted(folder, cause_of(error))]
