"""What local jobs add to Beam's runner, and the private names that this takes."""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.portability.fn_api_runner.worker_handlers import GrpcServer, WorkerHandlerManager

from deepsift.pipelines.batch.sharing import offer, take
from deepsift.pipelines.private_names import local_pipeline, loopback_only, unknown_beam_options
from deepsift.pipelines.supervise import Supervisor
from deepsift.pipelines.workers import FreezeWatch, FrozenWorkerError, scratch_file
from deepsift.transforms.sources.upload import Upload

UPLOADS = [Upload(f"/{size}", "1", size) for size in range(300)]


def test_a_busy_worker_leaves_the_rest_to_the_others():
    with scratch_file() as path:
        assert offer(UPLOADS * 2, path) == len(UPLOADS)
        busy = take(path)
        assert next(busy) == UPLOADS[-1]
        with ThreadPoolExecutor(3) as others:
            taken = [upload for share in others.map(list, [take(path) for _ in range(3)]) for upload in share]
        assert list(busy) == []
    assert sorted(taken, key=lambda upload: upload.size_bytes) == UPLOADS[:-1]


def test_a_frozen_worker_ends_the_wait_but_an_idle_one_does_not():
    with subprocess.Popen(["sleep", "60"]) as idle, subprocess.Popen(["sleep", "60"]) as frozen:
        workers = [psutil.Process(idle.pid), psutil.Process(frozen.pid)]
        workers[1].suspend()
        ending = Supervisor().wait(FreezeWatch(lambda: workers, seconds=0.1).check)
        idle.kill()
        frozen.kill()
    assert isinstance(ending, FrozenWorkerError) and f"process {frozen.pid} " in str(ending)


def test_a_local_pipeline_keeps_no_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipeline = local_pipeline(FnApiRunner(), PipelineOptions([]))
    assert list(tmp_path.iterdir()) == []
    assert pipeline.run().state == "DONE"


def test_beams_worker_ports_are_on_loopback():
    with loopback_only():
        manager = WorkerHandlerManager({}, None)
        server = GrpcServer(manager.state_servicer, None, manager)
    ports = {server.control_port, server.data_port, server.state_port, server.logging_port}
    bound = {link.laddr.ip for link in psutil.Process().net_connections() if link.laddr.port in ports}
    server.close()
    assert bound and bound <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.parametrize(("flag", "is_known"), [("--max_num_workers=2", True), ("--max_num_work=2", False)])
def test_beams_options_are_told_from_misspelt_ones(flag, is_known):
    assert unknown_beam_options([flag]) == ([] if is_known else [flag])
