"""Which addresses a link may lead to. A list of links may come from strangers."""

import contextlib
import socket
from collections.abc import Collection
from enum import StrEnum
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import unquote

from cachetools.func import ttl_cache

from deepsift.transforms.sources.links import LinkError

_CLOSED = [
    ip_network(network)
    for network in (
        "169.254.0.0/16",  # link-local, with the metadata servers of most clouds
        "fe80::/10",
        "fd00:ec2::/32",  # AWS
        "fd20:ce::254",  # Google
        "168.63.129.16",  # Azure
        "100.100.100.200",  # Alibaba
        "192.0.0.192",  # Oracle
        "fd00:c1::a9fe:a9fe",
        "fd00:a9fe:a9fe::1",  # Akamai
        "fd00:42::42",  # Scaleway
    )
]
# A proxy may know these names where this machine does not.
_CLOSED_NAMES = {"metadata", "metadata.google.internal", "metadata.goog", "instance-data", "instance-data.ec2.internal"}
# Compatible, mapped, translated and NAT64 addresses, whose last four bytes are the real destination.
_CARRYING_IPV4 = [
    ip_network(network) for network in ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48")
]


class Reach(StrEnum):
    PUBLIC = "public"
    PRIVATE = "private"
    CLOSED = "link-local or metadata"


def reach_of(address: str) -> Reach:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        is_carrier = any(ip in network for network in _CARRYING_IPV4)
        ip = IPv4Address(ip.packed[-4:]) if is_carrier else ip.sixtofour or (ip.teredo[1] if ip.teredo else ip)
    if any(ip in network for network in _CLOSED):
        return Reach.CLOSED
    return Reach.PUBLIC if ip.is_global and not getattr(ip, "is_site_local", False) else Reach.PRIVATE


@ttl_cache(1024, ttl=10)  # type: ignore[untyped-decorator]
def reaches_of(host: str) -> frozenset[Reach]:
    """Of every address that a host stands for. An address is read as leniently as a proxy might read it."""
    plain = unquote(host).lower().rstrip(".").encode("idna").decode()
    if plain in _CLOSED_NAMES:
        return frozenset({Reach.CLOSED})
    for name, flags in (plain.partition("%")[0], socket.AI_NUMERICHOST), (unquote(host), 0):
        with contextlib.suppress(socket.gaierror):
            found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM, flags=flags)
            return frozenset(reach_of(str(address[0])) for *_, address in found)
    return frozenset()


def allowed_reach(reaches: Collection[Reach], *, after_public: bool) -> Reach:
    """The one kind of address at which a host may be asked. Only a wholly private host counts as private."""
    if Reach.CLOSED in reaches:
        raise LinkError(f"the link leads to a {Reach.CLOSED} address, which is never opened")
    if after_public and Reach.PRIVATE in reaches:
        raise LinkError("the link is redirected from a public host to a private address, which is not followed")
    return Reach.PRIVATE if set(reaches) == {Reach.PRIVATE} else Reach.PUBLIC


def check_address(address: str, allowed: Reach) -> None:
    """For the address that is about to be connected to, since a name can resolve to another each time."""
    if (reach := reach_of(address)) != allowed:
        raise PermissionError(0, f"the host was taken to be {allowed}, but now has a {reach} address")
