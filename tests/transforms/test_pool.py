"""The pool, and the attempts that an upload gets in it."""

import contextlib
import os
import signal
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import psutil
import pytest

from deepsift.transforms.jobs import pool as pools
from deepsift.transforms.jobs.pool import Pool, WorkerLostError
from tests.commands import is_gone, wait_until


def signal_self(number):
    os.kill(os.getpid(), number)
    return "alive"


def hang(begun):
    begun.touch()
    time.sleep(600)


def refuse_to_start():
    os._exit(3)


@pytest.fixture
def pool():
    with contextlib.closing(Pool(1)) as pool:
        yield pool


def test_a_worker_that_dies_is_replaced_and_only_its_task_is_told(pool):
    with ThreadPoolExecutor(2) as threads:
        killer, waiting = threads.submit(pool.run, signal_self, signal.SIGKILL), threads.submit(pool.run, abs, -1)
    assert (type(killer.exception()), str(killer.exception()), waiting.result()) == (WorkerLostError, "Killed", 1)


def test_a_worker_that_exits_as_if_all_were_well_is_lost_too(pool):
    with pytest.raises(WorkerLostError):
        pool.run(os._exit, 0)


def test_the_death_of_an_idle_worker_is_no_tasks_fault(pool):
    worker = psutil.Process(pool.run(os.getpid))
    worker.kill()
    wait_until(lambda: is_gone(worker))
    assert pool.run(os.getpid) != worker.pid


def test_a_frozen_worker_is_killed_but_an_idle_one_is_not(pool, monkeypatch):
    monkeypatch.setattr(pools, "_STOPPED_SECONDS", 1)
    worker = pool.run(os.getpid)
    time.sleep(1.5)
    assert pool.run(os.getpid) == worker
    with pytest.raises(WorkerLostError):
        pool.run(signal_self, signal.SIGSTOP)


def test_signals_to_the_whole_job_are_left_to_the_parent(pool):
    assert [pool.run(signal_self, number) for number in (signal.SIGINT, signal.SIGTERM)] == ["alive"] * 2


def test_closing_cancels_a_task_and_blames_none(pool, tmp_path):
    with ThreadPoolExecutor(1) as thread:
        task = thread.submit(pool.run, hang, tmp_path / "begun")
        wait_until((tmp_path / "begun").exists)
        pool.close()
    assert type(task.exception()) is CancelledError


def test_workers_that_cannot_start_are_our_fault():
    with contextlib.closing(Pool(1, refuse_to_start)) as pool:
        for call in (pool.wait_until_ready, lambda: pool.run(abs, 1)):
            with pytest.raises(RuntimeError, match="as they start"):
                call()


def test_a_worker_imports_nothing_from_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "multiprocessing.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    with contextlib.closing(Pool(1)) as pool:
        assert pool.run(abs, -1) == 1
