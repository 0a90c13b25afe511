"""From a file's declaration to its record."""

import contextlib
import copy
import dataclasses
import io
import json
import os

import pytest

from deepsift.transforms.bundles import load_bundle, save_bundle
from deepsift.transforms.detectors.provenance import detector
from deepsift.transforms.media.decoder import Decoder
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import Policy
from tests.transforms.test_provenance import AUTOMATIC1111, FILES, LABEL, PARAMETERS, TERMS, png, text, xmp, xmp_chunk
from tests.transforms.test_provenance_generators import hiding
from tests.transforms.test_provenance_manifests import CAPTURED, PAINTED, sign  # noqa: F401

SIGNED = {"signer": "Example Ltd", "signed_with": "Studio", "signature": "holds"}
EDITED_PHOTO = png(xmp_chunk(xmp(f'e:DigitalSourceType="{TERMS}compositeWithTrainedAlgorithmicMedia"')))


@pytest.fixture
def scan_bytes(scan, tmp_path):
    def scan_bytes(content):
        path = tmp_path / "AI-generated with ComfyUI"
        path.write_bytes(content)
        return scan(path)

    return scan_bytes


def facts(record):
    return {fact.name: fact.value for fact in record.facts if fact.name in detector.ProvenanceDetector.facts}


def abstention(record):
    assert "provenance" not in [score.branch for score in record.scores]
    return next(abstention.reason for abstention in record.abstentions if abstention.branch == "provenance")


def test_a_signed_declaration_flags_and_is_described(scan_bytes, sign):  # noqa: F811
    record = scan_bytes(sign(PAINTED))
    assert (record.status, record.verdict, record.reasons[0]) == ("ok", "flagged", "declares_ai")
    declared = {"declares_ai": "true", "declared_in": "c2pa", "ai_extent": "generated", "generator": "Painter"}
    assert facts(record) == declared | SIGNED


@pytest.mark.parametrize("name", ["aigc mp4", "comfyui flac", "comfyui bad checksum"])
def test_a_tag_flags_however_short_the_upload(scan_bytes, name):
    record = scan_bytes(FILES[name][0])
    assert (record.verdict, record.reasons[0]) == ("flagged", "declares_ai")


def test_an_edit_ranks_below_every_other_flag_and_can_be_switched_off(scan_bytes):
    record = scan_bytes(EDITED_PHOTO)
    assert (record.verdict, record.reasons, facts(record)["ai_extent"]) == ("flagged", ["declares_ai_edit"], "edited")
    assert 0.5 <= record.score < 0.5001

    stored = copy.deepcopy(load_bundle().policy)
    stored["provenance"]["image"]["cues"]["declares_ai_edit"]["flags"] = False
    assert apply_policy(record, Policy.from_json(stored)).verdict == "not_flagged"


def test_a_bundle_from_before_that_reason_flags_an_edit_as_it_did(scan_bytes, tmp_path):
    stored = copy.deepcopy(load_bundle().policy)
    for rules in (stored["provenance"], stored["provenance"]["image"]):
        del rules["cues"]["declares_ai_edit"]
    save_bundle(dataclasses.replace(load_bundle(), weights={}, policy=stored), str(tmp_path / "old"))
    record = apply_policy(scan_bytes(EDITED_PHOTO), Policy.from_json(load_bundle(str(tmp_path / "old")).policy))
    assert (record.verdict, record.score) == ("flagged", pytest.approx(0.9997, abs=0.0001))


def test_the_readers_need_nothing_that_the_sandbox_forbids():
    names = ("xmp HEIF", "xmp AVIF", "xmp TIFF", "xmp JPEG XL packed", "automatic1111 JPEG", "aigc APP9")
    with contextlib.closing(Decoder()) as decoder:
        for content, expected in [*map(FILES.get, names), (hiding(PARAMETERS), AUTOMATIC1111)]:
            with decoder.open(io.BytesIO(content)) as opened:
                assert opened.inspect(detector.read_declarations).ai == expected


def test_a_cameras_manifest_is_reported_and_moves_no_score(scan_bytes, sign, talking_clip):  # noqa: F811
    plain = scan_bytes(talking_clip.read_bytes())
    signed = scan_bytes(sign(CAPTURED, content=talking_clip.read_bytes(), kind="mp4"))
    assert (facts(plain), facts(signed)) == ({}, SIGNED)
    assert abstention(plain) == abstention(signed) == "no_declaration"
    assert signed.scores == plain.scores != []


def test_a_platforms_suspicion_is_reported_and_not_scored(scan_bytes):
    record = scan_bytes(png(text("AIGC", json.dumps(LABEL | {"Label": "3"}))))
    assert (facts(record)["declares_ai"], abstention(record)) == ("suspected", "no_declaration")


def test_a_reader_that_fails_costs_no_other_score(scan, talking_clip, monkeypatch):
    monkeypatch.setattr(detector, "read_declarations", os.listdir)  # raises, given a file
    record = scan(talking_clip)
    assert (record.status, abstention(record)) == ("ok", "unreadable_metadata")
    assert record.speech_score is not None
