"""All that the policy asks about a message, whoever gets it. A plain value, so that it can travel.

It crosses the mail server's queue in the seal and is kept in the trace. So the milter, the delivery
stage and the dashboard all decide on the same facts, and none of them reads the message again.
"""

import json
import zlib
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from ..mail.evidence import Evidence
from ..mail.notices import is_notice
from ..mail.reading import Reading
from ..mail.sender import Sender
from ..mail.signups import arrival_of
from ..mail.values import Arrival, Reason
from ..model.authors import Author, author_of
from .correspondents import cited_by
from .floors import near_certain


class Case(msgspec.Struct, frozen=True, omit_defaults=True):
    """It is stored, so a new field needs a default."""

    reasons: tuple[Reason, ...] = ()  # the model's
    signs: dict[str, str] = {}  # the near-certain ones, each with an example to quote
    sender: Sender = Sender()
    author: Author = Author()
    envelope_sender: str = ""
    client: str | None = None  # the address of the relay, or "". None if it came from inside.
    evidence: Evidence | None = None
    cited: tuple[int, ...] = ()  # checksums of the Message-IDs that it answers
    matched: frozenset[int] = frozenset()  # the sets of conditions that hold, as `Rules` names them
    is_test_spam: bool = False
    arrival: Arrival | None = None
    is_notice: bool = False  # our own mail


def case_of(
    reading: Reading,
    reasons: list[Reason],
    signals: Mapping[str, str],
    matched: frozenset[int],
    secret: bytes = b"",
) -> Case:
    route = reading.route
    return Case(
        tuple(reasons),
        near_certain(signals),
        reading.sender,
        author_of(reading),
        route.sender or "",
        route.relay.address if route.relay else None,
        reading.evidence,
        cited_by(reading.message) if reading.is_reply and reading.sender.vouched else (),
        matched,
        reading.is_test_spam,
        arrival_of(reading),
        is_notice(secret, reading.message),
    )


def packed_case(case: Case) -> bytes:
    """Without the words that only explain it."""
    bare = replace(
        case,
        reasons=tuple(Reason(each.name, float(each.points), "") for each in case.reasons),
        signs=dict.fromkeys(case.signs, ""),
        sender=replace(case.sender, claimed_signers=frozenset()),
    )
    # The standard library's JSON also takes names that were not UTF-8.
    return zlib.compress(json.dumps(msgspec.to_builtins(bare), separators=(",", ":")).encode())


def unpacked_case(data: bytes) -> Case:
    return msgspec.convert(json.loads(zlib.decompress(data)), Case)
