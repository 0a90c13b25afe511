"""The report, in a real browser."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from deepsift.pipelines.report.page import render_report
from deepsift.transforms.results.record import Attribute
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.verdicts.fusion import apply_policy
from tests.commands import run
from tests.records import POLICY, record, spans
from tests.services import require

MARKUP = '"><img src=x onerror=alert(1)></script>{{ 7*7 }}'
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def results(tmp_path_factory, scan, talking_clip):
    folder = tmp_path_factory.mktemp("report")
    real = [scan(shutil.copy(talking_clip, folder / name)) for name in ("kept.mp4", "changed.mp4")]
    (folder / "changed.mp4").write_text("something else")
    forged = record(
        "forged",
        uri=f"/uploads/{MARKUP}",
        attributes=[Attribute(MARKUP, MARKUP)],
        spans=spans("speech", [0, 40, 40]),
        duration_seconds=12,
    )
    failed = record("failed", status="failed", error_code="not_media", error_message=MARKUP)
    rows = [*real, apply_policy(forged, POLICY), failed, replace(failed, scan_id="under other weights")]
    write_records(str(folder / "results"), rows)
    run("report", folder / "results", "--output", folder / "report.html")
    return folder


@pytest.fixture(scope="module")
def browser():
    program = require(shutil.which("chromium"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def page(browser, results):
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url.endswith("report.html") or trouble.append(request.url))
    page.goto((results / "report.html").as_uri())
    yield page
    assert trouble == []


def shown_outcomes(page):
    return page.locator("#uploads tbody tr:visible .badge").all_inner_texts()


def test_users_text_stays_text(page):
    assert page.locator("img[src=x]").count() == 0
    assert page.text_content("main").count(MARKUP) == 5


def test_the_queue_works_by_keyboard(page):
    assert shown_outcomes(page)[0] == "flagged" and shown_outcomes(page).count("failed") == 1
    page.get_by_role("button", name="Score").press("Enter")
    assert shown_outcomes(page)[-2:] == ["flagged", "failed"]  # no score is not a low score
    page.keyboard.press("j")
    assert page.evaluate("document.activeElement.id") == "upload-forged"
    page.keyboard.type("/KEPT")
    assert page.inner_text("#shown") == "1"
    page.fill("#search", "")
    page.select_option("#outcome", "failed")
    assert shown_outcomes(page) == ["failed"]


def test_evidence_comes_from_the_original_or_says_why_not(page):
    kept = page.locator(".case", has_text="kept.mp4")
    assert {"face", "speech", "lip", "Grad-CAM"} <= {
        image.get_attribute("alt").split()[0].strip(",") for image in kept.locator("img").all()
    }
    assert "has changed" in page.locator(".case", has_text="changed.mp4").inner_text()
    forged = page.inner_text("#upload-forged")
    assert "is gone" in forged and "the voice shows traces of synthesis (4.0 to 12.0 s)" in forged


def test_a_narrow_screen_does_not_scroll_sideways(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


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
