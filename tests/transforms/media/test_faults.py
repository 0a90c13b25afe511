"""An upload is blamed only for what it does to a fresh decoder too."""

import io
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from deepsift.transforms.common.errors import DecoderError, InspectionError, UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.media.decoder import Decoder
from tests import media

INSPECTORS = """
import os, time
def whole(file): return file.read(-1)
def crash(file): os.abort()
def hang(file): time.sleep(60)
"""


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return media.write(tmp_path_factory.mktemp("faults") / "a.mp4", media.pattern(0.2)).read_bytes()


@pytest.fixture
def impatient():
    decoder = Decoder(Limits(stall_seconds=1, inspection_seconds=1))
    yield decoder
    decoder.close()


@pytest.fixture
def inspectors(tmp_path, monkeypatch):
    """A module that the decoder's process can import."""
    (tmp_path / "inspectors.py").write_text(INSPECTORS)
    monkeypatch.syspath_prepend(tmp_path)
    return __import__("inspectors")


def count_frames(opened):
    return len(list(opened.frames()))


def signalling(*numbers):
    """Work that sends the next of these signals to the decoder each time that it is tried."""
    left = list(numbers)

    def work(opened):
        if left:
            os.kill(opened._decoding.sandbox.pid, left.pop(0))
        return count_frames(opened)

    return work


@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, "decoder_crashed"), (signal.SIGSTOP, "decoder_stalled")])
def test_only_a_repeated_fault_is_the_uploads(number, code, clip, impatient):
    with pytest.raises(UploadError) as raised:
        impatient.run(io.BytesIO(clip), signalling(number, number))
    assert raised.value.code == code
    assert impatient.run(io.BytesIO(clip), signalling(number)) == 5


def test_our_own_exception_is_not_the_uploads(clip, decoder):
    with pytest.raises(DecoderError, match="IndexError"):
        decoder.run(io.BytesIO(clip), lambda opened: opened.pixels())  # before any frame


def test_a_suspended_job_has_not_stalled(clip, tmp_path):
    script = """
import os, signal, sys, pathlib
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.media.decoder import Decoder
with Decoder(Limits(stall_seconds=2)).open_path(pathlib.Path(sys.argv[1])) as opened:
    os.kill(opened._decoding.sandbox.pid, signal.SIGSTOP)
    print(flush=True)
    assert len(list(opened.frames())) == 5
"""
    (path := tmp_path / "a.mp4").write_bytes(clip)
    with subprocess.Popen([sys.executable, "-c", script, path], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        time.sleep(0.1)
        job.send_signal(signal.SIGSTOP)
        time.sleep(2.2)
        _, child = psutil.Process(job.pid).children(recursive=True)
        job.send_signal(signal.SIGCONT)
        time.sleep(0.1)
        child.resume()
    assert job.returncode == 0


def test_a_failed_inspection_leaves_the_upload_readable(clip, inspectors, impatient):
    with impatient.open(io.BytesIO(clip)) as opened:
        for function in (json.load, inspectors.crash, inspectors.hang):
            with pytest.raises(InspectionError):
                opened.inspect(function)
        assert opened.inspect(inspectors.whole) == clip
        assert (count_frames(opened), opened.measurements().problem) == (5, None)


def test_a_storage_fault_in_an_inspection_is_raised_as_it_is(clip, inspectors, impatient):
    file = io.BytesIO(clip)
    with pytest.raises(ValueError, match="closed file"), impatient.open(file) as opened:
        file.close()
        opened.inspect(inspectors.whole)
