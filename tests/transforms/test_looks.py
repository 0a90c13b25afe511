"""First and close looks, through a detector whose signal is the picture's brightness."""

from dataclasses import replace

import numpy as np
import pytest

from deepsift.training.fitting import fit_detector
from deepsift.transforms import score_file
from deepsift.transforms.bundles import load_bundle, save_bundle
from deepsift.transforms.common.record import CLOSE, FIRST, Abstention, Look, Span
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.detectors import interface
from deepsift.transforms.detectors.attention import Attention
from deepsift.transforms.detectors.interface import Detector, Findings, FirstLook
from deepsift.transforms.scanner import Scanner
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.verdicts.fusion import apply_policy, is_unsettled
from deepsift.transforms.verdicts.policy import DetectorPolicy, Policy, Rule
from deepsift.transforms.work import ScanSettings
from tests import media
from tests.records import POLICY, record, spans

FPS = 5
RULES = DetectorPolicy({"bright": Rule({"light": 1.0}, centre=0, spread=1)}, 3.0, 2.0)


def light(scene):
    return (scene.luma((0, 0, 8, 8)).mean() - 100) / 20


class Glimpse(FirstLook):
    def on_frame(self, scene):
        self.logit = light(scene)

    def finish(self):
        return {None: signals_from(light=self.logit)}


