"""The path of a message, seen the same way from every entrance and in a stored copy.

A proxy gets the MTA's own Received field, a milter gets only the client's details, and a
delivered copy has further local hops on top. All three come down to one list that starts at the
first relay that we do not trust, so training sees what serving saw.
"""

import ipaddress
import re
from functools import lru_cache
from typing import NamedTuple

from ..config import Network
from .mime import MAX_HEADER_BYTES, Message
from .received import Hop, canonical_address, host_name, parse_received
from .values import Envelope

MAX_HOPS = 30

# Loopback, private (RFC 1918, 4193), shared (RFC 6598), link-local and unspecified addresses.
_PRIVATE = re.compile(
    r"(?:0|10|127|169\.254|192\.168|172\.(?:1[6-9]|2\d|3[01])"
    r"|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7]))\.|::1?$|f[cd]\w\w:|fe[89ab]\w:"
)
_NOT_A_FIELD = re.compile(rb"\n(?![ \t]|[!-9;-~]+[ \t]*:)")
_LOGGED_IN = ("esmtpa", "esmtpsa", "utf8smtpa", "utf8smtpsa")  # RFC 3848, RFC 6531
_FETCHED = ("pop3", "imap", "pop3s", "imaps")  # our own mail program, emptying a mailbox


class Route(NamedTuple):
    relay: Hop | None  # the first untrusted client; None if the message came from one of our users
    claims: list[tuple[Hop, str]]  # the hops before it, latest first, with their raw fields
    own_fields: int  # how many fields at the top of the header our own servers wrote
    sender: str | None  # of the envelope, in lower case
    forwarded: bool = False  # a declared forwarder's hop was passed over


def is_private(address: str) -> bool:
    """Whether a canonical address means nothing outside its own site."""
    return _PRIVATE.match(address) is not None


@lru_cache(4096)
def _within(address: str, networks: tuple[Network, ...]) -> bool:
    parsed = ipaddress.ip_address(address)
    return any(parsed in network for network in networks)


def as_queued(raw: bytes) -> bytes:
    """The message with its header ended at the first line that is no field, as MTAs end it.

    A proxy before the queue gets the client's bytes under the MTA's Received field, and Postfix
    mends them only afterwards. All other entrances, and the reader, get the mended message.
    """
    if not raw.startswith(b"Received:"):
        return raw
    stray = _NOT_A_FIELD.search(raw, 0, MAX_HEADER_BYTES)
    at = stray.end() if stray else len(raw)
    # Close to the limit, a sound field may have been cut before its colon.
    if at == len(raw) or at > MAX_HEADER_BYTES - 1000 or raw.startswith((b"\n", b"\r\n"), at):
        return raw
    return b"\r\n".join((raw[:at], memoryview(raw)[at:]))


def trace(
    message: Message,
    envelope: Envelope,
    trusted: tuple[Network, ...] = (),
    forwarders: tuple[Network, ...] = (),
) -> Route:
    """Follow the Received fields down to the first stranger. Private addresses are trusted."""
    passed_over = (*trusted, *forwarders)

    def is_stranger(hop: Hop) -> bool:
        return not (
            not hop.address
            or is_private(hop.address)
            or hop.protocol in _FETCHED
            or (passed_over and _within(hop.address, passed_over))
        )

    fields = [(at, value) for at, (name, value) in enumerate(message.fields) if name == "received"]
    hops = [(parse_received(value), value) for _, value in fields[:MAX_HOPS]]
    sender = envelope.sender
    if sender is None and (path := message.first.get("return-path")) is not None:
        sender = path.partition("<")[2].partition(">")[0] if "<" in path else path
        sender = sender.encode("latin-1").decode(errors="replace")
    sender = sender and sender.lower()

    address = canonical_address(envelope.client_address or "")
    client = Hop(address, host_name(envelope.client_name), (envelope.helo or "").lower(), "", "")
    first = next((n for n, (hop, _) in enumerate(hops) if is_stranger(hop)), None)
    own_hop = envelope.recorded and first is not None and hops[first][0].address == address
    if is_stranger(client) and not own_hop:
        return Route(client, hops, 0, sender)
    forwarded = bool(forwarders) and any(
        hop.address and _within(hop.address, forwarders)
        for hop in (client, *(hop for hop, _ in hops[:first]))
    )
    if first is None or (hops[first][0].protocol in _LOGGED_IN and not forwarded):
        return Route(None, [], 0, sender)
    relay = client if is_stranger(client) and client.helo else hops[first][0]
    relay = relay._replace(by="", protocol="")
    return Route(relay, hops[first + 1 :], fields[first][0] + 1, sender, forwarded)
