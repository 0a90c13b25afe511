"""Metrics and calibration, on scores whose truth is known."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from deepsift.training.calibration import calibrate, cross_validate, targets_of
from deepsift.training.changes import describe_changes
from deepsift.training.labels import Example, LabelsError
from deepsift.training.metrics import Scores, measure, slices, weighted_auc
from deepsift.training.refusals import require_fair_sample
from deepsift.training.tails import threshold_for
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.record import Abstention, Box, FaceTrack, Span
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.detectors.interface import detector_named
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import DetectorPolicy, Policy, Rule
from tests.records import POLICY, record, spans


def scanned(logits, is_fake=False, **labels):
    return [
        (
            Example(Path(), is_fake, f"{is_fake}{number}", **labels),
            apply_policy(record(spans=spans("speech", [logit])), POLICY),
        )
        for number, logit in enumerate(logits)
    ]


def test_figures_of_a_worked_example():
    figures = measure(
        Scores(np.array([0, 0, 0, 0, 1, 1], bool), np.array([0.1, 0.2, 0.3, 0.6, 0.4, 0.9]), np.arange(6))
    )
    wanted = {
        "auc": 7 / 8,
        "recall": 1 / 2,
        "false_alarm_rate": 1 / 4,
        "precision": 1 / 2,
        "accuracy": 4 / 6,
        "eer": 1 / 4,
        "recall_at_1_percent": 1 / 2,
    }
    assert {name: figures[name] for name in wanted} == pytest.approx(wanted)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(1, 3)), max_size=20))
def test_the_resampled_auc_is_scikit_learns(rows):
    is_fake, scores, weights = map(np.array, zip((False, 2, 1), (True, 2, 1), *rows, strict=True))
    assert weighted_auc(is_fake, scores, weights[None])[0] == pytest.approx(
        roc_auc_score(is_fake, scores, sample_weight=weights)
    )


def test_copies_within_a_group_do_not_narrow_the_interval():
    is_fake = np.arange(40) % 2 == 1
    alone = Scores(is_fake, stats.norm.cdf(np.random.default_rng(0).normal(size=40) + is_fake), np.arange(40))
    copied = Scores(*(np.repeat(column, 10) for column in vars(alone).values()))
    assert measure(copied)["auc_interval"] == pytest.approx(measure(alone)["auc_interval"])


def test_no_false_alarm_in_a_few_is_not_certainty():
    assert measure(Scores(np.zeros(20, bool), np.full(20, 0.1), np.arange(20)))[
        "false_alarm_rate_interval"
    ] == pytest.approx((0, 0.168), abs=1e-3)


def test_slices_count_abstentions_and_untouched_detectors():
    rows = (
        scanned([0, 1], dataset="a")
        + scanned([5], True, dataset="a", method="tts")
        + scanned([0], True, dataset="b", untouched=("speech",))
    )
    rows += [(Example(Path(), True, "x"), record(status="failed")), (Example(Path(), True, "y"), record())]
    parts = {(part.score, part.value): part for part in slices(rows)}
    assert [
        parts[key].judged.is_fake.tolist() for key in [("overall", "all"), ("speech", "all"), ("speech", "tts")]
    ] == [[0, 0, 1, 1], [0, 0, 1, 0], [1, 0, 0]]
    assert (parts["speech", "all"].abstained, parts["speech", "all"].failed) == (1, 1)


def test_a_forgery_that_nothing_judged_is_a_miss():
    silent = record(abstentions=[Abstention("speech", "no_audio")])
    rows = scanned([0, 1]) + scanned([9], True)
    rows += [(Example(Path(), True, str(n)), row) for n, row in enumerate([record(status="failed"), record(), silent])]
    figures = {part.score: measure(part.judged) for part in slices(rows)}
    wanted = {"fake": 4, "unjudged_fake": 3, "recall": 1 / 4, "recall_at_1_percent": 1 / 4, "accuracy": 3 / 6, "auc": 1}
    assert {name: figures["overall"][name] for name in wanted} == wanted
    assert figures["speech"]["recall"] == 1 / 3  # an upload without sound cannot have forged speech
    assert measure(next(slices(rows[3:])).judged)["recall"] == 0


def test_the_count_that_a_rate_needs_takes_no_extrapolation():
    target = targets_of(POLICY, [], 0.01)[0]
    assert target.needed == 299
    assert threshold_for(np.arange(299.0), target.rate) == pytest.approx(298)


@pytest.mark.parametrize("count", [30, 2000])
def test_a_threshold_holds_its_rate_on_new_uploads(count):
    rng = np.random.default_rng(0)
    rates = [stats.norm.sf(threshold_for(rng.normal(size=count), 0.01)) for _ in range(300)]
    assert 0.003 < np.mean(rates) < 0.013


def test_an_extrapolated_threshold_allows_for_a_heavy_tail():
    rng = np.random.default_rng(0)
    assert np.mean([stats.laplace.sf(threshold_for(rng.laplace(size=150), 0.002)) for _ in range(300)]) < 0.0033


def test_genuine_uploads_alone_set_a_threshold_and_too_few_are_named():
    rows = scanned(np.random.default_rng(0).normal(7, 3, 200))  # nearly all flagged before
    fitted = calibrate(POLICY, rows, 0.01)
    assert not any(apply_policy(row, fitted.policy).verdict == "flagged" for _, row in rows)
    assert np.mean([row.verdict == "flagged" for _, row in cross_validate(POLICY, rows, 0.01)]) <= 0.01
    assert fitted.policy.detectors["face"] == POLICY.detectors["face"]
    assert any("speech: 200 genuine uploads are too few" in note for note in fitted.notes)


def test_fusion_moves_to_the_signal_that_helps():
    rng, policy = (
        np.random.default_rng(0),
        Policy({"speech": DetectorPolicy({"only": Rule({"useless": 1, "telling": 0})}, 2, 2)}),
    )
    rows = [
        (
            Example(Path(), is_fake, str(n)),
            record(
                spans=[Span("speech", None, 0, 4, signals_from(useless=rng.normal(), telling=rng.normal(3 * is_fake)))]
            ),
        )
        for n, is_fake in enumerate([False, True] * 100)
    ]
    assert calibrate(policy, rows, 0.1).policy.detectors["speech"].by_reason["only"].weights["telling"] > 0.8
    kept = calibrate(policy, rows, 0.1, keep_weights=True).policy.detectors["speech"]
    assert kept.by_reason["only"].weights == {"useless": 1, "telling": 0} and kept.threshold != 2


def test_a_signal_that_few_uploads_have_does_not_stop_the_others_from_being_weighed():
    rng, weights = np.random.default_rng(0), {"useless": 1, "telling": 0, "rare": 1}
    rows = []
    for number, is_fake in enumerate([False, True] * 100):
        logits = {"useless": rng.normal(), "telling": rng.normal(3 * is_fake)} | ({"rare": 0} if number < 10 else {})
        rows.append(
            (Example(Path(), is_fake, str(number)), record(spans=[Span("face", 0, 0, 4, signals_from(**logits))]))
        )
    fitted = calibrate(Policy({"face": DetectorPolicy({"only": Rule(weights)}, 2, 2)}), rows, 0.1).policy
    weights = fitted.detectors["face"].by_reason["only"].weights
    assert weights["telling"] > 0.8 and weights["rare"] == 0


def genuine_faces(uploads, **columns):
    """Each upload is the logits of one span."""
    return [
        (
            Example(Path(), False, str(number)),
            record(spans=[Span("face", 0, 0, 4, signals_from(**logits))], media_type="video", **columns),
        )
        for number, logits in enumerate(uploads)
    ]


def flagged_share(rows, policy, reason=None):
    found = [apply_policy(row, policy).reasons for _, row in rows]
    return np.mean([reason in reasons if reason else bool(reasons) for reasons in found])


def test_a_reason_with_a_long_tail_does_not_raise_the_threshold_of_another():
    rng, policy = np.random.default_rng(0), Policy({"face": DetectorPolicy({n: Rule({n: 1}) for n in "ab"}, 2, 2)})
    rows, fresh = (genuine_faces({"a": rng.normal(), "b": rng.exponential() ** 1.5} for _ in range(2000)) for _ in "12")
    fitted = calibrate(policy, rows, 0.04).policy
    assert [flagged_share(fresh, fitted, reason) for reason in "ab"] == pytest.approx([0.02, 0.02], abs=0.012)


def test_detectors_with_different_tails_give_a_high_genuine_upload_one_score():
    rng, rows = np.random.default_rng(0), []
    for number in range(1000):
        judged = spans("face", [rng.exponential() ** 2]) + spans("speech", [rng.normal()])
        rows.append((Example(Path(), False, str(number)), record(spans=judged)))
    fitted = calibrate(POLICY, rows, 0.03).policy
    scored = [apply_policy(row, fitted) for _, row in rows]
    high = np.quantile([(row.face_score, row.speech_score) for row in scored], 0.9, axis=0)
    assert high == pytest.approx(0.03, abs=0.003)


def test_a_score_does_not_follow_the_size_of_the_face():
    """Small faces lack close-ups, and score lower in the rest."""
    rng, policy = (
        np.random.default_rng(0),
        Policy({"face": DetectorPolicy({"only": Rule({"whole": 1, "near": 1})}, 2, 2)}),
    )
    small = genuine_faces({"whole": rng.normal(-2)} for _ in range(300))
    large = genuine_faces({"whole": rng.normal(), "near": rng.normal()} for _ in range(300))
    fitted = calibrate(policy, small + large, 0.05).policy
    of_small, of_large = ([apply_policy(row, fitted).score for _, row in rows] for rows in (small, large))
    assert stats.mannwhitneyu(of_small, of_large).statistic / 300**2 == pytest.approx(0.5, abs=0.03)


def test_no_kind_of_upload_bears_all_the_false_alarms():
    rng, policy = np.random.default_rng(0), Policy({"face": POLICY.detectors["face"]})
    small, large = (
        genuine_faces([{"face_signal": logit} for logit in logits], faces=[FaceTrack(0, 4, Box(0, 0, side, side))])
        for side, logits in ((100, rng.normal(size=900)), (400, rng.normal(2, size=100)))
    )
    assert 0 < flagged_share(large, calibrate(policy, small + large, 0.02).policy) <= 0.04


def test_a_crowd_of_different_people_keeps_the_rate_under_a_heavy_tail():
    rng = np.random.default_rng(0)
    rows = genuine_faces({"face_signal": logit} for logit in rng.laplace(size=3000))
    fitted = calibrate(Policy({"face": POLICY.detectors["face"]}), rows, 0.02).policy
    crowds = [
        (None, record(spans=[spans("face", [logit], track)[0] for track, logit in enumerate(rng.laplace(size=40))]))
        for _ in range(300)
    ]
    assert flagged_share(crowds, fitted) <= 0.04


def test_calibration_keeps_the_starters_floors_and_repeats_itself():
    rng, starter = np.random.default_rng(0), Policy.from_json(load_bundle().policy)
    rows = []
    for number in range(100):
        judged = [
            Span(branch, None, 0, 4, signals_from(**{name: rng.normal(0, 0.1) for name in names}))
            for branch, names in (("speech", ["speech_comb"]), ("generated", ["generated_lattice_16"]))
        ]
        rows.append((Example(Path(), False, str(number)), record(spans=judged, media_type="video")))
    fitted = calibrate(starter, rows, 0.01).policy
    for branch, reason in (("speech", "vocoder_comb"), ("generated", "decoder_lattice")):
        rules, rule = fitted.detectors[branch], fitted.detectors[branch].by_reason[reason]
        lowest = rule.centre + rule.spread * (rules.threshold + rule.margin)
        assert lowest == pytest.approx(detector_named(branch).floors[reason])
    assert calibrate(fitted, rows, 0.01).policy.detectors["speech"].threshold == pytest.approx(
        fitted.detectors["speech"].threshold
    )


def test_flagged_genuine_uploads_are_refused_where_nothing_shows_them_to_be_typical():
    top = scanned(np.linspace(3, 20, 20))
    with pytest.raises(LabelsError, match="20 of the 20 genuine uploads are flagged"):
        require_fair_sample(top, [])
    require_fair_sample(top, [row for _, row in scanned(np.linspace(3, 20, 50))])
    require_fair_sample(scanned(np.linspace(3, 20, 20), sampling="random"), [])


def test_a_detector_that_falls_silent_is_named():
    rows = [row for _, row in scanned([0, 5, 6])]
    deaf = Policy({**POLICY.detectors, "speech": replace(POLICY.detectors["speech"], threshold=19.8)})
    shown = describe_changes(POLICY, deaf, rows)
    assert "2.50 to 19.80" in shown and "speech flagged 2 of these uploads, and would now flag none" in shown
