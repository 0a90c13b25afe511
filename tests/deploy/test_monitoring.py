"""The alert rules, the dashboard and the Kubernetes manifests agree with the program."""

import json
import re
import subprocess
from pathlib import Path
from string import Template

import pytest
import yaml

from deepsift.pipelines import metrics
from deepsift.pipelines.arguments import build_parser
from tests.services import INSTALLED, require

DEPLOY = Path(__file__).parents[2] / "deploy"
ALERTS = DEPLOY / "monitoring/alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
PANELS = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"].replace("$__rate_interval", "5m") for panel in PANELS for target in panel["targets"]]

# A value for each minute.
HEALTHY = {
    "up{}": "1x60",
    "deepsift_ready{}": "1x60",
    "deepsift_oldest_waiting_seconds{}": "20x60",
    "deepsift_deferrals_total{}": "0+1x3 3x57",
    'deepsift_responses_total{status="200"}': "0+100x60",
    "deepsift_unsent_events{}": "0 2 2 2 2 2 " * 10,
    'deepsift_uploads_total{outcome="not_flagged"}': "0+100x60",
    'deepsift_uploads_total{outcome="flagged"}': "0+2x60",
    'deepsift_uploads_total{outcome="failed"}': "0+1x60",
}
TROUBLES = {
    None: {},
    "DeepsiftDown": {"up{}": "0x60"},
    "DeepsiftNotReady": {"deepsift_ready{}": "0x60"},
    "DeepsiftUploadsWait": {"deepsift_oldest_waiting_seconds{}": "0+60x60"},
    "DeepsiftDefers": {"deepsift_deferrals_total{}": "0+2x60"},
    "DeepsiftRefuses": {'deepsift_responses_total{status="429"}': "0+5x60"},
    "DeepsiftEventsUnsent": {"deepsift_unsent_events{}": "0+2x60"},
    "DeepsiftManyFail": {'deepsift_uploads_total{outcome="failed"}': "0+10x60"},
    "DeepsiftManyFlagged": {'deepsift_uploads_total{outcome="flagged"}': "0+20x60"},
}


def promtool(*arguments):
    done = subprocess.run(
        [require(INSTALLED / "prometheus/usr/bin/promtool"), *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_trouble_fires_its_own_alert_and_no_other(tmp_path):
    def case(alert, series):
        inputs = [
            {"series": name.replace("{", '{job="deepsift-serve",'), "values": values}
            for name, values in (HEALTHY | series).items()
        ]
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
        check = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "55m",
            "exp_samples": firing,
        }
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}

    assert {rule["alert"] for rule in RULES} == TROUBLES.keys() - {None}
    tests = {"rule_files": [str(ALERTS)], "tests": [case(*trouble) for trouble in TROUBLES.items()]}
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump(tests))
    promtool("test", "rules", tmp_path / "tests.yaml")


def test_the_rules_and_the_dashboards_queries_parse(tmp_path):
    rules = [{"record": f"panel_{number}", "expr": query} for number, query in enumerate(QUERIES)]
    (tmp_path / "panels.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", ALERTS, tmp_path / "panels.yaml")


def test_only_metrics_that_exist_are_named_and_all_are_shown():
    endings = {"counter": ["_total"], "gauge": [""], "histogram": ["_bucket", "_sum", "_count"]}
    families = [family for family in metrics.REGISTRY.collect() if family.name.startswith("deepsift_")]
    existing = {family.name + ending for family in families for ending in endings[family.type]}
    assert set(re.findall(r"deepsift_\w+", " ".join([*QUERIES, ALERTS.read_text()]))) <= existing
    for text in " ".join(QUERIES), (DEPLOY.parent / "docs/monitoring.md").read_text():
        assert [family.name for family in families if family.name.removeprefix("deepsift_") not in text] == []


@pytest.mark.parametrize("name", ["serve", "watch-queue"])
def test_manifests_are_valid_confined_and_run_a_real_command(name):
    import kubernetes_validate

    text = Template((DEPLOY / f"kubernetes/{name}.yaml").read_text().replace("$(", "$$(")).substitute(
        IMAGE="deepsift:1", RESULTS="s3://b/results", QUEUE_URL="https://sqs.example/1/uploads"
    )
    resources = {resource["kind"]: resource for resource in yaml.safe_load_all(text)}
    for resource in resources.values():
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)
    pod = resources["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert pod["securityContext"]["runAsNonRoot"] and container["securityContext"]["readOnlyRootFilesystem"]
    arguments = build_parser().parse_args(container["args"])
    address = (arguments.host, arguments.port) if name == "serve" else (arguments.metrics_host, arguments.metrics_port)
    assert address == ("0.0.0.0", container["ports"][0]["containerPort"])
