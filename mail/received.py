"""Reads Received fields as the common MTAs write them (RFC 5321, 4.4, loosely).

The address of a hop is the one that the receiver recorded, never one that the client gave as
its HELO name. A field that is cut, or can be read in two ways, has no `by` and no protocol.
Nothing here raises.
"""

import re
import socket
from functools import lru_cache

from msgspec import Struct

from .hostnames import ascii_name, from_field
from .mime import CUT, MAX_FIELD_LENGTH


class Hop(Struct, frozen=True, gc=False, cache_hash=True):
    address: str  # canonical, IPv4 unwrapped from IPv6; "" if the field records no connection
    name: str  # the client's reverse name, or ""
    helo: str
    by: str
    protocol: str
    public: bool = False  # it has an address, and that is not a private one


_LONGEST = 1000  # of a field that is cached, and of the comments that hold an address
_FROM_CLAUSE = re.compile(r"\(?from +([^ (]*)")
_CLAUSE_END = re.compile(r"by(?<=[ )]by) +([^ ;]*)")
_HELO = re.compile(r'(?:[( ](?:helo|ehlo|lhlo) |claiming to be ")([^ )"]*)[^)]*')
# From here on the client may say anything: Exim's HELO and ident, a certificate's names in Postfix.
_FREE_TEXT = re.compile(r'[( ](?:(helo=([^ )"]*)|ident=)|client cn ")')
# An ident answer (RFC 1413), as Sendmail and qmail write it.
_IDENTITY = re.compile(r"(?<=\()[^()]*@(?=[^ ()]* ?\[)|(?<=[( \[])[^ ()\[]*@")
_NO_DESCRIPTION = re.compile(r" *(?:\)|\((?:port=|account |(?:\w+ )?authenticated ))")
_ADDRESS = re.compile(
    r"[\[( ](?:ipv6:)?"
    r"(?:(\d{1,3}(?:\.\d{1,3}){3})(?:[.:]\d+)?|([0-9a-f]{0,4}:[0-9a-f]{0,4}:[0-9a-f:.]*)(?:%\w+)?)"
    r"(?=[\])]| (?!\[)|$)"  # before another one in brackets, it is only a reverse name
)
_NAME_IN_COMMENT = re.compile(r"\(([^ ()\[]+) $")
_PROTOCOL = re.compile(r" with (?:microsoft )?(\w+)")
_VERIFIED = re.compile(r"verified\)(?<!unverified\))")
_EXIM = re.compile(r'(?:[^"(]*+\()+?exim')  # not in the quoted part of an address
_DATE = re.compile(r"; +(?:\w{3}, +)?\d++ [A-Z][a-z]{2} [\d :+-]++(?:\(?[A-Z]{3,4}\)?)?$")
_NO_NAME = ("unknown", "softdnserr", "unverified", "nxdomain", "dnserror")
# Loopback, private (RFC 1918, 4193), shared (RFC 6598), link-local and unspecified addresses.
_PRIVATE = re.compile(
    r"(?:0|10|127|169\.254|192\.168|172\.(?:1[6-9]|2\d|3[01])"
    r"|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7]))\.|::1?$|f[cd]\w\w:|fe[89ab]\w:"
)
NO_CLIENT = Hop("", "", "", "", "")  # of a field with no `from` clause


def canonical_address(text: str) -> str:
    """The usual spelling of an IP address, or "" if the text is not one."""
    text = text.lower().removeprefix("ipv6:").partition("%")[0]
    family = socket.AF_INET6 if ":" in text else socket.AF_INET
    try:
        text = socket.inet_ntop(family, socket.inet_pton(family, text))
    except (OSError, ValueError):
        return ""
    return text.removeprefix("::ffff:") if "." in text else text


def is_private(address: str) -> bool:
    """Of a canonical address."""
    return bool(_PRIVATE.match(address))


def host_name(text: str | None) -> str:
    """A reverse name in lower case, or "" for the ways in which MTAs say that there is none."""
    text = ascii_name((text or "").lower()).rstrip(".")
    return "" if text in _NO_NAME or text.startswith("[") or text[-1:].isdigit() else text


def hop_from(address: str, name: str | None, helo: str, by: str = "", protocol: str = "") -> Hop:
    """The hop of a client, whose address and name are spelled as any MTA spells them."""
    address = address and canonical_address(address)
    public = bool(address) and not is_private(address)
    return Hop(address, host_name(name), ascii_name(helo), ascii_name(by), protocol, public)


def parse_received(value: str) -> Hop:
    if len(value) > _LONGEST or CUT in value:
        whole = len(value) <= MAX_FIELD_LENGTH and not value.endswith(CUT)
        return _parse.__wrapped__(value[:MAX_FIELD_LENGTH], whole)
    # Up to its queue id or its date, a field is the same for all mail that takes the same hop.
    head, _, tail = value.partition(" by ")
    if not tail or " by " in tail:
        return _parse(value)  # the client may have written one of them, and an id as well
    if (end := value.find(" id ", by := len(head))) > 0:
        return _parse(value[:end])
    dated = _DATE.match(value, value.rfind(";"))
    return _parse(value[: dated.start() + 1] if dated and by < dated.start() else value)


@lru_cache(4096)
def _parse(value: str, whole: bool = True) -> Hop:
    value = from_field(value).lower()
    clause = _FROM_CLAUSE.match(value)
    if clause is None:
        return NO_CLIENT
    first, start = clause[1], clause.end()
    if len(first) > 255:  # Postfix breaks a long line anywhere, also in the address: join it again
        line, bracket, rest = value[clause.start(1) :].partition(")")
        first, _, client = line.replace(" ", "").partition("(")
        value, start = f" ({client.replace('[', ' [')}){rest}" if bracket else "", 0
    end = _CLAUSE_END.search(value, start)
    stop = end.start() if end else len(value)
    comments = value[start:stop] + (")" if end or whole else CUT)
    by = protocol = ""
    # The sender's words stand on both sides of the true `by`, so of two neither is believed.
    if end and whole and (value.rfind("by ") == stop or not _CLAUSE_END.search(value, stop + 2)):
        by, protocol = end[1], match[1] if (match := _PROTOCOL.search(value, stop)) else ""

    # Exim and qmail lead with the reverse name and label the HELO; the rest lead with the HELO.
    helo, free = None, _FREE_TEXT.search(comments) if "=" in comments or '"' in comments else None
    if free:
        helo, comments = free[2], comments[: free.start()] + ")"
    elif (
        ("lo " in comments or '"' in comments)
        and "(may be forged)" not in comments  # an unconfirmed reverse name can be "helo" too
        and (labelled := _HELO.search(comments))
    ):
        helo = labelled[1]
        comments = comments[: labelled.start()] + " " + comments[labelled.end() :]
    labels = helo is not None or (free and free[1])
    if len(comments) > _LONGEST:
        return hop_from("", "", first)
    if "@" in comments:
        comments = _IDENTITY.sub("", comments)

    name = ""
    found = _ADDRESS.search(comments)
    if found and (named := _NAME_IN_COMMENT.search(comments, 0, found.start())):
        name = named[1]
    elif labels or _VERIFIED.search(comments) or (by and _EXIM.match(value, stop)):
        name = first
    elif found and comments[found.start()] == "(":
        name = "" if "microsoft" in value else first
    # The first word is the HELO wherever a comment describes the client, however badly.
    if not found and (labels or (end and _NO_DESCRIPTION.match(comments))):
        found = _ADDRESS.fullmatch(f" {first.strip('[])')}")
    address = found[1] or found[2] if found else ""
    return hop_from(address, name, first if helo is None else helo, by, protocol)
