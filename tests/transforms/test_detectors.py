"""A detector that only this file knows reaches the record, the metrics and the report."""

import hashlib
import inspect
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

from deepsift.pipelines.report.page import render_report
from deepsift.serving.backend import InProcessBackend
from deepsift.serving.bundle import Bundle
from deepsift.training.labels import Example
from deepsift.training.metrics import measure, slices
from deepsift.transforms import score_file
from deepsift.transforms.bundles import load_bundle, save_bundle
from deepsift.transforms.detectors.interface import Detector, Explanation, Findings
from deepsift.transforms.media.decoder import Media
from deepsift.transforms.media.lazy_image import shrunk
from deepsift.transforms.results.record import Fact, Span
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.scanner import Scanner
from deepsift.transforms.signals import signals_from
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.work import ScanSettings, UnknownDetectorError, Work
from tests import media


class GlareDetector(Detector):
    branch = "glare"
    explanation = Explanation("the picture is blindingly bright", "Snow and slides are bright too.")
    reasons: ClassVar = {"too_bright": explanation}
    signals: ClassVar = {"glare_level": "Mean brightness of the sampled frames"}
    facts: ClassVar = {"frames_measured": "How many frames were measured"}

    def __init__(self, models, settings):
        super().__init__(models, settings)
        self.levels = []

    def on_frame(self, scene):
        if scene.is_sampled:
            self.levels.append(shrunk(scene.picture, (32, 32)).mean())

    def finish(self, perceived):
        if not self.levels:
            return Findings(abstentions=self.abstain(perceived.why_no_picture))
        signals = signals_from(glare_level=(np.mean(self.levels) - 128) / 32)
        span = Span(self.branch, None, 0, perceived.video_seconds, signals)
        return Findings([span], facts=[Fact("frames_measured", str(len(self.levels)))])


POLICY = {"glare": {"cues": {"too_bright": {"weights": {"glare_level": 1}}}, "threshold": 2, "slope": 2}}


def test_a_new_detector_needs_no_other_change(tmp_path):
    save_bundle(Bundle(policy=POLICY), bundle := str(tmp_path / "bundle"))
    clips = [
        media.write(tmp_path / f"{level}.mp4", [np.full((64, 64, 3), level, np.uint8)] * 100) for level in (250, 90)
    ]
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


def test_the_manual_shows_this_detector():
    manual = (Path(__file__).parents[2] / "docs" / "detectors.md").read_text(encoding="utf-8")
    assert inspect.getsource(GlareDetector) in manual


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
    assert record.abstentions[0].reason == "no_face" and ran == {"speech_encoder"}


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
