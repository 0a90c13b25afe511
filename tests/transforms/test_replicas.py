"""Jobs that share a results folder."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.finished import FinishedScans
from deepsift.transforms.results.reader import finished_ids, read_files
from deepsift.transforms.results.writer import write_records
from tests.records import record


def test_each_learns_of_every_stored_row_while_all_write_and_compact(tmp_path):
    output, stored = str(tmp_path), []

    def replica(name):
        finished = FinishedScans(output)
        for number in range(12):
            write_records(output, [record(f"{name}{number}", scanned_at=datetime.now(UTC))])
            stored.append(f"{name}{number}")
            so_far = list(stored)
            finished.catch_up()
            assert all(map(finished.has, so_far))
            if number % 2:
                compact(output)

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(replica, "abc"))
    assert finished_ids(output) == set(stored)
    compact(output)
    assert sum(len(table) for _, table in read_files(output, ["scan_id"])) == len(stored) == 36
