"""The report, in a real browser."""

import functools
import re
import shutil
from dataclasses import astuple, replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, PngImagePlugin

from deepsift.pipelines.report import codes, wording
from deepsift.pipelines.report.page import render_report
from deepsift.serving.networks.catalogue import to_main_network
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.errors import ErrorCode
from deepsift.transforms.common.record import Attribute, Fact, Span
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.detectors.face.evidence import close_up_heat, heat_map
from deepsift.transforms.detectors.interface import known_detectors, shipped_detectors
from deepsift.transforms.perception.faces.crops import face_crop
from deepsift.transforms.perception.faces.locate import locate_faces
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.verdicts.fusion import apply_policy
from deepsift.transforms.verdicts.policy import Policy, Rule
from tests import media
from tests.browser import browser  # noqa: F401
from tests.commands import run
from tests.records import POLICY, record, spans

MARKUP = '"><img src=x onerror=alert(1)></script>{{ 7*7 }}'


@pytest.fixture(scope="module")
def results(tmp_path_factory, scan, talking_clip):
    folder = tmp_path_factory.mktemp("report")
    real = [scan(shutil.copy(talking_clip, folder / name)) for name in ("kept.mp4", "changed.mp4")]
    (folder / "changed.mp4").write_text("something else")
    real[1] = replace(real[1], content_sha256="other bytes", fingerprint=None)
    real.append(replace(real[0], scan_id="gone", uri="/a gone copy of kept.mp4"))  # it leads the slot of the two
    forged = record(
        "forged",
        uri=f"/uploads/{MARKUP}",
        attributes=[Attribute(MARKUP, MARKUP), Attribute("Account", "Zoë-7")],
        spans=spans("speech", [0, 40, 40]),
        duration_seconds=12,
    )
    failed = record("failed", status="failed", error_code="not_media", error_message=MARKUP)
    rows = [
        *real,
        replace(apply_policy(forged, POLICY), reasons=["vocoder_comb"]),
        failed,
        replace(failed, scan_id="under other weights"),
    ]
    write_records(str(folder / "results"), rows)
    run("report", folder / "results", "--output", folder / "report.html")
    return folder


@pytest.fixture
def page(browser, results):  # noqa: F811
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url.endswith("report.html") or trouble.append(request.url))
    page.goto((results / "report.html").as_uri())
    yield page
    assert trouble == []


def shown_outcomes(page):
    return page.locator("#uploads tbody tr:visible .badge").all_inner_texts()


def focused(page):
    return page.locator(":focus").inner_text()


def test_users_text_stays_text(page):
    assert page.locator("img[src=x]").count() == 0
    assert page.text_content("main").count(MARKUP) == 5


def test_the_queue_works_by_keyboard(page):
    assert shown_outcomes(page)[0] == "flagged" and shown_outcomes(page).count("failed") == 1
    page.get_by_role("button", name="Score").press("Enter")
    assert shown_outcomes(page)[-2:] == ["flagged", "failed"]  # no score is not a low score
    page.keyboard.press("j")
    assert "kept.mp4" in focused(page) or "changed.mp4" in focused(page)  # the lowest score is now first
    page.keyboard.type("/KEPT")
    assert page.inner_text("#shown") == "1"
    page.fill("#search", "")
    page.select_option("#outcome", "failed")
    assert shown_outcomes(page) == ["failed"]


def test_evidence_comes_from_the_original_or_says_why_not(page):
    kept = page.locator(".case", has_text="kept.mp4")
    assert {"face", "speech", "lip", "Heat"} <= {
        image.get_attribute("alt").split()[0].strip(",") for image in kept.locator("img").all()
    }
    assert "has changed" in page.locator(".case", has_text="changed.mp4").inner_text()
    forged = page.inner_text("#upload-forged")
    assert "is gone" in forged and "as voice generators leave (4.0 to 12.0 s)" in forged


@pytest.mark.parametrize(
    ("typed", "found"),
    [("vocoder", "onerror"), ("fixed RATE", "onerror"), ("account=zoë-7", "onerror"), ("not_media", "/failed")],
)
def test_search_finds_reasons_causes_and_attributes(page, typed, found):
    page.fill("#search", typed)
    page.press("#search", "Enter")
    page.keyboard.press("j")
    assert page.inner_text("#shown") == "1" and found in focused(page)
    assert page.locator(".case:visible").count() == (found == "onerror")


def test_j_and_k_follow_the_search(page):
    page.keyboard.type("/.mp4\n")
    names = []
    for key in "jjkk":
        names.append(page.inner_text(":focus h3").split()[-1].split("/")[-1])
        page.keyboard.press(key)
    assert names == ["kept.mp4", "changed.mp4", "changed.mp4", "kept.mp4"]


def test_a_picture_can_be_enlarged(page):
    image = page.locator(".zoom img").first
    small = image.bounding_box()["width"]
    image.click()
    assert image.bounding_box()["width"] > 2 * small


