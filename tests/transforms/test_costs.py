from dataclasses import replace

import pytest

from deepsift.transforms.jobs.costs import estimate
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.work import Work
from tests import media
from tests.records import POLICY
from tests.servers import web_server

WORK = Work("m", POLICY, tuple(POLICY.detectors), 3600)


def test_one_long_upload_among_many_short_ones_is_not_missed(tmp_path):
    short = Upload.at(str(media.write(tmp_path / "short.wav", None, media.tone(0.1), audio="pcm_s16le")))
    long = Upload.at(str(media.write(tmp_path / "long.wav", None, media.silence(900), audio="pcm_s16le")))
    cost = estimate([*[short] * 1000, long], WORK)
    assert (cost.uploads, cost.size_bytes) == (1001, 1000 * short.size_bytes + long.size_bytes)
    assert cost.media_seconds == pytest.approx(1000, rel=0.05)


def test_a_link_is_estimated_and_narrowing_costs_less():
    with web_server(lambda _: (200, {}, media.SAMPLE.read_bytes())) as url:
        uploads = [Upload.at(f"{url}/a.mp4")]
        full, narrowed = estimate(uploads, WORK), estimate(uploads, replace(WORK, detectors=("speech",), max_seconds=1))
    assert full.media_seconds == estimate([Upload.at(str(media.SAMPLE))], WORK).media_seconds > 1
    assert narrowed.media_seconds == 1 and narrowed.core_seconds < full.core_seconds / 4


def test_each_detector_that_decodes_has_a_cost_of_its_own():
    every = ("face", "speech", "lip", "generated", "provenance")

    def cost(*detectors):
        return estimate([Upload.at(str(media.SAMPLE))], replace(WORK, detectors=detectors)).core_seconds

    full = cost(*every)
    assert cost("provenance") < cost("speech") < cost("face") < cost("lip") < 0.8 * full
    assert cost("provenance") < cost("generated") < full / 3
    assert [name for name in every if cost(*set(every) - {name}) == full] == ["provenance"]
