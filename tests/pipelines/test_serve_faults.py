"""What becomes of an accepted request when its tries fail. The workers are stand-ins that defer every upload."""

from concurrent.futures import Future
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from deepsift.pipelines.service import scans as module
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.jobs.attempts import Deferred
from deepsift.transforms.results.set_aside import read_deferred
from deepsift.transforms.results.spool import Request
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.work import ScanSettings, Work
from tests.commands import wait_until


@pytest.fixture
def tries():
    return []


@pytest.fixture
def scans(tmp_path, monkeypatch, tries):
    def submit(upload, is_quick):
        tries.append(upload)
        (outcome := Future()).set_result(Deferred(upload, "an outage"))
        return outcome

    monkeypatch.setattr(module, "Workers", lambda *_, **__: SimpleNamespace(submit=submit, are_busy=False))
    monkeypatch.setattr(module, "RETRY_SECONDS", 0.001)
    work = Work.of(ScanSettings(), load_bundle())
    job = SimpleNamespace(output=str(tmp_path), settings=ScanSettings(), work=work, notify=None)
    return module.Scans(job, [], None)


def with_bytes(scans):
    Path(media := scans.spool.new_media()).write_text("bytes")
    return Request(Upload("upload:a", "1", 5, datetime.now(UTC)), media)


def test_a_uri_is_given_up_in_the_end_and_its_secret_with_it(scans, tries):
    upload = Upload("https://a.example/a", "1", link="https://a.example/a?sig=secret")
    assert scans.accept(Request(upload)).end.result(60) == module.Abandoned("an outage") == scans.find(upload.key)
    assert len(tries) == 20 and len(scans) == 0 and not scans.spool.get(upload.key)
    assert [(each.uri, each.link) for each in read_deferred(scans.output).values()] == [(upload.uri, None)]


def test_bytes_are_tried_for_as_long_as_they_are_there(scans, tries):
    due = scans.accept(request := with_bytes(scans))
    wait_until(lambda: len(tries) > 25)
    assert scans.find(due.id).problem == "an outage"
    Path(request.media).unlink()
    assert due.end.result(60) is None and scans.find(due.id) is None


def test_bytes_whose_note_cannot_be_stored_are_deleted(scans, monkeypatch):
    def fail(*_):
        raise OSError("the disk is full")

    monkeypatch.setattr(module.storage, "write_atomically", fail)
    with pytest.raises(OSError, match="full"):
        scans.accept(request := with_bytes(scans))
    assert not Path(request.media).exists() and len(scans) == 0
