"""Who submitted a message, if it is our own. Every entrance asks here.

Only what our own servers say counts: the login and the client that the MTA reports, and the fields
that they put on top. A sender may add fields below those, which can cost rights but never give any.
"""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from ..config.settings import Signing
from ..mail.mime import MAX_HEADER_BYTES
from ..mail.raw_fields import END_OF_HEAD, RawFields, raw_fields
from ..mail.received import canonical_address, parse_received
from ..mail.route import is_authors_hop
from .access import is_allowed

_NO_CLIENT = re.compile(rb"\s*by\s", re.IGNORECASE)  # a program on that host handed it in
# No sender can put a line break and a tab into Postfix's field.
_POSTFIX_LOGIN = re.compile(
    rb"Received:(?:[^\n]*\n[ \t])*?[^\n]*\n(\t\(Authenticated sender: ([^\n]+)\)\r?\n)"
    rb"\tby \S+ \([^\n]*\) with \w+ id (\w+)"
)
_LONGEST_FIELD = 16 * 1024  # Postfix takes a HELO of 2 KiB


class Submitter(NamedTuple):
    """`login`: the user of this name. `local`: a declared host or program. `script`: some user's
    Sieve script, which chooses its From. `earlier`: it has been here before, as a redirect has.
    `unknown`: nothing shows who.
    """

    kind: Literal["login", "local", "script", "earlier", "unknown"]
    login: str = ""


UNKNOWN = Submitter("unknown")


def submitter_of(
    signing: Signing,
    login: str | None,
    client: str | None,
    fields: Callable[[], RawFields | None],
    by_sendmail: bool = False,
) -> Submitter:
    """`fields` gives those of the header, or None if there are too many to tell.

    The client alone proves nothing, since a filter hands strangers' mail back from loopback. But
    that mail has the Received field of its arrival, which its sender cannot remove.
    """

    def declared(address: str | None) -> bool:
        address = canonical_address(address or "")
        return bool(address) and is_allowed(address, signing.networks)

    if login:
        return Submitter("login", login)
    ours = (by_sendmail and signing.sendmail) or (signing.networks and declared(client))
    if not ours or (found := fields()) is None:
        return UNKNOWN
    kind: Literal["local", "script"] = "local"
    for spelled, value in found:
        if (name := spelled.strip().lower()) == b"x-sieve-redirected-from":
            return Submitter("earlier")  # also where header_checks remove the record of a login
        if name == b"x-sieve":
            kind = "script"
        elif name == b"received" and not _NO_CLIENT.match(value):
            # Only ASCII spaces part words: a HELO may hold those of Unicode.
            hop = parse_received(text := b" ".join(value.split()).decode("latin-1"))
            if not (hop.by and declared(hop.address)):  # a field that is in doubt has no `by`
                return UNKNOWN
            if is_authors_hop(hop, text):
                return Submitter("earlier")
    return Submitter(kind)


def signs_for_sendmail(signing: Signing) -> bool:
    return submitter_of(signing, None, "127.0.0.1", list, by_sendmail=True) != UNKNOWN


def fields_in(raw: bytes) -> RawFields | None:
    return raw_fields(raw) if END_OF_HEAD.search(raw, 0, MAX_HEADER_BYTES) else None


def take_login(raw: bytes, queue_id: str | None) -> tuple[str | None, bytes]:
    """The login that Postfix has written on top, and the message without it, as it is to leave.

    The queue id shows that Postfix wrote the field, since no sender knows it beforehand.
    """
    found = _POSTFIX_LOGIN.match(raw, 0, _LONGEST_FIELD)
    if not found or found[3].decode() != queue_id:
        return None, raw
    rest = memoryview(raw)[found.end(1) :]
    return found[2].decode(errors="replace"), b"".join((raw[: found.start(1)], rest))
