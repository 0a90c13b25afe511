"""A detector that only its own folders know is trained, and reaches the record, the metrics and the report."""

import hashlib
import importlib
import inspect
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from deepsift.pipelines.arguments import build_parser
from deepsift.pipelines.commands import learning
from deepsift.pipelines.report.page import render_report
from deepsift.serving import pretrained
from deepsift.serving.backend import InProcessBackend
from deepsift.serving.errors import ModelError
from deepsift.serving.networks.catalogue import to_network
from deepsift.serving.triton.repository import repository_files
from deepsift.training.labels import Example
from deepsift.training.metrics import measure, slices
from deepsift.transforms import score_file
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.detectors import interface
from deepsift.transforms.jobs.costs import estimate
from deepsift.transforms.media.decoder import Media
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.scanner import Scanner
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.work import ScanSettings, UnknownDetectorError, Work, model_version, model_versions
from tests import media

GLARE = Path(__file__).parents[1] / "glare"


@pytest.fixture(scope="module")
def glare():
    """The three folders of tests/glare, as if they had been copied into the source."""
    packages = ["transforms.detectors", "serving.networks", "training"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interface, "_classes", interface.known_detectors())
        for name in packages:
            package = importlib.import_module(f"deepsift.{name}")
            patch.setattr(package, "__path__", [*package.__path__, str(GLARE / name.replace(".", "/"))])
        yield interface.detector_named("glare")


def flat_clip(path, level, frames=1):
    return media.write(path, [np.full((64, 64, 3), level, np.uint8)] * frames)


@pytest.fixture(scope="module")
def bundle(glare, tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("glare"), ["path,label,group"]
    for group in range(16):
        for label, level in (("real", 88 + group % 4), ("fake", 220 + 2 * group)):
            lines.append(f"{flat_clip(folder / f'{label}{group}.mp4', level).name},{label},{group}")
    (folder / "labels.csv").write_text("\n".join(lines))
    given = ["train", folder / "labels.csv", "--branch", "glare", "--held-out", 0.5, "--output", folder / "bundle"]
    learning.train(build_parser().parse_args(list(map(str, given))))
    return str(folder / "bundle")


def test_a_new_detector_needs_no_other_change(bundle, tmp_path):
    assert "glare: held-out AUC 1.0" in load_bundle(bundle).card
    clips = [flat_clip(tmp_path / f"{level}.mp4", level, 100) for level in (250, 90)]
    bright, dim = (score_file(clip, bundle) for clip in clips)
    assert (bright.verdict, bright.reasons, dim.verdict) == ("flagged", ["too_bright"], "not_flagged")
    assert [(entry.branch, entry.judged_seconds) for entry in bright.scores] == [("glare", pytest.approx(4))]
    assert (bright.fact("frames_measured"), bright.media_type) == ("10", "video")
    assert bright.content_sha256 == hashlib.sha256(clips[0].read_bytes()).hexdigest()

    labelled = [(Example(Path(row.uri), row is bright, row.uri), row) for row in (bright, dim)]
    assert {part.score: measure(part.judged)["auc"] for part in slices(labelled)} == dict.fromkeys(
        ["overall", "glare", "glare_level"], 1
    )

    write_records(results := str(tmp_path / "results"), [bright, dim])
    page = render_report(results, bundle, 5, images=True)
    for words in ("because the picture is blindingly bright", "Snow and slides", "Mean brightness", "How many frames"):
        assert words in page


def test_its_network_is_restored_served_and_costed(bundle):
    loaded = load_bundle(bundle)
    assert (to_network(loaded.weights["glare_meter"]).logit.weight > 0).all()
    (config,) = [content for name, content in repository_files(loaded) if name.endswith("config.pbtxt")]
    assert b"glare_meter" in config and b"TYPE_UINT8" in config
    cost = estimate([Upload.at(str(media.SAMPLE))], Work.of(ScanSettings(bundle), loaded))
    assert 0.5 < cost.core_seconds / cost.media_seconds < 0.6


def test_its_preprocessing_version_concerns_only_its_bundles(glare, bundle, monkeypatch):
    ours, starter = load_bundle(bundle), load_bundle()
    before = model_version(ours), model_versions(starter)
    monkeypatch.setattr(glare, "preprocessing_version", 1)
    assert model_version(ours) != before[0] and {before[0], model_version(ours)} <= set(model_versions(ours))
    assert model_versions(starter) == before[1]


def test_a_pretrained_encoder_is_converted_by_its_own_module(glare, tmp_path, monkeypatch):
    (tmp_path / "published").write_bytes(b"weights")
    monkeypatch.setenv("DEEPSIFT_CACHE", str(tmp_path))
    monkeypatch.setattr(pretrained, "download", lambda source: tmp_path / "published")
    meter = importlib.import_module("deepsift.serving.networks.glare.meter")
    monkeypatch.setattr(meter, "CONVERSIONS", {"glare-1": shutil.copy}, raising=False)
    assert pretrained.converted(pretrained.Pretrained("owner/name", "0", "glare-1")).read_bytes() == b"weights"
    with pytest.raises(ModelError, match="does not know the conversion glare-2"):
        pretrained.converted(pretrained.Pretrained("owner/name", "0", "glare-2"))


def test_the_manual_shows_this_detector(glare):
    manual = (Path(__file__).parents[2] / "docs" / "detectors.md").read_text(encoding="utf-8")
    assert inspect.getsource(glare) in manual


def test_a_scan_of_sound_decodes_no_picture(talking_clip, scan, monkeypatch):
    full = scan(talking_clip)
    monkeypatch.delattr(Media, "frames")
    narrow = scan(talking_clip, detectors=["speech"])
    assert [entry.branch for entry in narrow.scores] == ["speech"] and narrow.speech_score == full.speech_score
    assert (narrow.scope, full.scope) == ("detectors=speech", None)


def test_no_lip_model_runs_without_a_face(tmp_path, scan, monkeypatch):
    ran, run = set(), InProcessBackend.run
    monkeypatch.setattr(
        InProcessBackend, "run", lambda self, name, **inputs: ran.add(name) or run(self, name, **inputs)
    )
    monkeypatch.delattr("deepsift.transforms.perception.speech.listener.find_phones")
    record = scan(media.write(tmp_path / "a.mp4", media.pattern(3), media.speech(3)), detectors="lip")
    assert record.abstentions[0].reason == "no_face" and ran <= {"speech_encoder"}


def test_a_row_settles_only_the_work_that_it_covers(talking_clip):
    upload, full = Upload.at(str(talking_clip)), ScanSettings(detectors=None)
    narrow = replace(full, detectors=("provenance",))
    quick = replace(full, limits=replace(full.limits, duration_seconds=1))
    ids = {settings: {Scanner(settings).scan(upload).scan_id} for settings in (full, narrow, quick)}
    settled = [[Work.of(asked, load_bundle()).is_settled(upload, stored) for stored in ids.values()] for asked in ids]
    assert settled == [[True, False, False], [True, True, False], [True, False, True]]


def test_an_unknown_detector_is_named():
    with pytest.raises(UnknownDetectorError, match=r"no detector 'voice'; choose among .*speech"):
        score_file(media.SAMPLE, detectors=["voice"])
