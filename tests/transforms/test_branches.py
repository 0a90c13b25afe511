"""What each detector judges, and when it abstains, with the shipped weights."""

import cv2
import numpy as np
import pytest

from deepsift.training.autoencoders import reconstruct
from deepsift.training.degrade import add_noise
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.signals import logit_of
from deepsift.transforms.detectors.face.scoring import score_crops
from deepsift.transforms.scanner import Scanner
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.work import ScanSettings
from tests import covers, media

PEOPLE = ("face", "speech", "lip")


def reasons(record):
    """Of the detectors of people."""
    return {
        a.signal or a.branch: a.reason for a in record.abstentions if a.branch in PEOPLE and a.reason != "switched_off"
    }


def facts(record):
    return {fact.name: fact.value for fact in record.facts}


def signal(record, name):
    return next(signal.score for signal in record.signals if signal.name == name)


def evidence(record, detector, reason):
    """The mean logit that the starter weighs for a reason, whatever its thresholds."""
    weights = load_bundle().policy[detector]["cues"][reason]["weights"]
    present = [found for found in record.signals if found.name in weights]
    return np.average([logit_of(found.score) for found in present], weights=[weights[found.name] for found in present])


def test_the_sample_is_judged_and_not_flagged(scan):
    record = scan(media.SAMPLE)
    assert record.verdict == "not_flagged"
    assert record.score == max(record.face_score, record.speech_score, record.generated_score)
    assert reasons(record) == {"lip": "no_visible_speaker"}  # a narrator over a silent face


@pytest.mark.parametrize(
    "sound",
    [media.silence(), media.tone(), media.melody(), np.random.default_rng(0).normal(0, 0.1, 32_000).astype(np.float32)],
    ids=["silence", "tone", "music", "noise"],
)
def test_what_is_not_speech_gets_no_score(sound, tmp_path, scan):
    record = scan(media.write(tmp_path / "a.wav", None, sound, audio="pcm_s16le"))
    assert (record.verdict, record.score, record.signals) == ("inconclusive", None, [])
    assert reasons(record) == {"face": "no_video", "speech": "no_speech", "lip": "no_video"}


def test_a_word_or_a_glimpse_is_too_short(tmp_path, scan):
    record = scan(media.write(tmp_path / "a.mp4", media.still_face(0.2), media.speech(0.55)), detectors=PEOPLE)
    assert record.verdict == "inconclusive" and set(reasons(record).values()) == {"too_short"}


def test_silence_around_speech_changes_nothing(tmp_path, scan):
    plain = scan(media.write(tmp_path / "a.wav", None, media.speech(3), audio="pcm_s16le"))
    padded = scan(
        media.write(
            tmp_path / "b.wav",
            None,
            np.concatenate([media.silence(7), media.speech(3), media.silence(3)]),
            audio="pcm_s16le",
        )
    )
    assert padded.speech_score == pytest.approx(plain.speech_score, abs=0.05)
    assert [padded.spans[0].start_seconds, padded.spans[-1].end_seconds] == pytest.approx([7, 10], abs=0.3)


@pytest.mark.parametrize("size", [(2, 2), (16, 16), (600, 4)])
def test_a_tiny_frame_has_no_face(size, tmp_path, scan):
    assert reasons(scan(media.write(tmp_path / "a.mp4", media.pattern(0.5, size=size))))["face"] == "no_face"


def test_a_small_video_keeps_its_face(tmp_path, scan):
    frames = [cv2.resize(frame, (128, 128), interpolation=cv2.INTER_AREA) for frame in media.still_face(1)]
    assert scan(media.write(tmp_path / "a.mp4", frames)).face_score is not None


def test_tracks_say_who_was_where_and_when(tmp_path, scan):
    face, blank = media.portrait(), np.zeros_like(media.portrait())
    frames = [np.hstack([face, blank])] * 50 + [np.hstack([face, face])] * 50
    left, right = scan(media.write(tmp_path / "a.mp4", frames)).faces
    assert (left.start_seconds, right.start_seconds) == (0, 2)
    assert left.end_seconds == right.end_seconds == pytest.approx(4, abs=0.1)
    assert right.box.x - left.box.x == pytest.approx(media.SIDE, abs=4)
    assert 80 < left.box.x + left.box.width / 2 < 170 and left.score is not None


