"""An upload that kills or hangs its worker gets a row, and stops no other."""

import os
import signal

import pytest

from tests.commands import by_name, run, running, stored_rows, totals, wait_until

# Every process of the command runs this first. It stands in for a fault in a native library.
FAULTS = """
import os, signal, sys, time

def strike(event, arguments):
    if event == "open" and str(arguments[0]).endswith("killer.mp4") and arguments[1] == "r":
        with open(os.environ["DEATHS"], "a") as deaths:
            deaths.write("x")
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(strike)
"""
HANG = """
import sys, time
if "--multiprocessing-fork" in sys.argv:
    from deepsift.transforms.jobs import attempts
    from deepsift.transforms.detectors.provenance.detector import ProvenanceDetector
    attempts._STEP_SECONDS, ProvenanceDetector.on_file = 1, lambda *_: time.sleep(600)
"""
DECODER_FAULT = """
import sys
if "--multiprocessing-fork" in sys.argv:
    from deepsift.transforms.media import decoder
    from deepsift.transforms.media.sandbox.process import DecoderError, SandboxError
    def fail(*_):
        raise {}("a cause")
    decoder.Decoder.run = fail
"""
DIES_AT_LOADING = """
import os, sys
if "--multiprocessing-fork" in sys.argv:
    sys.addaudithook(lambda event, arguments: event == "open" and str(arguments[0]).endswith(".onnx") and os._exit(9))
"""
CLUSTER = "from apache_beam.runners.portability.fn_api_runner import FnApiRunner as Runner"  # under a name not ours
CHEAP = ["--detectors", "provenance"]
EXPECTED = {"killer.mp4": "worker_lost", "a.mp4": "not_media", "b.mp4": "not_media", "c.mp4": "not_media"}


@pytest.fixture
def inject(tmp_path, monkeypatch):
    def inject(code):
        (tmp_path / "site").mkdir()
        (tmp_path / "site" / "sitecustomize.py").write_text(code)
        (tmp_path / "site" / "cluster.py").write_text(CLUSTER)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
        monkeypatch.setenv("DEATHS", str(tmp_path / "deaths"))

    return inject


@pytest.fixture
def uploads(tmp_path):
    (folder := tmp_path / "uploads").mkdir()
    for name in EXPECTED:
        (folder / name).write_text(f"the text of {name}")  # the killer is the largest, and goes first
    return folder


def codes(output):
    return {name: row["error_code"] for name, row in by_name(stored_rows(output)).items()}


@pytest.mark.parametrize(
    "options",
    [["--workers=1"], ["--workers=2"], ["--runner=cluster.Runner"]],
    ids=["one worker", "two workers", "the graph for clusters"],
)
def test_in_a_batch_and_its_rerun(options, uploads, inject, tmp_path):
    inject(FAULTS)
    command = ["scan", uploads, "--output", tmp_path / "results", *CHEAP, *options]
    run(*command)
    assert codes(tmp_path / "results") == EXPECTED
    assert totals(run(*command).stdout)["skipped"] == 4
    assert (tmp_path / "deaths").read_text() == "xxx"


def test_in_a_stream(uploads, inject, tmp_path):
    inject(FAULTS)
    output = tmp_path / "results"
    with running("watch", uploads, "--output", output, "--workers", 1, "--settle-seconds", 0.1, *CHEAP) as watcher:
        wait_until(lambda: len(stored_rows(output)) == 4, 180)
        watcher.send_signal(signal.SIGTERM)
        said, _ = watcher.communicate(timeout=30)
    assert (watcher.returncode, codes(output)) == (0, EXPECTED)
    assert said.count("died or froze") == 3 and "Traceback" not in said


def test_a_step_that_hangs(talking_clip, inject, tmp_path):
    inject(HANG)
    run("scan", talking_clip, "--output", tmp_path / "results", *CHEAP)
    (row,) = stored_rows(tmp_path / "results")
    assert (row["status"], row["error_code"], row["verdict"]) == ("failed", "worker_lost", None)


def test_a_fault_in_the_decoders_code_fails_its_upload(uploads, inject, tmp_path):
    inject(DECODER_FAULT.format("DecoderError"))
    run("scan", uploads / "a.mp4", "--output", tmp_path / "results", *CHEAP)
    assert codes(tmp_path / "results") == {"a.mp4": "decoder_crashed"}


@pytest.mark.parametrize(
    ("fault", "words"),
    [(DIES_AT_LOADING, "even without an upload"), (DECODER_FAULT.format("SandboxError"), "a cause")],
    ids=["models", "sandbox"],
)
def test_no_upload_is_blamed_for_what_stops_every_worker(fault, words, uploads, inject, tmp_path):
    inject(fault)
    done = run("scan", uploads / "a.mp4", "--output", tmp_path / "results", *CHEAP, status=1)
    assert words in done.stderr and not stored_rows(tmp_path / "results")
