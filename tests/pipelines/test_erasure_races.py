"""`forget` beside everything else that writes to a results folder, or sends from it."""

import base64
import contextlib
import itertools
import json
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from deepsift.pipelines.review.decided import ConflictError, DecisionLog, Entry, ErasedError
from deepsift.pipelines.review.index import Index
from deepsift.transforms import read_results
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.record import Attribute
from deepsift.transforms.results import decisions, delivery, tombstones
from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.delivery import Notify, Sender
from deepsift.transforms.results.erasure import forget
from deepsift.transforms.results.rescoring import rescore
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources import storage
from deepsift.transforms.work import model_version
from tests.commands import run, running, wait_until
from tests.records import bundle_with, judged, record
from tests.servers import web_server
from tests.traces import everything_in
from tests.transforms.test_provenance import FILES

USERS = ["alice", "bob", "carol"]


def upload_of(user, number):
    return judged(f"{user}-{number}", 2 + number % 2, attributes=[Attribute("user", user)])


class Receiver:
    def __init__(self, pause):
        self.pause, self.events = pause, []

    def send(self, _, body):
        self.pause()
        self.events.append(json.loads(body)["uri"])


@pytest.mark.parametrize(("place", "seed"), [*(("folder", seed) for seed in range(8)), ("bucket", 0)])
def test_two_erasures_beside_commits_rescoring_compaction_decisions_and_deliveries(
    place, seed, tmp_path, request, monkeypatch
):
    """Every write, delete and delivery is held up at random, so that it can fall anywhere within an erasure."""
    output = str(tmp_path) if place == "folder" else request.getfixturevalue("s3_bucket")
    chance, stop, numbers = random.Random(seed), threading.Event(), itertools.count()
    receiver = Receiver(lambda: stop.wait(chance.choice([0, 0, 0, 0.01, 0.01, 0.3])))
    notify, index, log = Notify(receiver, from_workers=False), Index(output), DecisionLog(output, notifies=True)
    bundles = itertools.cycle([bundle_with(1), bundle_with(2.4)])

    def commit():
        number = next(numbers)
        write_records(output, [upload_of(user, number) for user in USERS], notify)

    def review():
        for row, item in enumerate(snapshot.items):
            with contextlib.suppress(ConflictError, ErasedError):
                log.add(
                    snapshot,
                    [row],
                    Entry("forged", note=snapshot.rows["uri"][row].as_py()),
                    log.read(snapshot).stamp(item),
                )

    def erase(user, delay):
        time.sleep(delay)
        forget(output, attributes=[("user", user)])
        return len(receiver.events), everything_in(output)

    def repeat(work):
        work()
        while not stop.wait(0.2 if place == "folder" else 2):
            work()

    def held_up(step):
        def run_late(*arguments):
            receiver.pause()
            step(*arguments)

        return run_late

    commit()
    commit()
    index.refresh()
    snapshot = index.snapshot  # the moderator's page is never refreshed
    monkeypatch.setattr(decisions, "_MOST_FILES", 2)
    monkeypatch.setattr(tombstones, "_SCRYPT_COST", 2)
    monkeypatch.setattr(delivery, "_POLL_SECONDS", {False: 0.05, True: 0.5})
    for name in "write_atomically", "delete":
        monkeypatch.setattr(storage, name, held_up(getattr(storage, name)))
    sender, delays = Sender(output, receiver).start(), [chance.random(), chance.random()]
    with ThreadPoolExecutor(6) as pool:
        works = commit, review, lambda: compact(output), lambda: rescore(output, next(bundles), notify)
        jobs = [pool.submit(repeat, work) for work in works]
        try:
            on_return = dict(zip(USERS[:2], pool.map(erase, USERS[:2], delays), strict=True))
        finally:
            stop.set()
        for job in jobs:
            job.result()
    assert sender.finish() == 0
    for user, (events_before, stored) in on_return.items():
        assert user not in f"{stored} {everything_in(output)} {receiver.events[events_before:]}"
    carols = [f"/uploads/carol-{number}" for number in range(next(numbers))]
    assert set(read_results(output)["uri"].to_pylist()) == set(carols) and set(carols[1::2]) <= set(receiver.events)
    assert set(decisions.read_decisions(output)["uri"].to_pylist()) == set(carols[:2])


