"""The review page in a real browser."""

import contextlib
import hashlib
import re
import shutil
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest
from flask import abort, request
from playwright.sync_api import expect
from werkzeug.serving import make_server

from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.record import Attribute, Fact, Look
from deepsift.transforms.results.decisions import read_decisions
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.work import ScanSettings, Work
from tests import media
from tests.browser import browser  # noqa: F401
from tests.deciding import current
from tests.records import judged as row
from tests.records import spans
from tests.reviewing import MARKUP, Server, row_of, uploads  # noqa: F401

expect.set_options(timeout=60_000)


@pytest.fixture
def window(browser):  # noqa: F811
    """Opens a moderator's window on a server."""
    trouble = []

    def open_window(server, **options):
        listening = make_server("127.0.0.1", 0, server.app, threaded=True)
        threading.Thread(target=listening.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(listening.shutdown)
        address, page = f"http://127.0.0.1:{listening.port}/", stack.enter_context(browser.new_page(**options))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: re.search("409|503", message.text) or trouble.append(message.text))
        page.on("request", lambda request: address in request.url or trouble.append(request.url))
        page.goto(address)
        return page

    with contextlib.ExitStack() as stack:
        yield open_window
    assert trouble == []


def shows(page, name):
    expect(page.locator("#item[aria-busy=false] h2 bdi")).to_have_text(re.compile(f"{re.escape(name)}$"))
    return page


def press(page, key, then_open):
    page.keyboard.press(key)
    shows(page, then_open)


def three(folder):
    both = {"spans": spans("speech", [9]) + spans("face", [0])}
    return Server(folder, [row("a", 9, **both), row("b", 8), row("c", 7)])


def test_deciding_by_keyboard_with_undo(window, tmp_path):
    marked = {"uri": f"/{MARKUP}", "attributes": [Attribute(MARKUP, MARKUP)], "facts": [Fact("generator", MARKUP)]}
    server = Server(tmp_path, [row("a", 9, **marked), row("b", 8), row("c", 7)])
    page = shows(window(server), MARKUP)
    assert page.text_content("#copies").count(MARKUP) == 2 and MARKUP in page.text_content("#list")
    page.keyboard.type(f"nfug</textarea>{MARKUP}")
    press(page, "Escape", MARKUP)
    press(page, "f", "/b")
    press(page, "g", "/c")
    expect(page.locator("#summary")).to_contain_text("1 of 2 flags were right")
    page.click("#undo")
    press(shows(page, "/b"), "Space", "/b")
    assert server.decisions() == [(f"/{MARKUP}", "forged"), ("/uploads/b", "genuine"), ("/uploads/b", None)]
    server.add(row("new", 20))
    expect(page.locator("#list button").first).to_contain_text("new")
    page.select_option("[name=state]", "forged")
    expect(page.locator("#history blockquote")).to_have_text(f"fug</textarea>{MARKUP}")
    assert page.locator("img").count() == 0


def test_while_answers_are_slow_no_key_decides_on_an_unseen_upload(window, tmp_path):
    server, answering, is_down = three(tmp_path), threading.Event(), False

    @server.app.before_request
    def hold_up():
        if is_down:
            abort(503, "Down.")
        if request.method == "POST":
            answering.wait()

    answering.set()
    page = shows(window(server), "/a")
    answering.clear()
    page.keyboard.type("gf")
    expect(page.locator("#problem")).to_contain_text("“forged” was not stored")
    page.keyboard.type("nfug ")
    answering.set()
    expect(page.locator("#message")).to_contain_text("a stays open for your note")
    shows(page, "/a").keyboard.type("goof")
    page.keyboard.press("Escape")
    press(page, "j", "/b")
    page.clock.set_fixed_time(time.time())  # so that the keys follow at once, whatever the load
    page.keyboard.type("the fug")
    expect(page.locator("#problem")).to_contain_text("looks like typing")
    log = read_decisions(server.output).select(["uri", "decision", "note"]).to_pylist()
    assert [tuple(entry.values()) for entry in log] == [("/uploads/a", "genuine", note) for note in ("", "fug goof")]

    is_down = True
    page.fill("#note", "kept")
    page.click("[data-decision=forged]")
    expect(page.locator("#problem")).to_contain_text("Your decision on b was not stored")
    expect(page.locator("#outage")).to_have_text("Down.")
    is_down = False
    expect(page.locator("#outage")).to_be_hidden()
    expect(page.locator("#note")).to_have_value("kept")


def test_two_windows_keep_both_notes_and_confirm_a_change(window, tmp_path):
    server = three(tmp_path)
    first = shows(window(server), "/a")
    second = shows(window(Server(tmp_path)), "/b")
    second.click("[data-key=a]")
    expect(shows(second, "/a").locator("#history")).to_contain_text("Another moderator has this upload open")
    for page, note in (first, "the ear"), (second, "the voice"):
        page.keyboard.type(f"n{note}")
        page.keyboard.press("Escape")
    press(first, "f", "/b")
    press(second, "g", "/a")
    expect(second.locator("#problem")).to_contain_text("has marked a as forged")
    expect(second.locator("#history blockquote")).to_have_text("the ear")
    assert server.decisions() == [("/uploads/a", "forged")]
    press(second, "g", "/c")
    first.go_back()
    expect(shows(first, "/a").locator("#history blockquote")).to_have_text(["the voice", "the ear"])
    first.click("[data-view=figures]")
    expect(first.locator("#figures")).to_contain_text("0 of 1 flags were right")
    second.keyboard.press("f")
    expect(first.locator("#figures")).to_contain_text("1 of 2 flags were right")


