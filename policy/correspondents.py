"""The credit for mail from someone whom the recipient has written to.

Anyone can forge From and In-Reply-To, so there is no credit unless SPF or DKIM vouches.
"""

import re
from collections.abc import Iterable, Sequence
from zlib import crc32

from ..mail.addresses import mailbox_of
from ..mail.mime import Message
from ..mail.values import Reason
from ..model import points
from ..store.correspondents import ADDRESS

CORRESPONDENT = Reason(
    "CORRESPONDENT", points.CORRESPONDENT, "the recipient has written to this sender"
)
REPLY = Reason("REPLY_TO_OWN", points.REPLY_TO_OWN, "a reply to the recipient's own mail")

_IDENTIFIER = re.compile(r"<([^\s<>]{1,250})>")


def message_ids(field: str) -> list[str]:
    """The identifiers in a field such as References (RFC 5322, section 3.6.4)."""
    return _IDENTIFIER.findall(field)


def _checksum(identifier: str) -> int:
    return crc32(identifier.encode(errors="replace"))


def cited_by(message: Message) -> tuple[int, ...]:
    fields = " ".join(message.first.get(name, "") for name in ("in-reply-to", "references"))
    return tuple({*map(_checksum, message_ids(fields))})


class Correspondents:
    """The table at one moment, in memory, so that scoring never waits for the store."""

    def __init__(self, rows: Iterable[Sequence[str]] = ()) -> None:
        """Each row is a user, the name of a kind, and a value."""
        self._addresses: dict[str, set[str]] = {}
        self._sent: dict[str, set[int]] = {}
        for user, kind, value in rows:
            if kind == ADDRESS.name:
                self._addresses.setdefault(mailbox_of(user), set()).add(value)
            else:
                self._sent.setdefault(mailbox_of(user), set()).add(_checksum(value))

    def written_to(self, users: Iterable[str], address: str) -> bool:
        """Whether any of these users has written to the address."""
        return any(address in self._addresses.get(user, ()) for user in users)

    def reasons(self, users: Sequence[str], address: str, cited: Sequence[int]) -> list[Reason]:
        """For one person, who may write under several names. The address must be vouched for."""
        answered = any(not self._sent[u].isdisjoint(cited) for u in users if u in self._sent)
        return [CORRESPONDENT] * self.written_to(users, address) + [REPLY] * answered
