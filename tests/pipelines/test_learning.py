"""Evaluate, train, calibrate and rescore, on generated uploads."""

import json
from dataclasses import replace

import numpy as np
import pytest

from deepsift.training.labels import read_labels
from deepsift.training.plan import TrainingPlan
from deepsift.training.recipes import PRESETS
from deepsift.training.train import train_bundle
from deepsift.training.workspace import Workspace
from deepsift.transforms import read_results
from deepsift.transforms.bundles import load_bundle, save_bundle
from tests import media
from tests.commands import run


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    """Eight people, each with a clip and a forgery of it by one of two methods."""
    folder, lines = tmp_path_factory.mktemp("labelled"), ["Path;Label;Group;Method;Emotion"]
    for person in range(8):
        sound = media.speech(5.5)[person * 8000 :][:24_000]
        frames = [(frame * (1 - person / 16)).astype(np.uint8) for frame in media.talking_face(sound)]
        media.write(folder / f"{person}.mp4", frames, sound)
        for frame in frames:
            frame[135:160, 110:150, person % 2] //= 2
        media.write(folder / f"{person}-forged.mp4", frames, sound + media.tone(1.5, 3000) / 20)
        lines += [
            f"{person}.mp4;REAL;{person};;{'calm' if person % 2 else 'glad'}",
            f"{person}-forged.mp4;Fake;{person};tool{person % 2};",
        ]
    (folder / "labels.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    return folder / "labels.csv"


def without_synthetic_speech(recipe):
    """Its generators are large downloads."""
    return replace(recipe, speech=replace(recipe.speech, synthetic={"world": 4, "griffin_lim": 4}))


def test_evaluate_calibrate_and_rescore(labels, tmp_path):
    shown = run("evaluate", labels, "--output", tmp_path, "--workers", 1).stdout
    rows = {(row["score"], row["value"]): row for row in json.loads((tmp_path / "metrics.json").read_text())["metrics"]}
    assert (rows["overall", "all"]["real"], rows["face", "tool1"]["fake"]) == (8, 4)
    assert f"{rows['speech_cnn', 'all']['auc']:.3f}" in shown
    assert {path.stem for path in tmp_path.glob("*.png")} == {"roc", "det", "precision_recall", "calibration"}

    results, bundle = tmp_path / "results", tmp_path / "bundle"
    shown = run("calibrate", labels, "--results", results, "--output", bundle, "--workers", 1).stdout
    assert "0 scanned" in shown and "cross-validated" in shown and "8 genuine uploads are too few" in shown
    assert "Rescored 16" in run("rescore", results, "--models", bundle).stdout
    assert {row["verdict"] for row in read_results(results).to_pylist() if "forged" not in row["uri"]} == {
        "not_flagged"
    }


def test_fine_tuning_one_branch_keeps_the_others(labels, tmp_path, scan):
    options = ["--models", "starter", "--branch", "face", "--effort", 0.001, "--held-out", 0.4]
    shown = run("train", labels, "--output", tmp_path / "bundle", *options).stdout
    starter, tuned = load_bundle(), load_bundle(str(tmp_path / "bundle"))
    assert {name for name in starter.weights if tuned.checksum(name) != starter.checksum(name)} == {
        "face_encoder",
        "face_track",
        "face_transformer",
    }
    assert " before, " in shown and "--branch face" in tuned.card and "Seed 0" in tuned.card
    assert scan(media.SAMPLE, str(tmp_path / "bundle")).speech_score == scan(media.SAMPLE).speech_score


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_trains_at_full_size_exports_and_scans(preset, labels, tmp_path, scan, talking_clip):
    recipe = without_synthetic_speech(PRESETS[preset].scaled(1e-4))
    recipe = replace(
        recipe, pretrained=False, faces=replace(recipe.faces, batch=2), lips=replace(recipe.lips, sequences=30)
    )
    examples = read_labels([labels])
    bundle, _ = train_bundle(TrainingPlan(examples[:-2], examples[-2:], recipe, None, Workspace(tmp_path), 0))
    save_bundle(bundle, str(tmp_path / "bundle"))
    record = scan(talking_clip, str(tmp_path / "bundle"))
    assert {"face_gru", "speech_cnn", "lip_sync", "lip_look", "lip_emotion", "lip_method_tool0"} <= {
        signal.name for signal in record.signals
    }
    assert record.verdict == "not_flagged"  # one held-out upload is too few to trust any threshold
    assert record.face_score != record.speech_score  # but the scores still rank
