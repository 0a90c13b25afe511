"""Evaluate, train, calibrate and rescore, on generated uploads."""

import json
import sys
from argparse import Namespace
from dataclasses import replace

import numpy as np
import pytest

from deepsift.pipelines.arguments import build_parser
from deepsift.pipelines.commands import learning
from deepsift.serving import backend
from deepsift.training import loop, reconstruction
from deepsift.training.face import end_to_end
from deepsift.training.face.recipe import FaceRecipe
from deepsift.training.labels import LabelsError, read_labels
from deepsift.training.lip.recipe import LipRecipe
from deepsift.training.plan import TrainingPlan
from deepsift.training.recipes import PRESETS, Recipe
from deepsift.training.speech.recipe import SpeechRecipe
from deepsift.training.train import train_bundle
from deepsift.training.workspace import Workspace
from deepsift.transforms import read_results
from deepsift.transforms.bundles import load_bundle, save_bundle
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import Policy
from deepsift.transforms.work import model_version
from tests import media
from tests.commands import run
from tests.records import POLICY, record, spans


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


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs a command in this process, which has imported its libraries already, and gives what it printed."""

    def printed(*words):
        monkeypatch.setattr(sys, "argv", ["deepsift", *map(str, words)])
        assert getattr(learning, words[0])(build_parser().parse_args(sys.argv[1:], Namespace(beam_options=[]))) == 0
        return capsys.readouterr().out

    return printed


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Shared, so that the faces and the speech of each clip are found once. Checkpoints have a test of their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "save_atomically", lambda *_: None)
        patch.setattr(backend, "_LARGE_BYTES", 2**40)  # or the cache would keep a copy of each network
        # The autoencoders take seconds for each picture, and have a test of their own.
        patch.setattr(reconstruction, "reconstruct", lambda name, images, noise: images // 16 * 16)
        yield tmp_path_factory.mktemp("work")


def test_evaluate_calibrate_and_rescore(labels, tmp_path, command):
    shown = command("evaluate", labels, "--output", tmp_path, "--workers", 1, "--thorough")
    rows = {(row["score"], row["value"]): row for row in json.loads((tmp_path / "metrics.json").read_text())["metrics"]}
    assert (rows["overall", "all"]["real"], rows["face", "tool1"]["fake"]) == (8, 4)
    assert f"{rows['speech', 'all']['auc']:.3f}" in shown and "auc" in rows["speech_cnn", "all"]
    assert {path.stem for path in tmp_path.glob("*.png")} == {"roc", "det", "precision_recall", "calibration"}

    results, bundle = tmp_path / "results", tmp_path / "bundle"
    assert "scanned" not in command("evaluate", labels, "--results", results, "--output", tmp_path / "again")
    assert (tmp_path / "again/metrics.json").read_text() == (tmp_path / "metrics.json").read_text()
    shown = command("calibrate", labels, "--results", results, "--output", bundle, "--workers", 1, "--extrapolate")
    assert "0 scanned" in shown and "cross-validated" in shown and "8 genuine uploads are too few" in shown
    assert "Rescored 16" in run("rescore", results, "--models", bundle).stdout
    assert {row["verdict"] for row in read_results(results).to_pylist() if "forged" not in row["uri"]} == {
        "not_flagged"
    }


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A bundle, and its rows of 2,000 genuine uploads whose originals are gone. One in a hundred has a face."""
    folder = tmp_path_factory.mktemp("stored")
    bundle = replace(load_bundle(), weights={}, pretrained={}, policy=POLICY.to_json())
    save_bundle(bundle, str(folder / "bundle"))
    version, rows = model_version(bundle), []
    for number, logit in enumerate(np.random.default_rng(0).normal(0, 1.5, 2000)):
        judged = spans("speech", [logit]) + spans("face", [0] * (number % 100 == 0))
        row = record(str(number), spans=judged, model_version=version, content_sha256=f"{number:x}")
        rows.append(apply_policy(row, POLICY))
    write_records(str(folder / "results"), rows)
    return folder, rows


@pytest.fixture
def on_stored(stored, tmp_path, command):
    """Runs a command on the stored rows with these lines of labels, and gives what it printed."""

    def with_labels(name, lines, *options, header="uri,label"):
        (tmp_path / "labels.csv").write_text("\n".join([header, *lines]))
        given = [name, tmp_path / "labels.csv", "--output", tmp_path / "out", *options]
        given += ["--results", stored[0] / "results", "--models", stored[0] / "bundle"]
        return command(*given)

    return with_labels


def genuine(rows, *more):
    return [",".join([row.uri, "genuine", *more]) for row in rows]


def test_labels_from_the_top_of_a_queue_move_no_threshold(stored, on_stored, tmp_path):
    rows = stored[1]
    top = sorted(rows, key=lambda row: -row.score)
    for unfair in (top[:20], top[:400], list({row.uri: row for row in top[:40] + rows[:400]}.values())):
        with pytest.raises(LabelsError, match=r"no fair sample: \d+ of the \d+ genuine uploads score above"):
            on_stored("calibrate", genuine(unfair), "--extrapolate")
    with pytest.raises(LabelsError, match="all 400 labels come from the queue"):
        on_stored("calibrate", genuine(rows[:400], "queue"), header="uri,label,sampling")
    with pytest.raises(LabelsError, match=r"(?s)speech: 20 genuine.*takes 299.*rate 0.143 or more.*--extrapolate"):
        on_stored("calibrate", genuine(rows[:20]))
    assert not (tmp_path / "out").exists()


