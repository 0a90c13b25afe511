"""`train` on a results folder."""

import hashlib
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from scipy.io import wavfile

from deepsift.pipelines.arguments import build_parser
from deepsift.pipelines.commands import learning
from deepsift.pipelines.review.decided import DecisionLog
from deepsift.pipelines.review.index import Index
from deepsift.pipelines.review.lessons import lessons_of
from deepsift.training.decisions.bundles import Part, learnt_rules, without_heads
from deepsift.training.decisions.features import Described, Describer
from deepsift.training.decisions.fitting import Case, learn
from deepsift.training.decisions.trial import improved
from deepsift.training.labels import Example, LabelsError
from deepsift.transforms.bundles import load_bundle, save_bundle
from deepsift.transforms.common.record import Attribute
from deepsift.transforms.results.decisions import Decision, add_decisions
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.verdicts.policy import Policy
from deepsift.transforms.work import model_version
from tests import media
from tests.records import NOON, POLICY, bundle_with, judged, spans

PARTS = [Part("face", False), Part("speech", False)]


def decide(folder, rows, decision, minutes=1):
    names = [{name: getattr(row, name) for name in ("uri", "source_version", "content_sha256")} for row in rows]
    made = [Decision(**name, decision=decision, decided_at=NOON + timedelta(minutes=minutes)) for name in names]
    add_decisions(str(folder), made, [NOON] * len(made))


def lessons_in(folder):
    index = Index(str(folder))
    index.refresh()
    lessons = lessons_of(DecisionLog(str(folder)).read(index.snapshot), "account")
    return {Path(lesson.example.uri).name: lesson for lesson in lessons}


def command(*words):
    arguments = build_parser().parse_args(list(map(str, words)))
    return getattr(learning, words[0])(arguments)


