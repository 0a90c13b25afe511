"""Events reach their receiver at least once, and only for rows that are stored."""

import base64
import json
import threading
import time
from email.utils import formatdate

import pytest
import standardwebhooks

from deepsift.transforms.results import delivery, receivers, writer
from deepsift.transforms.results.compaction import compact
from deepsift.transforms.results.delivery import Notify, Sender
from deepsift.transforms.results.receivers import DeliveryError, Topic, Webhook
from deepsift.transforms.results.rescoring import rescore
from deepsift.transforms.results.tombstones import add_tombstone
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources.storage import InputError
from tests.commands import wait_until
from tests.records import bundle_with, judged, record
from tests.servers import web_server

SECRET = f"whsec_{base64.b64encode(bytes(range(32))).decode()}"


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("DEEPSIFT_WEBHOOK_SECRET", SECRET)
    monkeypatch.setattr(delivery, "_PATIENCE_SECONDS", 0)


@pytest.fixture
def hook():
    """A webhook, and the ids that it took. It refuses the rows whose names start with `refused`."""
    taken = []

    def answer(request):
        row = standardwebhooks.Webhook(SECRET).verify(request.body, dict(request.headers))
        if row["scan_id"].startswith("refused") or not request.headers["webhook-id"].startswith(row["scan_id"]):
            return 400, {}, b""
        taken.append(request.headers["webhook-id"])
        return 204, {}, b""

    with web_server(answer) as url:
        yield Webhook(url), taken


def store(output, receiver, *names, from_workers=False):
    rows = [record(name, verdict="not_flagged" if name == "clean" else "flagged") for name in names]
    write_records(str(output), rows, Notify(receiver, from_workers))


def test_flagged_rows_are_sent_signed_and_refused_ones_block_no_other(tmp_path, hook, monkeypatch):
    webhook, taken = hook
    monkeypatch.setattr(delivery, "_PROMPT_SECONDS", 60)
    store(tmp_path, webhook, "a", "clean", *(f"refused{number}" for number in range(60)), "z")
    problems = []
    sender = Sender(str(tmp_path), webhook, problems.append).start()
    assert (sender.finish(), sorted(taken), len(problems)) == (60, ["a", "z"], 1)


def test_every_outcome_can_be_sent_and_a_new_one_is_no_repeat(tmp_path, hook):
    webhook, taken = hook
    notify = Notify(webhook, from_workers=False, of_all_rows=True)
    rows = [record("a", status="failed"), record("b", verdict="not_flagged"), record("c", verdict="inconclusive")]
    write_records(str(tmp_path), rows, notify)
    write_records(str(tmp_path), [record("a", hours=1, verdict="flagged")], notify)
    assert Sender(str(tmp_path), webhook).start().finish() == 0
    assert sorted(taken) == ["a", "a-failed", "b-not_flagged", "c-inconclusive"]


def test_the_events_of_another_process_are_sent_only_once_they_have_waited(tmp_path, hook, monkeypatch):
    webhook, taken = hook
    monkeypatch.setitem(delivery._ADOPTION_SECONDS, False, 2)

    def store_as_another(name):
        write_records(str(tmp_path), [record(name, verdict="flagged")], Notify(webhook, False, launcher="another"))

    store_as_another("left over")
    sender = Sender(str(tmp_path), webhook).start()
    wait_until(lambda: taken)
    began = time.monotonic()
    store_as_another("theirs")
    wait_until(lambda: "theirs" in taken)
    assert time.monotonic() - began >= 2 and (sender.finish(), taken) == (0, ["left over", "theirs"])


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_receiver_is_left_alone_for_as_long_as_it_asks(tmp_path, monkeypatch, status):
    monkeypatch.setattr(delivery, "_PATIENCE_SECONDS", 60)
    times, pauses = [], iter([3, formatdate(time.time() + 600, usegmt=True)])
    with web_server(lambda _: times.append(time.monotonic()) or (status, {"Retry-After": next(pauses)}, b"")) as url:
        store(tmp_path, Webhook(url), "a", "b", "c")
        assert Sender(str(tmp_path), Webhook(url)).start().finish() == 3
    assert len(times) == 2 and times[1] - times[0] >= 3


