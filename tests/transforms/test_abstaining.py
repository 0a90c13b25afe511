"""A detector that does not run, or whose models give no number, never vouches for an upload."""

from dataclasses import replace

import numpy as np
import pytest

from deepsift.pipelines.commands.check import describe
from deepsift.pipelines.terminal import score_text
from deepsift.serving.backend import InProcessBackend
from deepsift.transforms.bundles import load_bundle, save_bundle
from deepsift.transforms.common.record import DetectorScore
from deepsift.transforms.detectors.interface import detector_named, shipped_detectors
from deepsift.transforms.scanner import Scanner
from deepsift.transforms.work import ScanSettings
from tests import media
from tests.commands import run
from tests.records import record


def abstentions(row):
    return {entry.signal or entry.branch: entry.reason for entry in row.abstentions}


@pytest.fixture
def spoil(monkeypatch):
    def spoil(value, is_spoilt):
        def spoilt(self, model, **inputs):
            outputs = sound(self, model, **inputs)
            return {name: np.full_like(of, value) if is_spoilt(model, name) else of for name, of in outputs.items()}

        sound = InProcessBackend.run
        monkeypatch.setattr(InProcessBackend, "run", spoilt)

    return spoil


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_signal_that_is_not_finite_costs_only_itself(value, spoil, scan, talking_clip):
    names = {signal.name for signal in scan(talking_clip, detectors="speech").signals}
    spoil(value, lambda *output: output == ("speech_probe", "neural"))
    row = scan(talking_clip, detectors="speech")
    assert {signal.name for span in row.spans for signal in span.signals} == names - {"speech_neural"}
    assert (row.status, row.error_code, abstentions(row)["speech_neural"]) == ("partial", "not_finite", "not_finite")
    assert 0 < row.speech_score < 1


def test_networks_that_give_only_nan_vouch_for_nothing(spoil, scan, talking_clip):
    spoil(np.nan, lambda *_: True)
    row = scan(talking_clip, detectors="face,speech,lip")
    assert (row.status, row.error_code, row.verdict, row.scores) == ("partial", "not_finite", "inconclusive", [])
    assert (abstentions(row)["face"], abstentions(row)["speech"]) == ("not_finite", "not_finite")


def test_detectors_that_are_left_out_abstain(scan):
    row = scan(media.SAMPLE, detectors="provenance")
    assert abstentions(row) == dict.fromkeys(load_bundle().policy, "switched_off") | {"provenance": "no_declaration"}
    assert "- face: not judged (switched off)" in describe(row)


def test_a_bundle_says_which_detectors_it_lacks(tmp_path):
    starter, sound = load_bundle(), media.write(tmp_path / "a.m4a", None, media.silence(1))
    old = replace(starter, weights={}, policy={name: starter.policy[name] for name in ("face", "speech", "lip")})
    save_bundle(old, str(tmp_path / "old"))
    checked = run("check", sound, "--models", tmp_path / "old")
    scanned = run("scan", sound, "--models", tmp_path / "old", "--output", tmp_path / "results")
    assert checked.stderr == scanned.stderr and checked.stderr.endswith("do not run: generated, provenance\n")
    assert "- generated: not judged (not in bundle)" in checked.stdout


def test_a_printed_score_never_contradicts_its_verdict():
    assert list(map(score_text, [None, 0.2, 0.4951, 0.5 - 1e-14, 0.5])) == ["", "0.20", "0.49", "0.49", "0.50"]
    dub = record(verdict="not_flagged", score=0.4999, scores=[DetectorScore("lip", 0.4999, 3)])
    assert "not flagged, score 0.49" in describe(dub) and "0.50" not in describe(dub)


def test_a_stream_loads_only_the_networks_of_its_detectors(monkeypatch):
    loaded = []
    monkeypatch.setattr(InProcessBackend, "_session", lambda _, model: loaded.append(model))
    Scanner(ScanSettings(detectors=("speech",))).warm_up()
    assert sorted(loaded) == ["speech_cnn", "speech_encoder", "speech_probe", "speech_texture"]
    declared = {network for name in shipped_detectors() for network in detector_named(name).networks}
    assert declared == set(load_bundle().model_names)
