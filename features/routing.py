"""The route of a message: the first untrusted relay, the hops that it claims, and their clocks.

Only what the sender or the session supplied is read. What our own servers added, the time of
arrival included, differs from one entrance to the next.
"""

import re
from calendar import timegm
from collections.abc import Sequence
from email.utils import parsedate
from functools import lru_cache
from itertools import pairwise

from ..mail.mime import Message
from ..mail.received import Hop
from ..mail.route import Route, is_private
from .domains import registered
from .groups import Sample

MASK_DIGITS = bytes.maketrans(b"123456789", b"000000000")

_DYNAMIC = re.compile(
    r"\d{1,3}[-._]\d{1,3}[-._]\d{1,3}|[0-9a-f]{8}|\d{9}"
    r"|(?<![a-z])(?:[avx]?dsl|dyn|dynamic|dhcp|dial\w*|ppp\w*|pools?|cable|cpe|dip)(?![a-z])"
)
_DOTTED_QUAD = re.compile(r"\[\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}\]")
_DATE = re.compile(
    r"\D{0,20}+(\d\d? +\w{3} +\d{2,4}) +(\d\d?):(\d\d?)(?::(\d\d?))? *([-+]\d{4}|[A-Z]{3})?",
    re.ASCII,
)
_ZONES = {  # RFC 5322, 4.3
    f"{region}{season}T": standard + summer
    for region, standard in zip("ECMP", range(-500, -900, -100), strict=True)
    for season, summer in (("S", 0), ("D", 100))
}
_HOUR = 3600


def _timestamp(text: str) -> int | None:
    """Seconds on a common clock, from an RFC 5322 date; None if it is no possible date."""
    match = _DATE.match(text)
    if match is None:
        return None
    day, hour, minute, second, zone = match.groups("0")
    days, offset = _day_number(day), _ZONES.get(zone)
    if offset is None:
        offset = int(zone) if zone[-1].isdigit() else 0
    if days is None or abs(offset) > 1400:
        return None
    ahead = int(offset / 100) * 60 + abs(offset) % 100 * (-1 if offset < 0 else 1)
    return ((days * 24 + int(hour)) * 60 + int(minute) - ahead) * 60 + int(second)


@lru_cache(256)
def _day_number(day: str) -> int | None:
    parsed = parsedate(f"{day} 00:00")
    return timegm(parsed) // 86400 if parsed and 1980 < parsed[0] < 2100 else None


@lru_cache(4096)
def traits(hop: Hop) -> Sequence[str]:
    """The signals that describe one client."""
    traits = []
    if not hop.name:
        traits.append("NO_REVERSE_NAME")
    elif _DYNAMIC.search(hop.name):
        traits.append("DYNAMIC_NAME")
    if "." not in hop.helo or not hop.helo[-1].isalpha():
        traits.append("HELO_NOT_A_HOST")
    elif hop.name and registered(hop.name) != registered(hop.helo):
        traits.append("HELO_MISMATCH")
    return traits


@lru_cache(4096)
def _identity(hop: Hop) -> Sequence[str]:
    if ":" in hop.address:
        blocks = hop.address.split(":")
        tokens = ["ipv6", ":".join(blocks[:2]), ":".join(blocks[:3])]
    else:
        network = hop.address.rpartition(".")[0]
        tokens = [hop.address, network, network.rpartition(".")[0], network.partition(".")[0]]
    for name in (hop.name, hop.helo):
        if name[-1:].isalpha():
            tokens += (registered(name), name[name.rfind(".") :] if "." in name else "bare")
    return tokens


def _clocks(sample: Sample, message: Message, route: Route) -> list[str]:
    written = _timestamp(message.first.get("date", ""))
    if written is None:
        sample.signals["BAD_DATE"] = ""
    stamps = [_timestamp(raw.rpartition(";")[2]) for _, raw in route.claims]
    times = [time for time in (*stamps, written) if time is not None]
    delays = [later - earlier for later, earlier in pairwise(times)]
    if not delays:
        return []
    if min(delays) < -_HOUR / 2:
        sample.signals["CLOCK_JUMP"] = ""
    if max(delays) > 3 * _HOUR:
        sample.signals["LONG_DELAY"] = ""
    return [f"delay{(max(max(delays), 0) // 8).bit_length() // 2}"]


def _chain(sample: Sample, relay: Hop, route: Route) -> None:
    later = relay
    for hop, raw in route.claims:
        # An honest hop was written by the host that the next one names as its client.
        if "." in hop.by and later.address and not is_private(later.address):
            names = {registered(name) for name in (later.name, later.helo)}
            if registered(hop.by) not in names and hop.by != later.address:
                sample.signals["BROKEN_CHAIN"] = hop.by
        first = hop.address.partition(".")[0]
        if (first.isdigit() and int(first) > 223) or (not hop.address and _DOTTED_QUAD.search(raw)):
            sample.signals["FORGED_HOP"] = hop.address
        later = hop


def add_routing(sample: Sample, message: Message, route: Route) -> None:
    tokens = _clocks(sample, message, route)
    if (relay := route.relay) is not None:
        for trait in traits(relay):
            sample.signals[trait] = relay.helo if "HELO" in trait else relay.name or relay.address
        if not route.claims:
            sample.signals["DIRECT_DELIVERY"] = ""
        _chain(sample, relay, route)
        public = [hop for hop, _ in route.claims if hop.address and not is_private(hop.address)]
        tokens += (f"hops{min(len(route.claims), 8)}", f"public{min(len(public), 4)}")
        for hop in (relay, *public):
            tokens += _identity(hop)
        tokens += (f"origin:{trait}" for trait in traits(public[-1] if public else relay))
        lines = [f"{relay.helo} ({relay.name})"]
        lines += (raw[:300].rpartition(";")[0].partition(" for <")[0] for _, raw in route.claims)
        words = " ".join(lines).encode().lower().translate(MASK_DIGITS).split()
        sample.texts["RECEIVED"] = b" ".join(words)
    sample.add_tokens("ROUTE", tokens)