def test_notes_ticks_filters_and_the_sample_outlive_a_reload(window, tmp_path):
    server = three(tmp_path)
    page = shows(window(server), "/a")
    page.check("[name=untouched][value=speech]")
    press(page, "j", "/b")
    press(page, "k", "/a")
    press(page, "f", "/b")
    page.select_option("[name=state]", "forged")
    shows(page, "/a").check("[name=untouched][value=face]")
    expect(page.locator("#history li").first).to_contain_text("except for: Speech, Face")
    page.fill("#note", "afterwards")
    page.reload()
    expect(shows(page, "/a").locator("#history blockquote")).to_have_text("afterwards")
    expect(page.locator("[name=state]")).to_have_value("forged")

    page.click("[data-view=sample]")
    expect(page.locator("#summary")).to_contain_text("0 done")
    page.reload()
    press(shows(page, "/a"), "j", "/a")
    expect(page.locator("#problem")).to_contain_text("Decide on this one first")
    assert not re.search(r"lagged|\d\.\d\d", page.inner_text("body"))
    press(page, "f", "/b")
    expect(page.locator("#summary")).to_contain_text("1 done")
    expect(page.locator("#message")).to_contain_text("The scan said: flagged")
    page.evaluate("history.go(-2)")
    expect(page.locator("[name=state]")).to_be_visible()
    assert shows(page, "/a").url.endswith("/?state=forged&upload=a")


def test_uploads_play_from_their_worst_moment_on_a_phone(window, uploads, tmp_path):  # noqa: F811
    def show(name):
        page.locator("#list button", has_text=name).click()
        expect(shows(page, name).locator("#item h2")).to_be_in_viewport()

    page = window(Server(tmp_path, uploads), viewport={"width": 360, "height": 700})
    clock = page.locator("#clock")
    for name, source in (("old.avi", "blob:"), ("plain.mp4", "/original")):
        show(name)
        expect(page.locator(".face.suspect")).to_be_hidden()
        page.get_by_role("button", name="Worst moment").click()
        expect(clock).to_have_text(re.compile(r"^(16\.[1-9]|1[7-9]\.\d) of 20"))
        assert source in page.get_attribute("video", "src") and page.locator(".seek .flagged").count() == 1
    page.get_by_role("button", name="Pause").click()
    for seconds, share in (12.5, 1 / 8), (15, 1 / 4):
        page.fill("[name=position]", str(seconds))
        expect(clock).to_contain_text(f"{seconds:.1f} of")
        face, video = (page.locator(part).bounding_box() for part in (".face.suspect", "video"))
        assert (face["x"] - video["x"], face["width"]) == pytest.approx(
            [video["width"] * s for s in (share, 0.5)], abs=1
        )
    show("voice.wmv")
    page.fill("[name=position]", "14.8")
    page.get_by_role("button", name="Play").click()
    expect(clock).to_have_text(re.compile(r"^(15\.[2-9]|1[6-9]\.\d) of 20"))  # into the next part
    expect(page.locator("#evidence img").first).to_be_visible()
    page.get_by_text("All signals").click()
    assert page.evaluate("[document.documentElement, item].every((part) => part.scrollWidth <= part.clientWidth)")
    show("still.tiff")
    page.set_viewport_size({"width": 1280, "height": 700})
    expect(still := page.get_by_alt_text("The upload")).to_have_js_property("naturalWidth", 256)
    width = still.bounding_box()["width"]
    still.click()
    assert still.bounding_box()["width"] > 2 * width


def test_a_resembling_upload_plays_beside_the_decided_one_and_is_scanned_thoroughly(window, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.reviewing.BUNDLE", bundle := load_bundle())
    clip, work = media.write(tmp_path / "clip.mp4", media.pattern(4, fps=5), fps=5), Work.of(ScanSettings(), bundle)
    video = {"media_type": "video", "duration_seconds": 4, "width": 160, "height": 120, "video_codec": "h264"}
    video |= {"model_version": work.model_version, "spans": spans("face", [0])}
    forgery = row_of(Path(shutil.copy(clip, tmp_path / "forgery.mp4")), 0, **video)
    facts = {"resembles": forgery.uri, "match_version": forgery.source_version, "match_original_seconds": "2.0-3.0"}
    columns = {"looks": [Look("face", "first", 0, 4)], "attributes": [Attribute("user", "7")]}
    columns["content_sha256"] = hashlib.sha256(clip.read_bytes()).hexdigest()
    columns["facts"] = [Fact(*fact) for fact in facts.items()]
    source = replace(row_of(clip, 0, **video | columns), policy_version=work.policy.version, score=0.4)
    server = Server(tmp_path, [source, forgery])
    page = shows(window(server), "clip.mp4")
    expect(page.locator("#evidence")).to_contain_text("It got only a first look.")
    page.click("#both")
    expect(page.locator("#other .clock")).to_have_text("4.0 of 4.0 s")
    assert page.eval_on_selector("#other video", "video => video.played.start(0)") >= 1.9
    page.click("#thorough")
    expect(page.locator("#message")).to_have_text("Scanned clip.mp4 thoroughly.", timeout=240_000)
    expect(page.locator("#thorough")).to_have_count(0)
    stored = current(server.output)["clip.mp4"]
    assert stored.attributes == source.attributes and {look.look for look in stored.looks} <= {"close"}
    assert stored.scan_id in work.settling_ids(Upload.at(str(clip)))
