"""What a local batch adds to Beam's runner, and the private names that this takes."""

import os
import tempfile
import time
from pathlib import Path

import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from deepsift.pipelines.batch.local import Backlog, scan_all
from deepsift.pipelines.private_names import local_pipeline, unknown_beam_options
from deepsift.transforms.sources.upload import Upload

UPLOADS = [Upload(f"/{size}", "1", size) for size in range(300)]


def test_the_largest_go_first_and_each_once():
    backlog = Backlog()
    for upload in UPLOADS * 2:
        backlog.add(upload)
    assert list(backlog.largest_first()) == UPLOADS[::-1]


def wait_if_a_path(upload):
    while isinstance(upload, Path) and not upload.exists():
        time.sleep(0.02)
    return upload, os.getpid()


def test_a_busy_worker_leaves_the_rest_to_the_others(tmp_path):
    finished = scan_all([tmp_path / "go", *UPLOADS], wait_if_a_path, 2)
    quick = [next(finished) for _ in UPLOADS]
    (tmp_path / "go").touch()
    ((_, busy),) = finished
    assert sorted(upload.size_bytes for upload, _ in quick) == list(range(300))
    assert len({worker for _, worker in quick} - {busy}) == 1


def test_a_local_pipeline_keeps_no_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipeline = local_pipeline(FnApiRunner(), PipelineOptions([]))
    assert list(tmp_path.iterdir()) == []
    assert pipeline.run().state == "DONE"


@pytest.mark.parametrize(("flag", "is_known"), [("--max_num_workers=2", True), ("--max_num_work=2", False)])
def test_beams_options_are_told_from_misspelt_ones(flag, is_known):
    assert unknown_beam_options([flag]) == ([] if is_known else [flag])
