"""The credit for mail from someone whom the recipient has written to.

Anyone can forge From and In-Reply-To, so there is no credit unless SPF or DKIM vouches.
"""

import re
from collections.abc import Iterable, Sequence

from ..mail.addresses import mailbox_of
from ..mail.reading import Reading
from ..mail.values import Reason
from ..model import points
from ..store.correspondents import ADDRESS, MESSAGE_ID

CORRESPONDENT = Reason(
    "CORRESPONDENT", points.CORRESPONDENT, "the recipient has written to this sender"
)
REPLY = Reason("REPLY_TO_OWN", points.REPLY_TO_OWN, "a reply to the recipient's own mail")

_IDENTIFIER = re.compile(r"<([^\s<>]{1,250})>")


def message_ids(field: str) -> list[str]:
    """The identifiers in a field such as References (RFC 5322, section 3.6.4)."""
    return _IDENTIFIER.findall(field)


class Correspondents:
    """The table at one moment, in memory, so that scoring never waits for the store."""

    def __init__(self, rows: Iterable[Sequence[str]] = ()) -> None:
        """Each row is a user, the name of a kind, and a value."""
        self._known: dict[tuple[str, str], set[str]] = {}
        for user, kind, value in rows:
            self._known.setdefault((mailbox_of(user), kind), set()).add(value)

    def written_to(self, recipients: Sequence[str], address: str) -> bool:
        """Whether any of these users has written to the address."""
        known = (self._known.get((mailbox_of(user), ADDRESS.name), ()) for user in recipients)
        return any(address in addresses for addresses in known)

    def reasons(self, reading: Reading, recipients: Sequence[str]) -> list[Reason]:
        """Nothing for a delivery to several users: one's friend is a stranger to the next."""
        users = {mailbox_of(recipient) for recipient in recipients}
        if not reading.sender.vouched or len(users) != 1:
            return []
        (user,), reasons = users, []
        if reading.sender.address in self._known.get((user, ADDRESS.name), ()):
            reasons.append(CORRESPONDENT)
        if own := self._known.get((user, MESSAGE_ID.name)):
            first = reading.message.first
            cited = " ".join(first.get(name, "") for name in ("in-reply-to", "references"))
            if not own.isdisjoint(message_ids(cited)):
                reasons.append(REPLY)
        return reasons