@pytest.fixture(scope="module")
def scanner(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interface, "_classes", interface.known_detectors())

        class Light(Detector):
            branch = "light"

            def __init__(self, models, settings):
                super().__init__(models, settings)
                self.logits = {}

            def first_look(self):
                return Glimpse(self)

            def on_frame(self, scene):
                self.logits.setdefault(scene.seconds // 4 * 4, []).append(light(scene))

            def finish(self, perceived):
                found = self.logits.items()
                return Findings([Span("light", None, at, at + 4, signals_from(light=np.mean(x))) for at, x in found])

        folder = str(tmp_path_factory.mktemp("bundle"))
        policy = Policy({"light": RULES, "speech": POLICY.detectors["speech"]}).to_json()
        save_bundle(replace(load_bundle(), weights={}, pretrained={}, policy=policy), folder)
        yield Scanner(ScanSettings(folder, detectors=("light",), concurrent_scans=1))


def upload_with(path, levels):
    frames = [np.full((16, 16, 3), level, np.uint8) for level in levels]

    def configure(stream):
        stream.options = {"preset": "ultrafast", "x264-params": "keyint=20:scenecut=0"}

    return Upload.at(str(media.write(path, frames, fps=FPS, configure=configure)))


def seconds_of(row, kind):
    return sum(look.end_seconds - look.start_seconds for look in row.looks if look.look == kind)


def test_ten_forged_seconds_in_ten_minutes_get_the_thorough_verdict(scanner, tmp_path):
    levels = np.full(600 * FPS, 100)
    levels[317 * FPS : 327 * FPS] = 240
    row = scanner.scan(upload_with(tmp_path / "a.mp4", levels))
    assert [(segment.start_seconds, segment.end_seconds) for segment in row.segments] == [(316, 328)]
    assert row.verdict == "flagged" and row.looks == [Look("light", CLOSE, 0, pytest.approx(600))]


def test_a_thorough_row_settles_a_default_scan_and_not_the_reverse(scanner, tmp_path):
    upload = upload_with(tmp_path / "a.mp4", [100] * 3 * FPS)
    row, thorough = scanner.scan(upload), scanner.thorough().scan(upload)
    assert [look.look for look in thorough.looks] == [CLOSE]
    assert scanner.work.is_settled(upload, {thorough.scan_id})
    assert not scanner.thorough().work.is_settled(upload, {row.scan_id})


def test_a_genuine_upload_is_looked_at_in_part_and_says_where(scanner, tmp_path):
    levels = np.full(240 * FPS, 100)
    levels[100 * FPS : 110 * FPS] = 160  # past the gate, and well short of the threshold
    upload = upload_with(tmp_path / "a.mp4", levels)
    row = scanner.scan(upload)
    assert (row.verdict, row.duration_seconds) == ("not_flagged", pytest.approx(240))
    assert 15 < seconds_of(row, FIRST) < 30 and 14 < seconds_of(row, CLOSE) < 45
    assert any(look.look == CLOSE and look.start_seconds < 101 < 109 < look.end_seconds for look in row.looks)
    assert scanner.scan(upload).looks == row.looks


def test_a_forgery_that_avoids_the_bursts_is_met_by_a_random_look(scanner, tmp_path):
    plain = scanner.scan(upload_with(tmp_path / "a.mp4", [100] * 120 * FPS))
    levels = [100 if number < 8 * FPS or number % 20 < 3 else 255 for number in range(120 * FPS)]
    assert seconds_of(plain, CLOSE) == pytest.approx(4)
    assert scanner.scan(upload_with(tmp_path / "b.mp4", levels)).verdict == "flagged"


def test_the_draws_follow_the_secret():
    drawn = [[at for at in range(0, 1200, 4) if Attention(RULES, (), key).is_drawn(at)] for key in (b"a", b"a", b"b")]
    assert drawn[0] == drawn[1] != drawn[2]
    assert [at // 120 for at in drawn[2]] == list(range(10))


def first_looks(logits):
    return [replace(span, look=FIRST) for span in spans("face", logits, 0)]


def test_a_first_look_never_flags_and_a_lowered_threshold_asks_for_a_close_one():
    row = record(spans=first_looks([0.7, 0.7]), looks=[Look("face", FIRST, 0, 8)])
    lowered = Policy({"face": replace(POLICY.detectors["face"], threshold=0.5)})
    before, after = apply_policy(row, POLICY), apply_policy(row, lowered)
    assert before.verdict == "not_flagged" and before.score > 0
    assert (after.verdict, after.score) == ("inconclusive", None)
    assert after.abstentions == [Abstention("face", "needs_close_look")]
    assert apply_policy(after, POLICY) == before


def test_a_long_track_that_is_faintly_suspect_is_sampled_and_then_settled_by_the_samples():
    rules, bursts = POLICY.detectors["face"], first_looks([1.0] * 60)
    assert len(Attention(rules).deserving(bursts, in_bursts=True)) == 3
    for logit, expected in ((1.0, False), (2.6, True)):
        mixed = [spans("face", [logit] * 60, 0)[at] if at % 20 < 2 else span for at, span in enumerate(bursts)]
        assert is_unsettled("face", mixed, [Look("face", FIRST, 0, 1)], rules) == expected


def test_a_gate_moves_with_the_threshold_and_opens_for_a_rule_that_it_cannot_see():
    rules, (span,) = POLICY.detectors["face"], first_looks([0.5])
    assert not Attention(rules).deserving([span])
    assert Attention(replace(rules, threshold=1)).deserving([span]) == [span]
    assert Attention(rules, ("face_signal",)).deserving([span]) == [span]


def test_first_looks_move_only_the_threshold():
    logits = np.random.default_rng(0).normal(size=400)
    rules = POLICY.detectors["face"]
    close = [spans("face", [logit], 0) for logit in logits]
    mixed = [own if logit > 0.9 else first_looks([logit - 0.5]) for own, logit in zip(close, logits, strict=True)]
    fitted = fit_detector(rules, mixed, 0.01, {})
    assert fitted.by_reason == rules.by_reason
    assert np.mean(logits >= fitted.threshold) == pytest.approx(0.01, abs=0.003)


def test_the_shipped_detectors_rank_a_speaker_from_bursts(tmp_path, monkeypatch):
    def only_generated(_, found, **__):
        return [span for span in found if span.branch == "generated"]

    monkeypatch.setattr(Attention, "deserving", only_generated)
    monkeypatch.setattr(Attention, "is_drawn", lambda _, seconds: seconds == 8)
    monkeypatch.setattr("deepsift.transforms.detectors.analysis.is_unsettled", lambda *_: False)
    sound = np.tile(media.speech(2), 7)
    frames = media.talking_face(media.speech(2)) * 7
    row = score_file(media.write(tmp_path / "a.mp4", frames, sound), detectors=["face", "lip", "generated"])
    (face,) = row.faces  # the same in both looks
    assert face.start_seconds < 0.2 and face.end_seconds > 11.5
    for detector in ("face", "lip"):
        own = [span for span in row.spans if span.branch == detector]
        assert {(span.look, span.track) for span in own} == {(FIRST, 0), (CLOSE, 0)}
    looks = [(look.look, round(look.start_seconds)) for look in row.looks if look.branch == "face"]
    assert looks == [(FIRST, 0), (FIRST, 2), (FIRST, 5), (CLOSE, 8)]
    assert [look for look in row.looks if look.branch == "generated"] == [
        Look("generated", CLOSE, 0, pytest.approx(14))
    ]
