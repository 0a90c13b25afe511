"""Several moderators and several servers on one results folder."""

import base64
import getpass
import hashlib
import json
import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests
import standardwebhooks
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.auth import crypt, jwt

from deepsift.pipelines.review import sign_in
from deepsift.transforms.common.record import Attribute
from deepsift.transforms.results import claims
from deepsift.transforms.results.decision_events import DECISION_EVENTS
from deepsift.transforms.results.decisions import history_of
from deepsift.transforms.results.erasure import forget
from deepsift.transforms.results.outbox import event_notes, read_event
from deepsift.transforms.results.query import run_query
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources import storage
from tests import services
from tests.commands import run, running, wait_until
from tests.records import judged as row
from tests.reviewing import Server
from tests.servers import web_server
from tests.traces import everything_in

SECRET = "a secret that only the proxy knows"


def selected(output, sql):
    with run_query(output, sql) as rows:
        return [tuple(line.values()) for line in rows.read_all().to_pylist()]


def signed_in(name, secret=SECRET):
    return {"Authorization": "Basic " + base64.b64encode(f"{name}:{secret}".encode()).decode()}


@pytest.mark.parametrize(("place", "pairs"), [("folder", 20), ("s3", 3), ("gcs", 3)])
def test_of_two_servers_that_decide_together_one_is_refused(place, pairs, tmp_path, request):
    folder = {"s3": "s3_bucket", "gcs": "bucket"}.get(place)
    folder = "gs://" * (place == "gcs") + request.getfixturevalue(folder) if folder else tmp_path
    servers, together = [Server(folder, [row(f"{n}", 9) for n in range(pairs)]), Server(folder)], threading.Barrier(2)

    def decide(server, decision):
        for number in range(pairs):
            together.wait()
            yield server.decide(f"{number}", decision, seen="").status_code

    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(list, map(decide, servers, ["forged", "genuine"])))
    assert [sorted(pair) for pair in zip(*answers, strict=True)] == [[200, 409]] * pairs
    assert len(servers[0].decisions()) == pairs


def test_ten_moderators_get_different_uploads_until_a_claim_lapses(tmp_path, monkeypatch):
    servers = [Server(tmp_path, [row(f"{n:02}", 9 - n / 10) for n in range(20)]), Server(tmp_path)]
    with ThreadPoolExecutor(10) as pool:
        keys = list(pool.map(lambda n: servers[n % 2].next(f"window {n}"), range(10)))
    assert len(set(keys) - {None}) == 10
    server = servers[0]
    assert server.get("/items").json["list"].count("open elsewhere") == 10
    assert server.client.post(f"/items/{keys[0]}/claim").json["key"] is None
    server.client.post("/release", headers={"X-Window": "window 0"})
    assert server.client.post(f"/items/{keys[0]}/claim").json["key"] == keys[0]
    later = time.time() + 100
    monkeypatch.setattr(claims.time, "time", lambda: later)
    assert [server.next(window) for window in "ab"] == ["00", "01"]


def test_the_next_upload_follows_one_that_another_has_decided(tmp_path):
    server = Server(tmp_path, [row(name, 9 - place) for place, name in enumerate("abcde")])
    for key in "cde":
        server.decide(key, "forged" if key != "d" else None)
    assert [server.next(after="c"), server.next(after="c", way="back")] == ["d", "b"]
    assert [server.next(after="e"), server.next(after="e", way="around")] == [None, "a"]
    server.decide("b", "unsure")
    assert server.keys(view="unsure") == ["b"] and server.get("/items").json["unsure"] == 1


def test_decisions_of_release_0_2_0_open_whole_and_are_added_to(tmp_path):
    shutil.copytree(Path(__file__).parent / "decisions-0.2.0", tmp_path / "results")
    server = Server(tmp_path, rows := [row(name, 9) for name in "abc"])
    holding = "SELECT uri[10:], decision, note, untouched, in_sample, reviewer FROM decisions ORDER BY 1"
    stored = [("a", "forged", "swapped, é", ["speech"], True, None), ("b", "unsure", "ask", [], False, None)]
    assert selected(server.output, holding) == stored and server.keys() == ["c"]
    shown = server.get("/items/a").json
    assert shown["notes"] == ["first thought", "swapped, é"] and shown["entry"]["untouched"] == ["speech"]
    assert "1 of 1 forgeries were caught" in server.figures()
    server.decide("b", "genuine")
    assert selected(server.output, holding) == [stored[0], ("b", "genuine", "ask", [], False, getpass.getuser())]
    assert [entry.decision for entry in history_of(server.output, rows[2])] == ["forged", None]


