"""The library inside a platform's own program."""

import hashlib
import io
import os

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

from deepsift.transforms import Record, ScoreUploads, score_file
from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.lookup import StoredRecords
from deepsift.transforms.results.writer import write_records
from tests import media
from tests.commands import stored_rows
from tests.records import record


def test_bytes_an_open_file_and_a_pipe_are_scored_as_the_file_is(tmp_path):
    content = media.write(tmp_path / "a.m4a", None, media.tone(0.2)).read_bytes()
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    with (tmp_path / "a.m4a").open("rb") as file, open(reading, "rb") as pipe:
        file.seek(9)
        rows = [score_file(given, detectors=["provenance"]) for given in (content, file, pipe)]
        assert file.tell() == 9
    digest = hashlib.sha256(content).hexdigest()
    assert {(row.uri, row.content_sha256, row.audio_codec) for row in rows} == {(f"sha256:{digest}", digest, "aac")}
    with pytest.raises(TypeError, match="'rb'"):
        score_file(io.StringIO())


def test_keys_come_back_with_new_and_stored_records(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("text")

    def score(elements, expected):
        with beam.Pipeline(runner="FnApiRunner") as pipeline:
            step = ScoreUploads(tmp_path / "results", detectors=["provenance"], emit_skipped=True)
            pairs = pipeline | beam.Create(elements) | step
            named = pairs | beam.MapTuple(lambda key, row: (key, type(row) is Record and os.path.basename(row.uri)))
            assert_that(named, equal_to(expected))

    score([(1, tmp_path / "a"), ({"id": 2}, tmp_path / "a")], [(1, "a"), ({"id": 2}, "a")])
    score([(3, tmp_path / "a"), (None, tmp_path / "b")], [(3, "a"), (None, "b")])
    assert len(stored_rows(tmp_path / "results")) == 2


def test_stored_records_are_found_after_a_compaction(tmp_path):
    for hours in 1, 0:
        write_records(str(tmp_path), [record("a", hours=hours)])
    stored = StoredRecords(str(tmp_path))
    before = stored.first_of_each([["absent", "a"]])
    compact(str(tmp_path))
    assert stored.first_of_each([["a"]]) == before == [record("a", hours=1)]


def test_max_seconds_cuts_one_call_short_and_loads_nothing_again(tmp_path, monkeypatch):
    clip = media.write(tmp_path / "a.wav", None, media.silence(2), audio="pcm_s16le")
    whole = score_file(clip, detectors=["speech"])
    monkeypatch.delattr("deepsift.transforms.scanner.load_bundle")
    cut, again = (score_file(clip, detectors=["speech"], max_seconds=seconds) for seconds in (1, None))
    assert (cut.status, cut.error_code, cut.scope) == ("partial", "duration_limit", "detectors=speech max_seconds=1")
    assert (again.status, again.scan_id) == ("ok", whole.scan_id) and cut.scan_id != whole.scan_id
    with pytest.raises(ValueError, match="above zero"):
        score_file(clip, detectors=["speech"], max_seconds=0)
