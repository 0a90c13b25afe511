"""The totals of a local job, read while its workers write them."""

from deepsift.pipelines.batch.tally import Totals


def test_a_half_written_line_is_counted_once_its_newline_arrives(tmp_path):
    path, totals = tmp_path / "tally", Totals()
    with path.open("wb", buffering=0) as worker, path.open() as tally:
        for part, due in [(b'[{"due": 2}, ""]\n[{"due": ', 2), (b'3}, "gone"]', 2), (b"\n", 5), (b"", 5)]:
            worker.write(part)
            totals.catch_up(tally)
            assert totals.counts["due"] == due
    assert totals.reasons == ["gone"]