def test_forget_beside_scan_watch_rescore_compact_and_review(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPSIFT_WEBHOOK_SECRET", base64.b64encode(bytes(32)).decode())
    output, watched, flagged = tmp_path / "results", tmp_path / "watched", FILES["aigc mp4"][0]
    chance, events, downloading, erased = random.Random(1), [], threading.Event(), threading.Event()
    stale = {"model_version": model_version(load_bundle()), "policy_version": "old"}
    for batch in range(20):
        owners = {f"{user}-{batch}-{number}": user for number, user in enumerate(chance.choices(USERS, k=100))}
        rows = [record(name, attributes=[Attribute("user", user)], **stale) for name, user in owners.items()]
        write_records(str(output), rows)
    others = {uri for uri in read_results(output)["uri"].to_pylist() if "alice" not in uri}

    def download():
        yield flagged[:-1]
        downloading.set()
        erased.wait()
        yield flagged[-1:]

    def answer(request):
        if request.command == "POST":
            events.append(json.loads(request.body)["uri"])
            return (200 if erased.is_set() else 500), {}, b""
        headers = {"ETag": "1", "Content-Length": len(flagged), "Content-Type": "video/mp4"}
        return 200, headers, download() if "slow" in request.path else [flagged]

    watched.mkdir()
    for name in "alice.mp4", "bob.mp4":
        (watched / name).write_bytes(flagged)
    with web_server(answer) as site, contextlib.ExitStack() as stack:
        stack.callback(erased.set)
        job = ["--output", output, "--notify", site, "--workers", 1, "--detectors", "provenance"]
        links = [f"{site}/{name}.mp4,{name.partition('-')[0]}" for name in ("alice-slow", "alice-waiting", "carol")]
        (tmp_path / "list.csv").write_text("\n".join(["uri,user", *links, "alice-gone.mp4,alice"]))
        review = stack.enter_context(running("review", output, "--port", 0))
        stack.enter_context(running("watch", watched, *job, "--settle-seconds", 0.1, "--compact-seconds", 1))
        wait_until(lambda: f"{watched}/alice.mp4" in events, 300)  # refused, so it is still to be sent
        page = re.search(r"http://\S+/", review.stdout.readline())[0]
        key = next(name for name in read_results(output)["scan_id"].to_pylist() if "alice" in name)
        wait_until(lambda: requests.get(f"{page}items/{key}").ok)
        scan = stack.enter_context(running("scan", f"@{tmp_path}/list.csv", *job))
        assert downloading.wait(300)

        def decide(seen):
            note = {"decision": "forged", "note": "about alice", "untouched": [], "in_sample": False, "seen": seen}
            return requests.post(f"{page}items/{key}/decision", json=note)

        seen = decide("").json()["seen"]
        rewrites = [["compact", output], ["rescore", output, "--models", "starter"]]
        jobs = [scan, *(stack.enter_context(running(*command)) for command in rewrites)]
        time.sleep(chance.random())
        run("forget", output, "--attribute", "user=alice", "--uri", watched / "alice.mp4")
        events_before, on_return = len(events), everything_in(output)
        erased.set()
        assert not decide(seen).ok and decide("").status_code == 404
        for command in jobs:
            assert command.wait(300) == 0, command.stdout.read()
        (tmp_path / "list.csv").write_text("uri,user\nalice-gone.mp4,alice")
        run("scan", f"@{tmp_path}/list.csv", watched, *job)
    assert "alice" not in f"{on_return} {everything_in(output)} {events[events_before:]}"
    arrived = {f"{watched}/bob.mp4", f"{site}/carol.mp4"}
    assert set(read_results(output)["uri"].to_pylist()) == others | arrived and arrived <= set(events)
