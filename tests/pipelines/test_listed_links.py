"""From a list of links to their rows, and from there to labels and erasures."""

from pathlib import Path

from deepsift.pipelines.stored import stored_records
from deepsift.training.labels import Example
from deepsift.transforms import read_results
from tests import media
from tests.commands import run, totals
from tests.servers import web_server
from tests.transforms.test_provenance import FILES

CONTENT = {"A": FILES["aigc mp4"][0], "B": media.SAMPLE.read_bytes()}


def test_files_that_only_a_token_tells_apart_and_one_that_two_users_share(tmp_path):
    output = tmp_path / "results"

    def answer(request):
        which = request.path[-1] if "token" in request.path else "B"
        return 200, {"ETag": which}, CONTENT[which]

    def scan(signed):
        entries = [f"a.mp4?token={signed}A,1", f"a.mp4?token={signed}B,2", "b.mp4,7"]
        entries.append(f"b.mp4?X-Amz-Signature={signed}&x-id=GetObject,8")
        (tmp_path / "list.csv").write_text("uri,user\n" + "".join(f"{url}/{entry}\n" for entry in entries))
        options = ["--output", output, "--workers", 1, "--detectors", "provenance"]
        return totals(run("scan", f"@{tmp_path}/list.csv", *options).stdout)

    def users():
        return sorted([pair["value"] for pair in row] for row in read_results(output)["attributes"].to_pylist())

    with web_server(answer) as url:
        assert scan("first")["flagged"] == 1
        assert scan("second")["flagged"] == 0
    assert users() == [["1"], ["2"], ["7", "8"]]

    (flagged,) = [row for row in read_results(output).to_pylist() if row["verdict"] == "flagged"]
    label = Example(Path("a.mp4"), True, "", uri=f"{url}/a.mp4", content_sha256=flagged["content_sha256"])
    assert stored_records(str(output), [label], [flagged["model_version"]])[label].uri == flagged["uri"]

    run("forget", output, "--attribute", "user=8", "--uri", flagged["uri"])
    assert users() == [["2"]]
    run("forget", output, "--uri", f"{url}/a.mp4?token=third")
    assert users() == []
