"""`deepsift watch --metrics-port`, and its log as JSON."""

import json
from urllib.parse import urljoin

import requests

from tests.commands import running, wait_until


def test_probes_metrics_and_log(tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/a\n.txt").write_text("no picture")
    options = "--workers", 1, "--detectors", "provenance", "--settle-seconds", 0.1, "--log-format", "json"
    with running("watch", tmp_path / "inbox", "--output", tmp_path / "out", "--metrics-port", 0, *options) as watcher:
        lines = map(json.loads, watcher.stdout)
        url = next(lines)["message"].removeprefix("Metrics on ")
        assert requests.get(urljoin(url, "healthz")).ok
        stored = next(line for line in lines if line["message"] == "stored")
        assert (stored["uri"], stored["outcome"]) == (str(tmp_path / "inbox/a\n.txt"), "failed")
        wait_until(lambda: requests.get(urljoin(url, "readyz")).ok)
        samples = set(requests.get(url).text.splitlines())
    assert {'deepsift_uploads_total{outcome="failed"} 1.0', "deepsift_waiting_uploads 0.0"} <= samples