def test_a_narrow_screen_does_not_scroll_sideways(page):
    page.set_viewport_size({"width": 320, "height": 700})
    page.evaluate("document.querySelectorAll('.signals').forEach((part) => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_everything_prints_on_a4(page):
    page.set_viewport_size({"width": 688, "height": 1000})  # between the margins
    page.evaluate(
        "const rows = uploads.tBodies[0]; for (let n = 0; n < 60; n++) rows.append(rows.rows[0].cloneNode(true))"
    )
    page.emulate_media(media="print")
    hides = "(part) => part.scrollHeight > part.clientHeight || part.scrollWidth > part.clientWidth"
    assert not any(part.evaluate(hides) for part in page.locator(".scroll, main").all())
    assert page.locator(".signals table").first.evaluate("(table) => table.checkVisibility()")
    for bar in ".timeline i", ".histogram i":  # printers leave backgrounds out unless told
        assert page.locator(bar).first.evaluate("(bar) => getComputedStyle(bar).printColorAdjust") == "exact"


def test_without_images_and_of_bounded_size(tmp_path):
    sizes = []
    for count in (2000, 8000):
        write_records(
            str(tmp_path),
            [
                apply_policy(record(f"{number:05}", spans=spans("speech", [number % 7]), duration_seconds=4), POLICY)
                for number in range(count)
            ],
        )
        sizes.append(len(html := render_report(str(tmp_path), "starter", 20, images=False)))
    assert "<img" not in html and "8,000 uploads" in html and sizes[1] < 1.05 * sizes[0]


def dub():
    misfit = [Span("lip", None, 0, 4, signals_from(lip_sync=20, lip_look=-3, lip_flicker=-3))]
    row = record("dub", spans=misfit, facts=[Fact("sound_fits_lips", "false")], duration_seconds=4, media_type="video")
    return apply_policy(row, Policy.from_json(load_bundle().policy))


def test_a_dub_is_explained_and_not_called_a_forgery():
    words = " ".join([wording.why(dub()), *wording.how_far_to_trust(dub())])
    assert words.startswith("Not flagged, but higher in the queue because") and "dub" in words
    assert "forge" not in words


def test_facts_have_units_and_accuse_no_one():
    facts = [Fact("vocoder_frame_rate", "50.00"), Fact("sound_offset_seconds", "0.12"), Fact("sound_fits_lips", "true")]
    values = [wording.fact_value(fact) for fact in [*facts, Fact("generator", "true")]]
    assert values == ["50.00 times a second", "0.12 seconds", "yes", "true"]
    assert "made" not in wording.describe_fact("vocoder_frame_rate")


def test_every_code_has_plain_words():
    manual = (Path(__file__).parents[2] / "docs/record.md").read_text()
    table = manual.split("## Reasons for abstaining")[1].split("##")[0]
    documented = {code for line in table.splitlines() for code in re.findall(r"`(\w+)`", line.split(" | ")[0])}
    assert documented - {ErrorCode.NOT_FINITE} == codes.ABSTENTIONS.keys() and set(ErrorCode) == codes.ERRORS.keys()
    texts = [*codes.ABSTENTIONS.values(), *codes.ERRORS.values()]
    for detector in map(known_detectors().get, shipped_detectors()):
        texts += [*detector.signals.values(), *detector.facts.values()]
        texts += [text for found in detector.reasons.values() for text in astuple(found)]
    assert not [text for text in texts if re.search("vocoder|decoder|codec|latent|lattice|phoneme|manifest", text)]


def test_a_declared_still_a_dub_and_a_row_of_schema_1(tmp_path, scan):
    shutil.copytree(Path(__file__).parents[1] / "transforms/format-1", results := tmp_path / "results")
    tags = PngImagePlugin.PngInfo()
    tags.add_text("parameters", "a portrait\nSteps: 20, Sampler: Euler, CFG scale: 7, Seed: 1, Size: 256x256")
    Image.fromarray(media.portrait()).save(tmp_path / "made.png", pnginfo=tags)
    write_records(str(results), [scan(tmp_path / "made.png"), dub()])
    cases = render_report(str(results), "starter", 20, images=True).split("<article")[1:]
    (still,), (dubbed,) = ([case for case in cases if name in case] for name in ("made.png", "/uploads/dub"))
    assert "because the file says" in still and "The generator that it names" in still and "imeline" not in still
    assert 'alt="The upload"' in still and "not flagged · 0.49" in dubbed
    assert len(cases) > 2 and all("is gone" in case for case in cases if case is not still)


@functools.cache
def network(name):
    return to_main_network(load_bundle().weights[name]).requires_grad_(False)


def test_the_heat_of_a_close_up_lies_where_the_face_was_changed():
    image, rule = cv2.resize(media.portrait(), (512, 512), interpolation=cv2.INTER_CUBIC), Rule({"face_close_up": 1})
    forged, landmarks = image.copy(), locate_faces(image)[0]
    forged[250:320, 200:255] = cv2.GaussianBlur(image, (0, 0), 4)[254:324, 200:255] * [1, 0.85, 0.85]
    gain = close_up_heat(forged, landmarks, rule, network) - close_up_heat(image, landmarks, rule, network)
    is_changed = (face_crop(image, landmarks) != face_crop(forged, landmarks)).any(axis=2)
    assert gain[is_changed].mean() > max(1, gain[is_changed[:, ::-1] & ~is_changed].mean()) and not gain[:20].any()


def test_the_face_heat_map_follows_the_transformer():
    image = media.portrait().copy()
    crops = [face_crop(image, landmarks := locate_faces(image)[0])]
    image[110:165, 100:160] = cv2.GaussianBlur(image, (0, 0), 2)[112:167, 100:160] * [1, 0.85, 0.85]
    crops.append(face_crop(image, landmarks))
    genuine, pasted = (heat_map(crop, Rule({"face_transformer": 1}), network) for crop in crops)
    logits = network("face_transformer")(torch.tensor(np.stack(crops)))
    assert pasted.mean() - genuine.mean() == pytest.approx((logits[1, 0] - logits[0, 0]).item(), abs=0.1)
    is_changed = (crops[0] != crops[1]).any(axis=2)
    assert (pasted - genuine)[is_changed].mean() > max(0, (pasted - genuine)[~is_changed].mean())

    cnn = heat_map(crops[1], Rule({"face_weighting": 1}), network)
    both = heat_map(crops[1], Rule({"face_transformer": 3, "face_weighting": 2}), network)
    assert both == pytest.approx(0.6 * pasted + 0.4 * cnn, abs=1e-4)
