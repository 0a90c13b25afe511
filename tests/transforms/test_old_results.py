"""What release 0.1.0 stored still works. It wrote format-1-scan, so change the code and never that folder."""

import json
import shutil
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from deepsift.pipelines.report.page import render_report
from deepsift.transforms import read_results
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.record import from_table, to_table
from deepsift.transforms.detectors.interface import detector_named
from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.rescoring import rescore
from deepsift.transforms.results.writer import write_records
from tests.records import record, spans

STORED = Path(__file__).parent / "format-1-scan"


@pytest.fixture
def output(tmp_path):
    return str(shutil.copytree(STORED, tmp_path / "results"))


@pytest.fixture
def bundle(tmp_path):
    """That release's starter. Rescoring needs only the checksums of its weights, so they are not kept."""
    folder = shutil.copytree(STORED / "bundle", tmp_path / "bundle")
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"models": {}}))
    (folder / "MODEL_CARD.md").touch()
    return replace(
        load_bundle(str(folder)), weights={name: SimpleNamespace(**entry) for name, entry in manifest["models"].items()}
    )


def by_name(output):
    return {Path(row.uri).name: row for row in from_table(read_results(output))}


def strict(bundle):
    return replace(bundle, policy={name: rules | {"threshold": -9} for name, rules in bundle.policy.items()})


def test_old_rows_are_compacted_and_reported_with_new_ones(output):
    talking = by_name(output)["talking.mp4"]
    assert (talking.media_type, talking.branch_score("face")) == ("video", talking.face_score)
    write_records(
        output, [record("new", verdict="flagged", score=0.9, analyzed_seconds=1, scanned_at=talking.scanned_at)]
    )
    before = by_name(output)
    assert compact(output).files_merged == 2
    assert by_name(output) == before
    page = render_report(output, "starter", 20, images=False)
    assert all(row.uri in page for row in before.values())


def test_an_old_policy_gives_the_reasons_of_today(bundle):
    assert sorted(bundle.policy) == ["face", "lip", "speech"]
    for branch, rules in bundle.policy.items():
        assert set(rules["cues"]) <= set(detector_named(branch).reasons)


def test_old_rows_are_rescored_with_their_bundle(output, bundle):
    before = by_name(output)
    assert (rescore(output, bundle).rescored, rescore(output, bundle).rescored) == (3, 0)
    for name, row in by_name(output).items():
        assert (row.verdict, row.score) == (before[name].verdict, pytest.approx(before[name].score))
    rescore(output, strict(bundle))
    assert {"face_manipulated", "neural_speech"} <= set(by_name(output)["talking.mp4"].reasons)


def test_rescoring_does_not_bring_back_a_replaced_version(output, bundle):
    old = by_name(output)["talking.mp4"]
    newer = record("newer", uri=old.uri, source_version="9", scanned_at=old.scanned_at + timedelta(microseconds=1))
    write_records(output, [newer])
    assert rescore(output, strict(bundle)).rescored == 2
    assert by_name(output)["talking.mp4"] == newer


def test_rescoring_keeps_the_order_of_two_scans_of_one_upload(output, bundle):
    current = by_name(output)["talking.mp4"]
    write_records(
        output, [replace(current, scan_id="earlier", scanned_at=current.scanned_at - timedelta(microseconds=1))]
    )
    assert rescore(output, strict(bundle)).rescored == 4
    assert by_name(output)["talking.mp4"].scan_id == current.scan_id


def test_a_file_of_schema_2_opens_whole(tmp_path):
    row = record("a", spans=spans("speech", [1, 2]), schema_version=2)
    table = to_table([row]).drop_columns("face_positions").replace_schema_metadata({"deepsift.schema_version": "2"})
    write_records(str(tmp_path), [row])
    pq.write_table(table, *tmp_path.rglob("*.parquet"))
    assert from_table(read_results(str(tmp_path))) == [row]
