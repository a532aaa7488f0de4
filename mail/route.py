"""The path of a message, seen the same way from every entrance and in a stored copy.

A proxy gets the MTA's own Received field, a milter gets only the client's details, and a
delivered copy has further local hops on top. All three come down to one list that starts at the
first relay that we do not trust, so training sees what serving saw.
"""

import ipaddress
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from ..config.settings import Network
from .hostnames import ascii_name, from_field
from .mime import CUT, MAX_HEADER_BYTES, Fields, Message
from .received import NO_CLIENT, Hop, hop_from, parse_received
from .values import Envelope

MAX_HOPS = 30
_LONGEST_PATH = 900  # bytes; the milter cuts an address at 1,024, and Postfix folds it at 998

_NOT_A_FIELD = re.compile(rb"\n(?![ \t]|[!-9;-~]+[ \t]*:)")
_LOGGED_IN = ("esmtpa", "esmtpsa", "utf8smtpa", "utf8smtpsa")  # RFC 3848, RFC 6531
_SAYS_LOGGED_IN = re.compile(r"\(authenticated\b|\b(?:with|via) (?:https?|asmtp)\b")
_FOR = re.compile(r" for <?([^\s<>;]+)")
_DELIVERY_FIELDS = ("x-original-to", "envelope-to", "x-envelope-to", "delivered-to")
_FETCHED = ("pop3", "imap", "pop3s", "imaps")  # our own mail program, emptying a mailbox
_NO_CONNECTION = ("lmtp", "utf8lmtp", "local", *_FETCHED)  # these need not record an address
# A program on that host, as Sendmail, OpenSMTPD and dma record it.
_LOCAL_USER = re.compile(r"(?:\(from |from \S+ \()(?:(?:\S+@)?localhost|\S+ \[local\]|uid \d+)\)")


class Route(NamedTuple):
    relay: Hop | None  # the first untrusted client; None if the message came from one of our users
    claims: list[tuple[Hop, str]]  # the hops before it, latest first, with their raw fields
    own_fields: int  # how many fields at the top of the header our own servers wrote
    sender: str | None  # of the envelope, in lower case
    forwarded: bool = False  # a declared forwarder's hop was passed over
    recipient_domains: tuple[str, ...] = ()  # as the relay named them; none if that is not known
    complete: bool = True  # False if there were more than MAX_HOPS
    sent_to: str = ""  # the relay's one recipient, if our own server has recorded it

    @property
    def sender_domain(self) -> str:
        return self.sender.rpartition("@")[2][:253] if self.sender and "@" in self.sender else ""


def is_authors_hop(hop: Hop, field: str) -> bool:
    """Whether the field says that its client logged in, as an author does at their provider."""
    if hop.protocol in _LOGGED_IN:
        return True
    field = field.lower()
    # The pattern is tried at every letter, so plain searches rule most fields out first.
    likely = "(authenticated" in field or " http" in field or " asmtp" in field
    return likely and bool(_SAYS_LOGGED_IN.search(field))


def _may_hide_a_stranger(hop: Hop, field: str) -> bool:
    if hop is NO_CLIENT:
        return False
    local = hop.address or hop.protocol.startswith(_NO_CONNECTION) or _LOCAL_USER.match(field)
    return not (hop.by and local)


def _is_whole(address: str) -> bool:
    unclosed = address.startswith("<") and not address.endswith(">")
    return not unclosed and len(address.encode(errors="replace")) <= _LONGEST_PATH


def _with_ascii_domain(address: str) -> str:
    local, at, domain = address.lower().rpartition("@")
    return local + at + ascii_name(domain)


def _addresses(texts: Iterable[str]) -> list[str]:
    return [_with_ascii_domain(a.strip("<> .")) for a in texts if "@" in a and _is_whole(a)]


def _sent_to(field: str) -> str:
    """The `for` clause of a Received field. All that the client said of itself precedes the id."""
    last = "" if field.endswith(CUT) else field.rpartition(" id ")[2]
    named = [] if '"' in last else _addresses(map(from_field, _FOR.findall(last)[-1:]))
    return named[0] if named else ""


def _recipient_domains(envelope: Envelope, own: Fields, sent_to: str = "") -> tuple[str, ...]:
    """From the record that is nearest to the relay's RCPT, since aliases rewrite the later ones."""
    records = [
        [sent_to],
        envelope.recipients,
        *([from_field(v) for name, v in own if name == field][-1:] for field in _DELIVERY_FIELDS),
    ]
    for addresses in records:
        if found := _addresses(addresses):
            return tuple(dict.fromkeys(address.rpartition("@")[2] for address in found))
    return ()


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
    """Follow the Received fields down to the first stranger. Private addresses are trusted.

    Mail is from inside only if every hop shows it. Otherwise its relay may have no address.
    """
    passed_over = (*trusted, *forwarders)

    def is_stranger(hop: Hop) -> bool:
        if not hop.public or hop.protocol in _FETCHED:
            return False
        return not (passed_over and _within(hop.address, passed_over))

    received = [field for field in message.fields if field[0] == "received"]
    complete = len(received) <= MAX_HOPS
    hops = [(parse_received(value), value) for _, value in received[:MAX_HOPS]]
    sender = envelope.sender
    if sender is None and (path := message.first.get("return-path")) is not None:
        sender = path.partition("<")[2].rsplit(">", 1)[0] if "<" in path else path
        sender = None if path.endswith(CUT) else from_field(sender)
    sender = sender and (_with_ascii_domain(sender) if _is_whole(sender) else None)

    helo = (envelope.helo or "").lower()
    client = hop_from(envelope.client_address or "", envelope.client_name, helo)
    first = None
    for number, (hop, field) in enumerate(hops):
        # Below a field whose address was cut off, all may be forged.
        if is_stranger(hop) if hop.address else field.endswith(CUT):
            first = number
            break
    if is_stranger(client) and (
        not envelope.recorded or first is None or hops[first][0].address != client.address
    ):
        # The MTA's own field is not among them.
        return Route(client, hops, 0, sender, False, _recipient_domains(envelope, []), complete)
    forwarded = bool(forwarders) and any(
        hop.address and _within(hop.address, forwarders)
        for hop in (client, *(hop for hop, _ in hops[:first]))
    )
    if first is None or (hops[first][0].protocol in _LOGGED_IN and not forwarded):
        doubts = (n for n, hop in enumerate(hops[:first]) if _may_hide_a_stranger(*hop))
        first = next(doubts, MAX_HOPS - 1 if first is None and not complete else None)
        if first is None:
            return Route(None, [], 0, sender, complete=complete)
        hops[first] = hop_from("", "", hops[first][0].helo), hops[first][1]
    relay = client if is_stranger(client) and client.helo else hops[first][0]
    own_fields = message.fields.index(received[first]) + 1
    sent_to = _sent_to(received[first][1])
    domains = _recipient_domains(envelope, message.fields[:own_fields], sent_to)
    relay = replace(relay, by="", protocol="")
    return Route(
        relay, hops[first + 1 :], own_fields, sender, forwarded, domains, complete, sent_to
    )
