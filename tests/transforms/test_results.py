"""The results folder: writing, reading, compacting and rescoring."""

import contextlib
import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepsift.transforms import read_results
from deepsift.transforms.bundles import load_bundle, save_bundle
from deepsift.transforms.common.record import from_table, to_table
from deepsift.transforms.results import files, reader
from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.files import ResultsError
from deepsift.transforms.results.rescoring import OtherWeightsError, rescore
from deepsift.transforms.results.writer import ResultWriter, write_records
from deepsift.transforms.sources import storage
from tests.commands import stored_rows, wait_until
from tests.records import record


def newest(output):
    return {row["scan_id"]: row["scanned_at"] for row in reader.read_scans(str(output)).to_pylist()}


def test_a_file_of_format_1_opens_whole():
    """Released files must stay readable: change the reader, never this fixture."""
    (row,) = from_table(read_results(Path(__file__).parent / "format-1"))
    assert (row.schema_version, row.verdict, row.attributes[0].value) == (1, "flagged", "team-7")
    assert (row.faces[0].box.width, row.segments[0].end_seconds, row.spans[0].signals[0].name) == (30, 8, "face_signal")


def test_bytes_that_come_back_to_a_key_in_s3_are_due_again(tmp_path):
    """A late notice of an old generation in Cloud Storage is not."""
    rows = [
        record(f"{scheme} {version}", uri=f"{scheme}://bucket/a", source_version=version, hours=hours)
        for scheme in ("s3", "gs")
        for hours, version in enumerate("AB")
    ]
    write_records(str(tmp_path), rows)
    assert reader.finished_ids(str(tmp_path)) == {"s3 B", "gs A", "gs B"}
    write_records(str(tmp_path), [record("s3 A", uri="s3://bucket/a", source_version="A", hours=2)])
    assert reader.finished_ids(str(tmp_path)) == {"s3 A", "gs A", "gs B"}
    assert "s3 A" in read_results(tmp_path)["scan_id"].to_pylist()


def test_rows_are_committed_on_time_though_no_more_come(tmp_path):
    writer = ResultWriter(str(tmp_path), commit_seconds=0.5)
    for name in "abc":
        writer.add(record(name))
    assert len(stored_rows(tmp_path)) < 3
    wait_until(lambda: len(stored_rows(tmp_path)) == 3)


def test_a_timed_commit_that_fails_is_raised(tmp_path, monkeypatch):
    writer, attempts = ResultWriter(str(tmp_path), commit_seconds=0.2), []
    writer.add(record("a"))
    monkeypatch.setattr(storage, "write_atomically", lambda *_: attempts.append(1) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        writer.add(record("b"))
        wait_until(lambda: attempts)
        writer.commit()


class Killed(BaseException):
    pass


BATCHES = st.lists(
    st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from([0, 1, 30])), min_size=1, max_size=4),
    min_size=1,
    max_size=5,
)


@given(BATCHES, st.integers(0, 8), st.sampled_from(["kill", "scan", "compact"]))
def test_compaction_loses_nothing_whatever_happens_between_two_steps(batches, at_step, event):
    with tempfile.TemporaryDirectory() as output, pytest.MonkeyPatch.context() as patch:
        for batch in batches:
            write_records(output, [record(name, hours=hours) for name, hours in batch])
        expected, steps = newest(output), itertools.count()

        def interrupted(step):
            def run(*arguments):
                if next(steps) == at_step:
                    if event == "kill":
                        raise Killed
                    if event == "scan":
                        write_records(output, [record("new")])
                        expected["new"] = record().scanned_at
                    else:
                        compact(output)
                step(*arguments)

            return run

        for name in ("write_atomically", "delete"):
            patch.setattr(storage, name, interrupted(getattr(storage, name)))
        with contextlib.suppress(Killed):
            compact(output)
        patch.undo()
        assert newest(output) == expected
        compact(output)
        assert sorted((row["scan_id"], row["scanned_at"]) for row in stored_rows(output)) == sorted(expected.items())
        assert all(len(list(folder.iterdir())) <= 1 for folder in Path(output).glob("scan_date=*"))


def test_a_reader_follows_files_that_are_compacted_under_it(tmp_path, monkeypatch):
    for name in "abc":
        write_records(str(tmp_path), [record(name)])

    def compact_first(*arguments):
        monkeypatch.undo()
        compact(str(tmp_path))
        return files.read_file(*arguments)

    monkeypatch.setattr(reader, "read_file", compact_first)
    assert sorted(newest(tmp_path)) == ["a", "b", "c"]


def test_reading_ends_though_files_keep_coming(tmp_path):
    write_records(str(tmp_path), [record("first")])
    for number, _ in enumerate(reader.read_files(str(tmp_path), ["uri"])):
        assert number < 10
        write_records(str(tmp_path), [record(str(number))])


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: whole[:-50],
        lambda whole: whole[:4] + bytes(200) + whole[204:],
        lambda whole: whole[:-400] + bytes(392) + whole[-8:],
        lambda whole: whole.replace(b"/uploads/a", b"/uploads/b"),
    ],
    ids=["empty", "cut", "page", "footer", "one letter"],
)
def test_a_damaged_file_is_named(tmp_path, damage):
    write_records(str(tmp_path), [record()])
    (file,) = tmp_path.glob("*/*.parquet")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises((ResultsError, OSError), match=f"{file.name}.* is damaged"):
        read_results(tmp_path)


def test_files_that_it_cannot_vouch_for_are_left_alone(tmp_path):
    write_records(str(tmp_path), [record()])
    strange = next(tmp_path.iterdir()) / "strange.parquet"
    for metadata, words in (({}, "not written by deepsift"), ({"deepsift.schema_version": "99"}, "newer deepsift")):
        pq.write_table(
            to_table([record("b")]).append_column("more", pa.array([1])).replace_schema_metadata(metadata), strange
        )
        with pytest.raises(ResultsError, match=words):
            compact(str(tmp_path))
        assert len(stored_rows(tmp_path)) == 2


def test_rescoring_gives_what_a_fresh_scan_would(tmp_path, scan, talking_clip):
    starter, output = load_bundle(), str(tmp_path / "results")
    strict = replace(starter, policy={name: rules | {"threshold": -9} for name, rules in starter.policy.items()})
    save_bundle(strict, str(tmp_path / "strict"))
    write_records(output, [scan(talking_clip), record("of other weights")])

    done = rescore(output, strict)
    (stored,) = (row for row in from_table(read_results(output)) if row.verdict)
    fresh = scan(talking_clip, str(tmp_path / "strict"))
    assert stored == replace(fresh, scanned_at=stored.scanned_at, processing_seconds=stored.processing_seconds)
    assert (done.rescored, done.of_other_weights, rescore(output, strict).rescored) == (1, 1, 0)
    with pytest.raises(OtherWeightsError):
        rescore(output, replace(strict, weights={**strict.weights, "face_track": strict.weights["speech_cnn"]}))
