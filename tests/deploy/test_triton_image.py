from pathlib import Path

import yaml


def test_the_triton_image_is_recent_and_reports_nothing_home():
    manifests = yaml.safe_load_all((Path(__file__).parents[2] / "deploy/triton/triton.yaml").read_text())
    deployment = next(manifest for manifest in manifests if manifest["kind"] == "Deployment")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert container["image"].removeprefix("nvcr.io/nvidia/tritonserver:") >= "26.12"
    assert container["image"].startswith("nvcr.io/nvidia/tritonserver:")
    assert {"name": "ORT_DISABLE_TELEMETRY", "value": "1"} in container["env"]
