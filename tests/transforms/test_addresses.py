"""Where links may lead. Addresses are only judged here; every request goes to a server of the test's own."""

import base64

import pytest

from deepsift.transforms.common.limits import Limits
from deepsift.transforms.sources import addresses
from deepsift.transforms.sources.addresses import Reach, allowed_reach, check_address, reach_of, reaches_of
from deepsift.transforms.sources.http import download
from deepsift.transforms.sources.links import LinkError
from tests.servers import web_server

CLOSED = """
    169.254.169.254 169.254.170.2 169.254.169.254. 2852039166 0xa9fea9fe 0251.0376.0251.0376 169.254.43518
    %31%36%39.254.169.254 １６９。２５４。１６９。２５４ ::ffff:169.254.169.254 ::ffff:a9fe:a9fe ::a9fe:a9fe
    64:ff9b::a9fe:a9fe 2002:a9fe:a9fe:: fe80::1 FE80::1%25eth0 fd00:ec2::254 fd20:ce::254 100.100.100.200
    168.63.129.16 192.0.0.192 Metadata.Google.Internal.
"""
PRIVATE = "127.0.0.1 127.1 0 10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 ::1 :: fd12::1 fec0::1 ::ffff:10.0.0.1"
PUBLIC = "8.8.8.8 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808"


@pytest.mark.parametrize(("hosts", "reach"), [(CLOSED, Reach.CLOSED), (PRIVATE, Reach.PRIVATE), (PUBLIC, Reach.PUBLIC)])
def test_an_address_in_any_spelling(hosts, reach):
    assert [host for host in hosts.split() if reaches_of(host) != {reach}] == []


def test_what_is_allowed():
    assert allowed_reach({Reach.PRIVATE}, after_public=False) == Reach.PRIVATE
    for reaches in {Reach.PUBLIC}, {Reach.PUBLIC, Reach.PRIVATE}, set():
        assert allowed_reach(reaches, after_public=False) == Reach.PUBLIC
    with pytest.raises(LinkError, match="link-local"):
        allowed_reach({Reach.PUBLIC, Reach.CLOSED}, after_public=False)
    with pytest.raises(LinkError, match="public host to a private"):
        allowed_reach({Reach.PRIVATE}, after_public=True)
    for reach in Reach.PUBLIC, Reach.PRIVATE:
        with pytest.raises(PermissionError):
            check_address("169.254.169.254", reach)


def fetched(link, headers=None):
    with download(link, Limits(), headers) as file:
        return file.read()


@pytest.fixture
def recorder():
    """A server's URL, and the requests that it got."""
    requests = []
    with web_server(lambda request: requests.append(request) or (200, {}, b"file")) as url:
        yield url, requests


@pytest.mark.parametrize(
    ("second", "words"), [(Reach.PRIVATE, "public host to a private"), (Reach.PUBLIC, "now has a private address")]
)
def test_a_public_host_cannot_redirect_to_a_private_one_even_if_its_name_lies(recorder, monkeypatch, second, words):
    inner, requests = recorder
    names = iter([{Reach.PUBLIC}, {second}])
    monkeypatch.setattr(addresses, "reaches_of", lambda _: next(names))
    monkeypatch.setattr(addresses, "reach_of", lambda _: Reach.PUBLIC)  # loopback stands in, until it has answered

    def redirect(_):
        monkeypatch.setattr(addresses, "reach_of", reach_of)
        return 302, {"Location": inner}, b""

    with web_server(redirect) as outer, pytest.raises(LinkError, match=words):
        fetched(outer)
    assert requests == []


def test_a_proxy_is_used_but_is_no_way_round(recorder, monkeypatch):
    proxy, requests = recorder
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy.replace("//", "//me:word@"))
    assert fetched(f"{proxy}/a") == b"file"
    monkeypatch.setattr(addresses, "reaches_of", lambda _: {Reach.CLOSED})
    with pytest.raises(LinkError, match="link-local"):
        fetched(f"{proxy}/b")
    assert [(request.path, request.headers["Proxy-Authorization"]) for request in requests] == [
        (f"{proxy}/a", f"Basic {base64.b64encode(b'me:word').decode()}")
    ]


def test_a_server_gets_only_the_credentials_that_are_meant_for_it(recorder, monkeypatch, tmp_path):
    other, requests = recorder
    (tmp_path / "netrc").write_text("default login me password word")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    seen = []

    def redirect(request):
        seen.append(request.headers["Authorization"])
        return 302, {"Location": other if request.path == "/again" else f"{url}/again"}, b""

    with web_server(redirect) as url:
        fetched(url), fetched(url.replace("//", "//u:p@")), fetched(url, {"Authorization": "Bearer 1"})
    assert seen == [None, None, "Basic dTpw", "Basic dTpw", "Bearer 1", "Bearer 1"]
    assert [request.headers["Authorization"] for request in requests] == [None] * 3
