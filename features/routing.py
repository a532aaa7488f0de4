"""The route of a message: the first untrusted relay, the hops that it claims, and their clocks.

Only what the sender or the session supplied is read. What our own servers added, the time of
arrival included, differs from one entrance to the next.
"""

import re
from calendar import timegm
from collections.abc import Sequence
from email.utils import parsedate
from functools import lru_cache

from ..mail.domains import registered
from ..mail.mime import Message
from ..mail.reading import Reading
from ..mail.received import Hop
from ..mail.route import Route, is_authors_hop
from .groups import Sample

MASK_DIGITS = bytes.maketrans(b"123456789", b"000000000")
FOLD = MASK_DIGITS.lower()  # and capitals become small letters

_DYNAMIC = re.compile(
    r"\d{1,3}[-._]\d{1,3}[-._]\d{1,3}|[0-9a-f]{8}|\d{9}"
    r"|(?<![a-z])(?:[avx]?dsl|dyn|dynamic|dhcp|dial\w*|ppp\w*|pools?|cable|cpe|dip)(?![a-z])"
)
# Large senders number their servers too, but name them for what they are.
_SAYS_SERVER = re.compile(
    r"(?<![a-z])(?:e?mail|smtp|mta|mx|outbound|relay)(?:out)?(?![a-z]).*\..*\."
)
_DOTTED_QUAD = re.compile(r"\[\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}\]")
_IMPOSSIBLE = re.compile(r"2(?:2[4-9]|[3-5]\d)\.")  # multicast and reserved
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
_NUMBER = {f"{number:0{width}}": number for number in range(100) for width in (1, 2)}


def _timestamp(text: str) -> int | None:
    """Seconds on a common clock, from an RFC 5322 date; None if it is no possible date."""
    if match := _DATE.match(text):
        day, hour, minute, second, zone = match.groups("0")
        if (midnight := _midnight(day, zone)) is not None:
            return midnight + _NUMBER[hour] * _HOUR + _NUMBER[minute] * 60 + _NUMBER[second]
    return None


@lru_cache(1024)
def _midnight(day: str, zone: str) -> int | None:
    days = _day_number(day)
    offset = _ZONES.get(zone, int(zone) if zone[-1].isdigit() else 0)
    if days is None or abs(offset) > 1400:
        return None
    ahead = int(offset / 100) * 60 + abs(offset) % 100 * (-1 if offset < 0 else 1)
    return days * 24 * _HOUR - ahead * 60


@lru_cache(1024)
def _day_number(day: str) -> int | None:
    parsed = parsedate(f"{day} 00:00")
    return timegm(parsed) // 86400 if parsed and 1980 < parsed[0] < 2100 else None


@lru_cache(4096)
def traits(hop: Hop) -> Sequence[str]:
    """The signals that describe one client."""
    traits = []
    if not hop.name:
        traits.append("NO_REVERSE_NAME")
    elif _DYNAMIC.search(hop.name) and not _SAYS_SERVER.search(hop.name):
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
    earlier = _timestamp(message.first.get("date", ""))
    if earlier is None:
        sample.signals["BAD_DATE"] = ""
    delays = []
    for _, raw in reversed(route.claims):
        if (time := _timestamp(raw.rpartition(";")[2])) is not None:
            if earlier is not None:
                delays.append(time - earlier)
            earlier = time
    if not delays:
        return []
    delays.sort()
    if delays[0] < -_HOUR / 2:
        sample.signals["CLOCK_JUMP"] = ""
    if delays[-1] > 3 * _HOUR:
        sample.signals["LONG_DELAY"] = ""
    return [f"delay{(max(delays[-1], 0) // 8).bit_length() // 2}"]


def _chain(sample: Sample, relay: Hop, route: Route) -> None:
    later, speaks = relay, True
    for hop, raw in route.claims:
        # An honest hop was written by the host that the next one names as its client.
        if speaks and "." in hop.by and hop.by != later.address:
            writer = registered(hop.by)
            if writer != registered(later.name) and writer != registered(later.helo):
                sample.signals["BROKEN_CHAIN"] = hop.by
        if _IMPOSSIBLE.match(hop.address) if hop.address else _DOTTED_QUAD.search(raw):
            sample.signals["FORGED_HOP"] = hop.address
        later, speaks = hop, hop.public and not is_authors_hop(hop, raw)


def server_hops(route: Route) -> list[tuple[Hop, str]]:
    """The claimed hops but for an author's own, which earns neither blame nor credit.

    A phone or a home line looks like a bot, and anyone can write that they logged in.
    """
    return [claim for claim in route.claims if not is_authors_hop(*claim)]


def add_routing(sample: Sample, reading: Reading) -> None:
    route = reading.route
    tokens = _clocks(sample, reading.message, route)
    if (relay := route.relay) is not None:
        for trait in traits(relay):
            sample.signals[trait] = relay.helo if "HELO" in trait else relay.name or relay.address
        if not route.claims:
            sample.signals["DIRECT_DELIVERY"] = ""
        _chain(sample, relay, route)
        tokens += _identity(relay)
        lines = [f"{relay.helo} ({relay.name})"]
        origin, public = relay, 0
        for hop, raw in server_hops(route):
            lines.append(raw[:300].rpartition(";")[0].partition(" for <")[0])
            if hop.public:
                tokens += _identity(hop)
                origin, public = hop, public + 1
        tokens += (f"hops{min(len(route.claims), 8)}", f"public{min(public, 4)}")
        for trait in traits(origin):
            tokens.append(f"origin:{trait}")
        sample.texts["RECEIVED"] = b" ".join(" ".join(lines).encode().translate(FOLD).split())
    sample.add_tokens("ROUTE", tokens)