def test_a_face_that_moves_has_a_path_and_one_that_stays_has_none(tmp_path, scan):
    lefts = [*range(0, 100, 4), *range(100, 0, -4)]
    frames = [np.pad(media.portrait(), [(0, 0), (left, 100 - left), (0, 0)], "edge") for left in lefts]
    record = scan(
        media.write(tmp_path / "a.mp4", [np.vstack([frame, frames[0]]) for frame in frames]), detectors=["lip"]
    )
    (track,) = {position.track for position in record.face_positions}
    assert len(record.faces) == 2 and record.faces[track].box.y < media.SIDE
    starts = [position.box.x - lefts[round(25 * position.seconds)] for position in record.face_positions]
    assert 3 <= len(starts) <= 4 and np.ptp(starts) < 6


def test_a_pasted_face_is_flagged_beside_a_genuine_one(tmp_path, scan):
    face = cv2.resize(media.portrait(), (384, 384), interpolation=cv2.INTER_CUBIC)
    mask = cv2.GaussianBlur(
        cv2.ellipse(np.zeros((384, 384), np.float32), (195, 185), (52, 62), 0, 0, 360, 1, -1), (0, 0), 3
    )
    blurred = cv2.resize(cv2.resize(face, (110, 110), interpolation=cv2.INTER_AREA), (384, 384))
    forged = cv2.blendLinear(np.roll(cv2.add(blurred, (-18, -8, 4, 0)), 3, axis=0), face, mask, 1 - mask)
    record = scan(
        media.write(tmp_path / "a.mp4", [np.hstack([face, forged])] * 30, media.speech(1.2)), detectors=PEOPLE
    )
    genuine, pasted = sorted(record.faces, key=lambda track: track.box.x)
    assert genuine.score < 0.5 <= pasted.score == record.face_score
    assert record.verdict == "flagged" and [segment.branch for segment in record.segments] == ["face"]


def test_a_face_that_a_decoder_redrew_looks_generated(tmp_path, scan):
    decoded, face = media.portrait().copy(), np.s_[64:192, 64:192]
    decoded[face] = reconstruct("sd", decoded[face][None], np.zeros(1))[0]
    records = []
    for picture in media.portrait(), decoded:
        cv2.imwrite(str(tmp_path / "a.png"), cv2.resize(picture, (448, 448), interpolation=cv2.INTER_CUBIC)[..., ::-1])
        records.append(scan(tmp_path / "a.png", detectors=["face"]))
    own, redrawn = records
    assert evidence(redrawn, "face", "face_generated") > evidence(own, "face", "face_generated") + 1
    for name in "face_weighting_decoded", "face_transformer_decoded":
        assert logit_of(signal(redrawn, name)) > logit_of(signal(own, name)) + 1


def test_a_mouth_that_is_redrawn_in_each_frame_jitters(tmp_path, scan):
    frames = media.talking_face(media.speech(4))
    own, redrawn = (
        logit_of(signal(scan(media.write(tmp_path / "a.mp4", clip), detectors=["face"]), "face_jitter"))
        for clip in (frames, covers.redrawn(frames))
    )
    assert redrawn > own + 2


@pytest.mark.parametrize("fps", [35, 60])
def test_jitter_is_measured_at_high_frame_rates(fps, tmp_path, scan):
    clip = media.write(tmp_path / "a.mp4", media.talking_face(media.speech(2), fps), fps=fps)
    assert "face_jitter" in {signal.name for signal in scan(clip, detectors=["face"]).signals}