def test_an_answer_that_drips_is_given_up(monkeypatch):
    monkeypatch.setattr(receivers, "_TIMEOUT_SECONDS", 0.5)

    def answer(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nX-Wait: ")
        while True:
            request.wfile.write(b".")
            time.sleep(0.1)

    with web_server(answer) as url, pytest.raises(DeliveryError, match="TimeoutError"):
        Webhook(url).send("a", b"{}")


def test_a_webhook_gets_the_password_in_its_url_and_none_from_netrc(tmp_path, monkeypatch):
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password private")
    monkeypatch.setenv("NETRC", str(tmp_path / ".netrc"))
    given = []
    with web_server(lambda request: given.append(request.headers["Authorization"]) or (200, {}, b"")) as url:
        for user in "", "a:b@":
            Webhook(url.replace("//", f"//{user}")).send("a", b"{}")
    assert given == [None, "Basic YTpi"]


def test_no_event_is_sent_once_its_upload_has_a_tombstone(tmp_path, hook):
    webhook, taken = hook
    store(tmp_path, webhook, "a", "b")
    add_tombstone(str(tmp_path), time.time(), versions=[("/uploads/a", "1")])
    assert (Sender(str(tmp_path), webhook).start().finish(), taken) == (0, ["b"])


def test_rescoring_announces_only_the_uploads_that_it_newly_flags(tmp_path, hook):
    webhook, taken = hook
    rescanned = [judged("superseded", 2, uri="/uploads/low", hours=-1), judged("low", -9)]
    write_records(str(tmp_path), [judged("flagged", 9), judged("new", 2), *rescanned])
    assert rescore(str(tmp_path), bundle_with(1), Notify(webhook, from_workers=False)).verdicts_changed == 2
    assert (Sender(str(tmp_path), webhook).start().finish(), taken) == (0, ["new"])


def test_events_outlive_a_dead_receiver_and_a_compaction(tmp_path, hook):
    with web_server(None) as url:
        dead, problems = Webhook(f"{url}/SECRET"), []
    for name in "ab":
        store(tmp_path, dead, name)
    assert Sender(str(tmp_path), dead, problems.append).start().finish() == 2
    assert "no answer from 127.0.0.1" in problems[0] and "SECRET" not in problems[0]
    compact(str(tmp_path))
    assert (Sender(str(tmp_path), hook[0]).start().finish(), sorted(hook[1])) == (0, ["a", "b"])


def test_no_event_is_sent_for_a_row_that_a_kill_lost(tmp_path, hook, monkeypatch):
    webhook, taken = hook
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(writer, "write_file", lambda *_: 1 / 0)
        store(tmp_path, webhook, "a")
    assert (Sender(str(tmp_path), webhook).start().finish(), taken) == (0, [])
    store(tmp_path, webhook, "a")
    assert (Sender(str(tmp_path), webhook).start().finish(), taken) == (0, ["a"])


def test_a_clusters_worker_writes_on_while_the_receiver_hangs(tmp_path):
    released, taken = threading.Event(), []

    def answer(request):
        taken.append(request.headers["webhook-id"])
        released.wait()
        return 200, {}, b""

    with web_server(answer) as url:
        store(tmp_path, Webhook(url), "a", from_workers=True)
        wait_until(lambda: taken)
        store(tmp_path, Webhook(url), "b", from_workers=True)
        released.set()
        wait_until(lambda: "b" in taken)
        assert delivery.sender_of_worker(str(tmp_path), Webhook(url)).finish() == 0


def test_a_topic(tmp_path, subscription):
    from google.cloud import pubsub_v1

    topic = Topic(subscription[0].replace("subscriptions", "topics"))
    store(tmp_path, topic, "a")
    assert Sender(str(tmp_path), topic).start().finish() == 0
    (received,) = pubsub_v1.SubscriberClient().pull(subscription=subscription[0], max_messages=9).received_messages
    assert dict(received.message.attributes) == {"scan_id": "a", "event_id": "a"}
    assert json.loads(received.message.data)["uri"] == "/uploads/a"


@pytest.mark.parametrize("given", ["", "whsec_c2hvcnQ=", "a password that is long enough, but no base64"])
def test_a_weak_or_missing_secret_is_refused(given, monkeypatch):
    monkeypatch.setenv("DEEPSIFT_WEBHOOK_SECRET", given)
    with pytest.raises(InputError, match="DEEPSIFT_WEBHOOK_SECRET"):
        Webhook("http://127.0.0.1").key()
