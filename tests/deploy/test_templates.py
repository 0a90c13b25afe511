"""All of deploy/ that can be checked without a cloud account."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

import pytest
import yaml

from tests.commands import run
from tests.services import INSTALLED, require

DEPLOY = Path(__file__).parents[2] / "deploy"
DRY_RUN = ["--runner=DataflowRunner", "--dry_run=true", "--no_auth", "--project=test-proj", "--region=us-central1"]


@pytest.mark.parametrize(
    ("source", "steps"),
    [
        ("input={bucket}/in", ["List", "Shuffle", "Signals", "Policy", "Commit"]),
        (
            "subscription=projects/test-proj/subscriptions/uploads",
            ["ReadFromPubSub", "Signals", "Policy", "GroupIntoBatches", "Compact"],
        ),
    ],
    ids=["batch", "streaming"],
)
def test_the_launcher_builds_a_dataflow_graph(source, steps, gcs, bucket):
    gcs.pipe_file(f"{bucket}/in/a.mp4", b"text")
    options = [
        f"--{source.format(bucket=f'gs://{bucket}')}",
        f"--output=gs://{bucket}/results",
        f"--temp_location=gs://{bucket}/temp",
    ]
    # Prints the steps of whatever Dataflow's runner is given, then lets it go on.
    spy = f"""if True:
        import runpy
        from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner
        run = DataflowRunner.run_pipeline
        def spied(self, *given):
            result = run(self, *given)
            print([step.unique_name for step in self.proto_pipeline.components.transforms.values()])
            return result
        DataflowRunner.run_pipeline = spied
        runpy.run_path({str(DEPLOY / "dataflow/launch.py")!r}, run_name="__main__")
    """
    more = ["--sdk_container_image=example/deepsift", "--triton=127.0.0.1:1", "--an_option_of_the_future=1"]
    more += ["--notify=projects/test-proj/topics/flagged", "--thorough=true"]
    done = subprocess.run([sys.executable, "-c", spy, *options, *DRY_RUN, *more], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [step for step in steps if step not in done.stdout] == []


def test_dataflow_refuses_a_local_path(tmp_path):
    assert "use gs://" in run("scan", tmp_path, "--output", tmp_path, *DRY_RUN, status=2).stderr


@pytest.mark.parametrize("name", ["batch", "streaming"])
def test_template_metadata_fits_dataflows_schema(name):
    from google.cloud.dataflow_v1beta3 import TemplateMetadata

    metadata = TemplateMetadata.from_json((DEPLOY / f"dataflow/{name}.json").read_text())
    assert {"output", "sdk_container_image"} <= {parameter.name for parameter in metadata.parameters}
    assert all(re.compile(pattern) for parameter in metadata.parameters for pattern in parameter.regexes)


def test_triton_manifests_are_valid_and_internal():
    import kubernetes_validate

    text = Template((DEPLOY / "triton/triton.yaml").read_text()).substitute(
        MODEL_REPOSITORY="gs://b/t", TRITON_IP="10.20.0.9", WORKER_RANGE="10.20.0.0/20"
    )
    resources = {resource["kind"]: resource for resource in yaml.safe_load_all(text)}
    for resource in resources.values():
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)
    assert resources["Service"]["metadata"]["annotations"]["networking.gke.io/load-balancer-type"] == "Internal"


def test_terraform_validates_against_the_google_provider(tmp_path):
    terraform = require(INSTALLED / "tools/bin/terraform")
    folder = shutil.copytree(DEPLOY / "terraform", tmp_path / "terraform")
    (provider,) = (INSTALLED / "tools").glob("**/hashicorp/google")

    def call(*arguments):
        done = subprocess.run(
            [terraform, *arguments],
            cwd=folder,
            env=os.environ | {"CHECKPOINT_DISABLE": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    call("fmt", "-check")
    call("init", f"-plugin-dir={provider.parents[2]}")
    assert json.loads(call("validate", "-json"))["diagnostics"] == []
    assert not re.search(
        'allUsers|allAuthenticatedUsers|0.0.0.0/0|roles/(owner|editor)|role += "roles/dataflow.worker',
        "".join(path.read_text() for path in folder.glob("*.tf")),
    )


def test_no_topic_drops_its_messages_and_no_bucket_keeps_erased_rows():
    text = "".join(path.read_text() for path in (DEPLOY / "terraform").glob("*.tf"))
    blocks = {(kind, name): body for kind, name, body in re.findall(r'(?ms)^resource "(\w+)" "(\w+)" {(.*?)^}', text)}
    subscribed = "".join(body for (kind, _), body in blocks.items() if kind == "google_pubsub_subscription")
    topics = {name for kind, name in blocks if kind == "google_pubsub_topic"}
    assert set(re.findall(r"google_pubsub_topic\.(\w+)", subscribed)) == topics == {"uploads", "flagged"}
    for bucket in "results", "work":
        assert "retention_duration_seconds = 0\n" in blocks["google_storage_bucket", bucket]


def test_the_image_copies_what_exists_and_has_our_beam():
    import apache_beam

    dockerfile = (DEPLOY / "Dockerfile").read_text()
    sources = [name for line in re.findall(r"(?m)^COPY (?!--)(.*)", dockerfile) for name in line.split()[:-1]]
    assert [name for name in sources if not (DEPLOY.parent / name).exists()] == []
    assert f"_sdk:{apache_beam.__version__} " in dockerfile


def test_the_image_has_pinned_bases_and_our_torch_without_cuda():
    dockerfile, setup = (DEPLOY / "Dockerfile").read_text(), (DEPLOY.parent / "setup.py").read_text()
    tags = re.findall(r"(?m)^FROM \S+?:(\S+)", dockerfile)
    assert len(tags) == 3 and all(re.search(r"\d+\.\d+\.\d+|\d{8}", tag) for tag in tags)
    (from_cpu_index,) = re.findall(r"/whl/cpu \\\n(.*)", dockerfile)
    assert re.findall(r'"torch.*?"', from_cpu_index) == re.findall(r'"torch.*?"', setup)