def test_a_filmed_photograph_has_no_jitter(tmp_path, scan):
    rng = np.random.default_rng(0)
    frames = [
        add_noise(np.roll(frame, number // 3, axis=1), 2, rng) for number, frame in enumerate(media.still_face(3))
    ]
    names = {signal.name for signal in scan(media.write(tmp_path / "a.mp4", frames), detectors=["face"]).signals}
    assert "face_gru" in names and "face_jitter" not in names


def test_grain_is_not_taken_for_a_decoder_in_video_and_is_usual_in_stills(tmp_path, scan):
    rng = np.random.default_rng(0)
    frames = [add_noise(frame, 7, rng) for frame in media.still_face(1)]
    cv2.imwrite(str(tmp_path / "a.png"), frames[0][..., ::-1])
    video = scan(media.write(tmp_path / "a.mp4", frames), detectors=["face"])
    assert reasons(video) == dict.fromkeys(["face_transformer_decoded", "face_weighting_decoded"], "face_grainy")
    assert video.verdict == "not_flagged" and not reasons(scan(tmp_path / "a.png", detectors=["face"]))


@pytest.mark.parametrize(("side", "has_close_ups"), [(256, False), (448, True)])
def test_only_a_large_face_gets_close_ups(side, has_close_ups, tmp_path, scan):
    frames = [cv2.resize(frame, (side, side), interpolation=cv2.INTER_CUBIC) for frame in media.still_face(1)]
    record = scan(media.write(tmp_path / "a.mp4", frames), detectors=["face"])
    assert ("face_close_up_decoded" in {signal.name for signal in record.signals}) == has_close_ups
    assert record.verdict == "not_flagged"


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (
            lambda frame: np.pad(cv2.resize(frame, (90, 90), interpolation=cv2.INTER_AREA), [(35, 35)] * 2 + [(0, 0)]),
            "face_too_small",
        ),
        (lambda frame: cv2.GaussianBlur(frame, (0, 0), 3) // 3, "face_unclear"),
    ],
)
def test_a_face_that_is_too_poor_is_listed_but_gets_no_score(spoil, reason, tmp_path, scan):
    record = scan(media.write(tmp_path / "a.mp4", [spoil(media.portrait())] * 25), detectors=["face"])
    assert reasons(record) == {"face": reason} and record.verdict == "inconclusive"
    assert [face.score for face in record.faces] == [None]


class Echo:
    """Models for crops that are their own logits."""

    def run(self, name, **inputs):
        values = next(iter(inputs.values()))
        return {"face_encoder": {"features": values}, "face_track": {}, "face_transformer": {"logit": values}}[name]


def test_one_odd_crop_does_not_count_but_half_of_a_long_span_does():
    def logit(*by_crop):
        return logit_of(score_crops(np.array(by_crop, float)[:, None], Echo(), {"face_pooling": "least"})[0].score)

    assert [logit(*[0] * 9, 8, 0, 0), logit(*[0] * 8, *[8] * 8)] == pytest.approx([0, 4])


def test_a_small_face_counts_by_its_area_but_not_in_an_earlier_bundle():
    def logit(pixels, **settings):
        return logit_of(score_crops(np.full((2, 1), 6.0), Echo(), settings, face_pixels=pixels)[0].score)

    assert [logit(pixels, face_full_pixels=160) for pixels in (80, 160, 400)] == pytest.approx([0, 6, 6])
    assert logit(80) == pytest.approx(6)


def test_augmentation_is_seeded_and_has_its_own_version(scan, talking_clip):
    scanner = Scanner(ScanSettings(switches=("augment",)))
    first, second, plain = *(scanner.scan(Upload.at(str(talking_clip))) for _ in range(2)), scan(talking_clip)
    assert first.signals == second.signals
    assert signal(first, "face_gru") != signal(plain, "face_gru") and first.model_version != plain.model_version


class TestLips:
    sound = media.speech(5)

    @pytest.fixture(scope="class")
    def frames(self):
        return media.talking_face(self.sound)

    @pytest.fixture(scope="class")
    def own(self, frames, scan, tmp_path_factory):
        return scan(media.write(tmp_path_factory.mktemp("lips") / "own.mp4", frames, self.sound))

    def test_every_detector_reports(self, own):
        names = {signal.name for signal in own.signals}
        assert {
            "lip_look",
            "lip_flicker",
            "lip_shimmer",
            "lip_sync",
            "lip_closure",
            "lip_modality",
        } <= names
        assert 3 <= sum(name.startswith("lip_look_") for name in names) <= 5
        assert own.lip_score is not None

    def test_foreign_sound_is_out_of_step(self, own, frames, scan, tmp_path):
        foreign = scan(media.write(tmp_path / "a.mp4", frames, np.roll(self.sound, 27_000)))
        assert signal(own, "lip_sync") < 0.5 < signal(foreign, "lip_sync")
        assert facts(own)["sound_fits_lips"] == "true" and facts(foreign) == {"sound_fits_lips": "false"}
        assert foreign.lip_score < 0.5 and foreign.verdict == own.verdict

    @pytest.mark.parametrize("milliseconds", [-1000, 400, 1000])
    def test_a_constant_offset_is_reported_and_not_punished(self, milliseconds, own, frames, scan, tmp_path):
        sound = np.pad(self.sound, (16 * max(0, milliseconds), 0))
        shifted = scan(media.write(tmp_path / "a.mp4", frames[:1] * (-milliseconds // 40) + frames, sound))
        assert signal(shifted, "lip_sync") == pytest.approx(signal(own, "lip_sync"), abs=0.1)
        assert shifted.verdict == own.verdict and facts(shifted)["sound_fits_lips"] == "true"
        lateness = float(facts(shifted)["sound_offset_seconds"]) - float(facts(own)["sound_offset_seconds"])
        assert lateness == pytest.approx(milliseconds / 1000, abs=0.05)

    def test_the_speaker_is_judged_and_not_the_larger_listener(self, own, frames, scan, tmp_path):
        listener = cv2.resize(media.portrait()[20:-20, 20:-20], (media.SIDE, media.SIDE))
        record = scan(media.write(tmp_path / "a.mp4", [np.hstack([listener, frame]) for frame in frames], self.sound))
        (track,) = {span.track for span in record.spans if span.branch == "lip"}
        assert record.faces[track].box.x > media.SIDE
        assert signal(record, "lip_sync") == pytest.approx(signal(own, "lip_sync"), abs=0.1)

    def test_chatter_in_a_crowd_is_not_blamed_for_the_voice_of_a_smaller_face(self, frames, scan, tmp_path):
        chatter = [cv2.resize(frame[20:-20, 20:-20], (media.SIDE, media.SIDE)) for frame in frames[42:] + frames[:42]]
        crowd = [np.hstack([other] * 3 + [speaker]) for other, speaker in zip(chatter[:75], frames, strict=False)]
        record = scan(media.write(tmp_path / "a.mp4", crowd, self.sound[:48_000]))
        assert len(record.faces) == 4 and reasons(record)["lip"] == "no_visible_speaker"

    def test_a_mouth_that_is_redrawn_in_each_frame_flickers(self, own, frames, scan, tmp_path):
        record = scan(media.write(tmp_path / "a.mp4", covers.redrawn(frames), self.sound))
        assert signal(record, "lip_flicker") > max(0.5, signal(own, "lip_flicker"))
        assert evidence(record, "lip", "mouth_regenerated") > evidence(own, "lip", "mouth_regenerated") + 1
        for name in "lip_look", "lip_shimmer":
            assert logit_of(signal(record, name)) > logit_of(signal(own, name)) + 0.4

    def test_flicker_abstains_at_a_low_frame_rate(self, scan, tmp_path):
        record = scan(media.write(tmp_path / "a.mp4", media.talking_face(self.sound, 12), self.sound, fps=12))
        assert reasons(record)["lip_flicker"] == "low_frame_rate" and record.lip_score is not None
        assert "face_jitter" not in {signal.name for signal in record.signals} and record.face_score is not None

    def test_a_tiny_mouth_abstains(self, frames, scan, tmp_path):
        small = [cv2.resize(frame, (120, 120), interpolation=cv2.INTER_AREA) for frame in frames[:50]]
        assert reasons(scan(media.write(tmp_path / "a.mp4", small, self.sound[:32_000])))["lip"] == "mouth_too_small"