def test_calibration_keeps_what_it_cannot_support_and_shows_the_change(stored, on_stored, tmp_path):
    rows = stored[1]
    queue = [row for row in rows[600:] if row.verdict == "flagged"]
    shown = on_stored("calibrate", genuine(rows[:600], "random") + genuine(queue, "queue"), header="uri,label,sampling")
    policy = Policy.from_json(load_bundle(str(tmp_path / "out")).policy)
    assert policy.detectors["face"] == POLICY.detectors["face"] and "face keeps its threshold: 6 genuine" in shown
    before, after = (sum(apply_policy(row, p).verdict == "flagged" for row in rows) for p in (POLICY, policy))
    assert 0 < after <= 20 < before
    assert shown.partition("2,000 stored uploads")[2].count(f"{before} to {after}") == 2  # speech, and overall


def test_evaluate_compares_bundles_on_one_screen_without_the_originals(stored, on_stored, tmp_path):
    folder, rows = stored
    lenient = Policy({name: replace(rules, threshold=100) for name, rules in POLICY.detectors.items()})
    save_bundle(replace(load_bundle(str(folder / "bundle")), policy=lenient.to_json()), str(tmp_path / "lenient"))
    lines = [f"{row.uri},{'fake' if row.score > 0.2 else 'real'},set {n % 40}" for n, row in enumerate(rows[:200])]
    flagged = sum(row.verdict == "flagged" for row in rows[:200])
    shown = on_stored("evaluate", lines, "--compare", tmp_path / "lenient", header="uri,label,dataset")
    assert f"Only A flags {flagged} forged and 0 genuine. Only B flags 0 forged" in shown
    assert json.loads((tmp_path / "out/compared/metrics.json").read_text())["metrics"][0]["recall"] == 0
    shown = on_stored("evaluate", lines, header="uri,label,dataset").splitlines()
    assert len(shown) <= 24 and max(map(len, shown[:-1])) <= 110


@pytest.mark.parametrize("line", ["/uploads/unknown,real,", "/uploads/1,real,other bytes"])
def test_a_label_without_a_row_or_an_original_is_named(line, on_stored):
    with pytest.raises(LabelsError, match=f"gone or changed, such as {line.split(',')[0]}"):
        on_stored("evaluate", ["/uploads/0,real,", line], header="uri,label,content_sha256")


def test_fine_tuning_one_detector_keeps_the_others(labels, work, tmp_path, scan, command):
    options = ["--models", "starter", "--branch", "face", "--effort", 0.001, "--held-out", 0.4]
    shown = command("train", labels, "--output", tmp_path / "bundle", "--work-dir", work, *options)
    starter, tuned = load_bundle(), load_bundle(str(tmp_path / "bundle"))
    assert {name for name in starter.weights if tuned.checksum(name) != starter.checksum(name)} == {
        "face_encoder",
        "face_track",
        "face_transformer",
    }
    assert " before, " in shown and "--branch face" in tuned.card and "Seed 0" in tuned.card
    clip = labels.with_name("0.mp4")
    score = scan(clip, detectors=["speech"], thorough=True).speech_score
    assert score and scan(clip, str(tmp_path / "bundle"), thorough=True).speech_score == score


@pytest.mark.parametrize("preset", ["gpu", "paper"])
def test_a_preset_trains_at_full_size_exports_and_scans(
    preset, labels, work, tmp_path, scan, talking_clip, monkeypatch
):
    monkeypatch.setattr(end_to_end, "TRACK_CROPS", 2)
    of, recipe = Recipe.of, replace(PRESETS[preset], effort=1e-4, pretrained=False)
    smaller = {
        FaceRecipe: {"batch": 2},
        LipRecipe: {"sequences": 30},
        SpeechRecipe: {"synthetic": {"world": 4, "griffin_lim": 4}},  # its other generators are large downloads
    }
    monkeypatch.setattr(Recipe, "of", lambda *given: replace(own := of(*given), **smaller.get(type(own), {})))
    examples = read_labels([labels])
    plan = TrainingPlan(examples[:-2], examples[-2:], recipe, None, Workspace(work), 0)
    bundle, _ = train_bundle(plan, None if preset == "gpu" else ["face", "speech", "lip"])
    save_bundle(bundle, str(tmp_path / "bundle"))
    record = scan(talking_clip, str(tmp_path / "bundle"))
    assert {"face_gru", "speech_cnn", "lip_sync", "lip_look", "lip_emotion", "lip_method_tool0"} <= {
        signal.name for signal in record.signals
    }
    assert ("face_transformer_decoded" in {signal.name for signal in record.signals}) == (preset == "gpu")
    assert set(bundle.policy) == (set(load_bundle().policy) if preset == "gpu" else {"face", "speech", "lip"})
    # One held-out upload is too few to trust any threshold.
    assert (record.face_score, record.speech_score, record.lip_score) == (None, None, None)
    assert {a.branch for a in record.abstentions if a.reason == "cannot_flag"} == {"face", "speech", "lip"}