def test_every_note_and_reviewer_is_kept_until_the_upload_is_erased(tmp_path):
    alice = row("alice", 9, content_sha256="same", attributes=[Attribute("user", "alice")])
    server = Server(tmp_path, [alice, row("other", 8)], sign_in=sign_in.by_shared_secret(SECRET), notifies=True)
    ann, ben = signed_in("ann"), signed_in("ben")
    seen = server.decide("same", "genuine", note="alice's own", seen="", headers=ann).json["seen"]
    for _ in range(2):  # as when the first answer is lost
        server.client.post("/items/same/note", json={"note": "look at alice's ear"}, headers=ben)
    server.client.post("/items/other/note", json={"note": "later"}, headers=ben)
    holding = "SELECT decision, reviewer, note FROM decisions"
    assert selected(server.output, holding) == [("genuine", "ann", "look at alice's ear")]
    assert server.decide("same", "forged", seen=seen, headers=ben).json["notes"][0] == "alice's own"
    history = "SELECT reviewer, decision, is_note FROM decision_history WHERE note <> 'later' ORDER BY decided_at"
    entries = [("ann", "genuine", False), ("ben", "genuine", True), ("ben", "forged", False)]
    assert selected(server.output, history) == entries
    events = [read_event(note) for note in event_notes(server.output, DECISION_EVENTS.folder)]
    assert len(DECISION_EVENTS.with_stored(server.output, events)) == 2

    server.client.post("/items/same/claim", headers=ann)
    server.add(row("copy", 9, content_sha256="same"))
    forget(server.output, attributes=[("user", "alice")])
    assert "alice" not in everything_in(server.output) and not storage.list_names(f"{server.output}/_decisions/claims")
    assert selected(server.output, history) == [entries[0], entries[2]]


def test_only_a_token_that_iap_signed_for_us_names_a_reviewer(tmp_path, monkeypatch):
    ours, other = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    public = ours.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    server, now = Server(tmp_path, [row("a", 9)], sign_in=sign_in.by_iap("/projects/1/x")), int(time.time())

    def page(key=ours, **changes):
        said = {"iss": "https://cloud.google.com/iap", "aud": "/projects/1/x", "iat": now - 600, "exp": now + 600}
        token = jwt.encode(crypt.ES256Signer(key, "1"), said | {"email": "ann@example.com"} | changes)
        return server.get("/", headers={"X-Goog-IAP-JWT-Assertion": token.decode()})

    with web_server(lambda _: (200, {}, json.dumps({"1": public.decode()}).encode())) as site:
        monkeypatch.setattr(sign_in, "_IAP_KEYS", site)
        assert "ann@example.com" in page().text
        refused = [page(other), page(aud="/projects/2/x"), page(iss="someone"), page(exp=now - 100), server.get("/")]
        refused.append(server.get("/", headers={"X-Goog-IAP-JWT-Assertion": "not a token"}))
    assert {answer.status_code for answer in refused} == {403} and server.get("/healthz").status_code == 200


def test_a_team_decides_through_oauth2_proxy_and_the_platform_is_told(tmp_path, monkeypatch):
    program, key, events = services.require(services.INSTALLED / "proxy/bin/oauth2-proxy"), b"k" * 32, []
    write_records(output := str(tmp_path / "results"), [row("a", 9, attributes=[Attribute("user", "7")])])
    assert "needs a proxy" in run("review", output, "--host", "0.0.0.0", status=2).stderr
    monkeypatch.setenv("DEEPSIFT_PROXY_SECRET", SECRET)
    monkeypatch.setenv("DEEPSIFT_WEBHOOK_SECRET", f"whsec_{base64.b64encode(key).decode()}")
    (tmp_path / "users").write_text(f"ann:{{SHA}}{base64.b64encode(hashlib.sha1(b'password').digest()).decode()}\n")

    def receive(request):
        events.append(standardwebhooks.Webhook(key).verify(request.body, dict(request.headers)))
        return 200, {}, b""

    with (
        web_server(receive) as platform,
        running("review", output, "--host", "127.0.0.2", "--port", 0, "--notify", platform) as process,
    ):
        direct = re.search(r"http://\S+/", process.stdout.readline())[0]
        options = [f"--upstream={direct}", f"--basic-auth-password={SECRET}", f"--htpasswd-file={tmp_path}/users"]
        options += ["--client-id=x", "--client-secret=x", f"--cookie-secret={'c' * 32}", "--cookie-secure=false"]
        # Its own form signs in here, so the provider is never asked.
        options += ["--provider=github", *(f"--{name}-url={platform}" for name in ("login", "redeem", "validate"))]
        with services.Server(lambda port: [program, f"--http-address=127.0.0.1:{port}", *options]) as proxy:
            site, session = f"http://{proxy.address}", requests.Session()
            assert session.get(f"{site}/items").status_code == 403
            page = session.post(f"{site}/oauth2/sign_in", {"username": "ann", "password": "password"})
            assert ">ann<" in page.text
            wait_until(lambda: session.get(f"{site}/items/a").ok)
            entry = {"decision": "forged", "note": "why", "untouched": [], "in_sample": False, "seen": ""}
            claimed = {"X-Forwarded-User": "ben", "Origin": site}
            assert session.post(f"{site}/items/a/decision", json=entry, headers=claimed).ok
        for headers in {}, claimed, signed_in("ben", "a guess"), signed_in(""):
            assert requests.get(f"{direct}items", headers=headers).status_code == 403
        wait_until(lambda: events)
        process.terminate()
        assert process.wait(30) == 0
    said = {"type": "decision", "uri": "/uploads/a", "decision": "forged", "reviewer": "ann", "note": "why"}
    assert events == [events[0] | said | {"attributes": [{"key": "user", "value": "7"}]}]