def cases(gap):
    """Each has a face and a voice. A forgery differs in the features of only one, and nobody says which."""
    rng, made = np.random.default_rng(0), []
    for number in range(160):
        features, is_fake = rng.normal(size=(2, 8)), number % 8 < 3
        features[number % 2, number % 2] += gap * is_fake
        logits = rng.normal(-1, 0.3, 2)
        described = Described(False, spans("face", logits[:1]) + spans("speech", logits[1:]), list(features))
        made.append(Case(Example(Path(), is_fake, str(number // 4)), described, not is_fake, False, True))
    return made


def test_each_head_learns_from_the_part_that_was_forged():
    heads = learn(POLICY, cases(10), PARTS, 0.01).heads
    assert [np.abs(heads[name][:-1]).argmax() for name in ("face", "speech")] == [0, 1]


def test_a_better_bundle_lowers_no_threshold_and_can_be_undone():
    old = bundle_with(2.5)
    new, lines = improved(old, cases(12), 0.01)
    assert "Forgeries flagged: 0 of 60 before, and 60 now" in lines
    assert "Ordinary uploads flagged: 0 of 100 before, and 0 now" in lines
    policy = Policy.from_json(new.policy)
    assert list(learnt_rules(policy)) == PARTS and policy.detectors["lip"] == POLICY.detectors["lip"]
    assert policy.detectors["face"].threshold == 2.5 and policy.detectors["face"].by_reason["only"].margin > 0
    assert without_heads(new) == old


def test_a_bundle_that_is_no_better_or_worse_is_refused():
    with pytest.raises(LabelsError, match="none catches more"):
        improved(bundle_with(2.5), cases(0), 0.01)
    # The only forgeries that the old bundle has not learnt from are unlike the rest, and barely pass its threshold.
    barely = [replace(case, example=replace(case.example, group="new")) for case in cases(0)[:3]]
    barely = [
        replace(c, described=replace(c.described, spans=spans("face", [2.6]) + spans("speech", [-1]))) for c in barely
    ]
    seen = [replace(case, is_new=not case.example.is_fake) for case in cases(12)]
    with pytest.raises(LabelsError, match=r"(?s)is worse.*3 of 3 before, and 0 now"):
        improved(bundle_with(2.5), [*seen, *barely], 0.01)
    # One person's genuine uploads look like the forgeries.
    alike = [replace(c, example=Example(Path(), False, "alike"), is_ordinary=True) for c in cases(12)[:3]]
    with pytest.raises(LabelsError, match=r"(?s)is worse.*Ordinary uploads flagged: 0 of 103 before, and 3 now"):
        improved(bundle_with(2.5), [*cases(12), *alike], 0.01)


def test_calibrate_keeps_a_learnt_rule_and_leaves_it_a_share(tmp_path):
    new, _ = improved(bundle_with(2.5), cases(12), 0.01)
    save_bundle(new, str(tmp_path / "learnt"))
    rows = [judged(str(n), x, model_version=model_version(new)) for n, x in enumerate(np.linspace(-1, 1, 60))]
    write_records(str(tmp_path / "results"), rows)
    (tmp_path / "labels.csv").write_text("\n".join(["uri,label", *(f"{row.uri},real" for row in rows)]))
    options = ["--results", tmp_path / "results", "--models", tmp_path / "learnt", "--extrapolate"]
    command("calibrate", tmp_path / "labels.csv", *options, "--output", tmp_path / "out")
    before, after = (Policy.from_json(bundle.policy) for bundle in (new, load_bundle(str(tmp_path / "out"))))
    was, now = (learnt_rules(policy)[PARTS[1]] for policy in (before, after))
    assert replace(now, margin=was.margin) == was and now.margin == pytest.approx(was.margin)
    assert after.detectors["speech"].threshold != 2.5 and after.detectors["speech"].by_reason["only"].margin > 0


def test_which_uploads_teach_and_who_stays_together(tmp_path):
    def by(account):
        return {"attributes": [Attribute("account", account)], "media_type": "audio"}

    rows = [judged(str(n), logit, **by(f"user{n}")) for n, logit in enumerate(np.linspace(3, -3, 400))]
    copy = judged("copy", 3, content_sha256="0", **by("user1"))
    write_records(str(tmp_path), [*rows, copy])
    for some, decision in ((rows[:4], "forged"), (rows[4:30], "genuine"), (rows[-1:], "unsure")):
        decide(tmp_path, some, decision)
    decide(tmp_path, rows[3:4], None, minutes=2)
    lessons = lessons_in(tmp_path)
    forged = [lesson.example for lesson in lessons.values() if lesson.example.is_fake]
    assert (len(forged), len({example.group for example in forged})) == (3, 2) and not lessons.keys() & {"3", "399"}
    ordinary = [lesson for lesson in lessons.values() if lesson.is_ordinary]
    assert len(ordinary) == 100 and not any(lesson.decided_at for lesson in ordinary)  # none from the top of the queue
    with pytest.raises(LabelsError, match=r"too few.*there are 3 and 100"):
        command("train", tmp_path, "--output", tmp_path / "bundle")
    decide(tmp_path, rows[40::3], "genuine")
    lessons = lessons_in(tmp_path)
    assert all(lesson.decided_at for lesson in lessons.values())
    assert {name for name, lesson in lessons.items() if lesson.is_ordinary} == set(map(str, range(40, 400, 3)))


def test_from_decisions_to_a_bundle_that_catches_a_tool(tmp_path, monkeypatch, capsys, scan):
    def upload(number, is_fake):
        rng, path = np.random.default_rng(number), tmp_path / f"private{number}.wav"
        sound = media.speech(2)[rng.integers(4000) :][:24_000] + rng.normal(0, 0.002, 24_000)
        sound += is_fake * media.tone(1.5, 3000) / 20  # as the tool leaves it
        wavfile.write(path, media.RATE, (sound * 2**14).astype(np.int16))
        account, sha256 = Attribute("account", f"private{number % 12}"), hashlib.sha256(path.read_bytes()).hexdigest()
        return judged(str(number), 0, uri=str(path), content_sha256=sha256, attributes=[account], media_type="audio")

    rows, results, bundle = [upload(n, n < 22) for n in range(72)], tmp_path / "private", tmp_path / "bundle"
    write_records(str(results), rows)
    decide(results, rows[:22], "forged")
    decide(results, rows[22:], "genuine")
    Path(rows[0].uri).unlink()
    upload(1, False)
    describe, looked_at = Describer.describe, []

    def stopping_once(self, path):
        looked_at.append(path)
        if path.name == "private30.wav" and looked_at.count(path) == 1:
            raise KeyboardInterrupt
        return describe(self, path)

    monkeypatch.setattr(Describer, "describe", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        command("train", results, "--output", bundle)
    command("train", results, "--output", bundle)
    assert len(looked_at) == 71 and "Left out 2 of 72" in capsys.readouterr().out
    assert not (tmp_path / "bundle.work").exists()
    assert not any(b"private" in file.read_bytes() for file in bundle.iterdir())
    forged, genuine = upload(100, True).uri, upload(101, False).uri
    assert "speech_learnt" in scan(forged, str(bundle)).reasons and not scan(forged).reasons
    assert scan(genuine, str(bundle)).verdict == "not_flagged"
    with pytest.raises(LabelsError, match="none is left to compare"):
        command("train", results, "--output", tmp_path / "again", "--models", bundle)
    assert without_heads(load_bundle(str(bundle))).weights == load_bundle().weights
