from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepsift.serving.errors import ModelError
from deepsift.transforms.common.record import Abstention, Box, FaceTrack, Span, from_table, to_table
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import DetectorPolicy, Policy, Rule
from tests.records import POLICY, record, spans

FACE = FaceTrack(0, 4, Box(0, 0, 9, 9))


def judged(spans, faces=0):
    return apply_policy(record(spans=spans, faces=[FACE] * faces), POLICY)


def test_nothing_to_judge_is_null_and_inconclusive():
    row = judged([])
    assert (row.verdict, row.score, row.face_score, row.speech_score, row.lip_score) == ("inconclusive", *[None] * 4)


def test_the_threshold_is_at_one_half():
    assert judged(spans("speech", [2.5])).score == pytest.approx(0.5)
    assert [judged(spans("speech", [logit])).verdict for logit in (2.49, 2.51)] == ["not_flagged", "flagged"]


def test_a_genuine_voice_does_not_excuse_a_swapped_face():
    row = judged(spans("face", [4], track=0) + spans("speech", [-20]), faces=1)
    assert row.verdict == "flagged" and row.score == row.face_score and row.lip_score is None


def test_bystanders_do_not_dilute_a_forged_track():
    row = judged(
        [span for track in range(30) for span in spans("face", [5 if track == 7 else -3] * 3, track)], faces=30
    )
    assert [track for track, face in enumerate(row.faces) if face.score >= 0.5] == [7]


def test_ten_forged_seconds_show_in_ten_minutes():
    logits = np.random.default_rng(0).normal(size=150)
    logits[70:73] = [5, 6, 3]
    row = judged(spans("speech", logits))
    assert [(segment.start_seconds, segment.end_seconds) for segment in row.segments] == [(280, 292)]
    assert row.segments[0].score == row.score > 0.5


@pytest.mark.parametrize(("tracks", "length"), [(1, 150), (40, 1)])
def test_long_and_crowded_uploads_keep_the_false_alarm_rate(tracks, length):
    """The worst case: every eight seconds and every face is a fresh draw from the genuine uploads."""
    rng = np.random.default_rng(1)
    uploads = [
        [span for track in range(tracks) for span in spans("face", rng.normal(size=length).repeat(2)[:length], track)]
        for _ in range(300)
    ]
    assert np.mean([judged(upload, tracks).verdict == "flagged" for upload in uploads]) <= 0.015  # one span: 0.006


def test_a_missing_signal_counts_as_a_typical_genuine_one():
    rule = Rule({"x": 3, "y": 1, "z": 0}, centre=-2.5, spread=2, typical={"x": -3, "y": -1})

    def strength(**logits):
        return rule.strength(Span("lip", None, 0, 4, signals_from(**logits)))

    assert [strength(x=1, y=3, z=9), strength(y=-1), strength(y=7)] == pytest.approx([2, 0, 1])
    assert DetectorPolicy({"only": rule}, 2, 2).evidence(Span("lip", None, 0, 4, signals_from(z=9)), rule) is None


def test_a_score_does_not_jump_when_all_signals_of_one_rule_are_withheld():
    by_reason = {"kept": Rule({"x": 1}, margin=2, typical={"x": 0}), "withheld": Rule({"y": 1}, typical={"y": 0})}
    policy = Policy({"face": DetectorPolicy(by_reason, 2.5, 2)})
    whole, part = (
        apply_policy(record(spans=[Span("face", None, 0, 4, signals_from(**logits))]), policy)
        for logits in ({"x": 0, "y": 0}, {"x": 0})
    )
    assert part.score == whole.score


def test_pauses_are_no_evidence():
    (brief,), (with_pauses,) = (
        [replace(spans("speech", [4])[0], judged_seconds=0.75, end_seconds=end)] for end in (1, 9)
    )
    assert judged([brief]).score == judged([with_pauses]).score == pytest.approx(judged(spans("speech", [2])).score)


def test_reasons_name_the_rules_that_flag_and_a_rule_may_only_raise_the_score():
    by_reason = {"a": Rule({"x": 1}), "b": Rule({"y": 1}), "dub": Rule({"z": 1}, flags=False)}

    def row(**logits):
        span = Span("lip", None, 0, 4, signals_from(**logits))
        return apply_policy(record(spans=[span]), Policy({"lip": DetectorPolicy(by_reason, 2.5, 2)}))

    assert row(x=3, y=5, z=9).reasons == ["b", "a"]
    dubbed = row(x=0, y=0, z=9)
    assert (dubbed.verdict, dubbed.reasons) == ("not_flagged", []) and dubbed.score > 10 * row(x=0, y=0, z=0).score


def test_stills_have_their_own_threshold_or_are_not_judged():
    still = record(media_type="image", spans=[Span("face", None, 0, 0, signals_from(face_signal=4))])
    assert apply_policy(still, POLICY).verdict == "inconclusive"
    rules = POLICY.detectors["face"]
    policy = Policy({"face": replace(rules, image=replace(rules, threshold=4, full_seconds=0))})
    assert apply_policy(still, policy).score == pytest.approx(0.5)


@pytest.mark.parametrize(
    "rules",
    [
        DetectorPolicy({"a": Rule({"speech_signal": 1}, flags=False)}, 2.5, 2),
        DetectorPolicy({"a": Rule({"speech_signal": 0})}, 2.5, 2),
        DetectorPolicy({"a": Rule({"speech_signal": 1}, margin=1e9)}, 2.5, 2),
        DetectorPolicy({"a": Rule({"speech_signal": 1})}, np.inf, 2),
        DetectorPolicy({}, 2.5, 2),
    ],
)
def test_a_detector_that_cannot_flag_abstains_until_a_policy_lets_it(rules):
    row = apply_policy(record(spans=spans("speech", [9])), Policy({"speech": rules}))
    assert (row.verdict, row.scores, row.abstentions) == ("inconclusive", [], [Abstention("speech", "cannot_flag")])
    rescored = apply_policy(row, POLICY)
    assert (rescored.verdict, rescored.abstentions) == ("flagged", [])


def test_a_policy_that_holds_nan_is_refused():
    with pytest.raises(ModelError, match="NaN"):
        Policy.from_json(Policy({"speech": DetectorPolicy({"a": Rule({"x": 1}, centre=np.nan)}, 2.5, 2)}).to_json())


@given(st.lists(st.floats(-50, 50), max_size=20), st.lists(st.floats(-50, 50), max_size=20), st.floats(-5, 5))
def test_a_stored_row_rescores_as_a_fresh_one(face, speech, threshold):
    other = Policy({name: replace(rules, threshold=threshold) for name, rules in POLICY.detectors.items()})
    fresh = record(spans=spans("face", face, 0) + spans("speech", speech), faces=[FACE])
    (stored,) = from_table(to_table([apply_policy(fresh, POLICY)]))
    row = apply_policy(stored, other)
    assert row == apply_policy(fresh, other)
    assert bool(row.segments) == (row.verdict == "flagged")
    assert row.score is None or 0 < row.score < 1
