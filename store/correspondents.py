"""Whom each user has written to, and the credit that an answer from them earns.

Anyone can forge From and In-Reply-To, so there is no credit without an authenticated author.
"""

import re
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..mail.mime import Message
from ..mail.values import Reason
from .database import Store, upsert


class Kind(NamedTuple):
    name: str
    most: int  # for each user; the oldest beyond this are dropped
    days: int

    @property
    def oldest(self) -> float:
        return time.time() - self.days * 86400


ADDRESS = Kind("address", 2000, 365)
MESSAGE_ID = Kind("message-id", 1000, 90)

CORRESPONDENT = Reason("CORRESPONDENT", -4.0, "the recipient has written to this sender")
REPLY = Reason("REPLY_TO_OWN", -3.0, "a reply to the recipient's own mail")

_IDENTIFIER = re.compile(r"<([^\s<>]{1,250})>")


def message_ids(field: str) -> list[str]:
    """The identifiers in a field such as References (RFC 5322, section 3.6.4)."""
    return _IDENTIFIER.findall(field)


def mailbox_of(address: str) -> str:
    """The address in lower case and without a +detail (RFC 5233)."""
    local, at, domain = address.lower().partition("@")
    return local.partition("+")[0] + at + domain


def remember(store: Store, user: str, addresses: Iterable[str], ids: Iterable[str]) -> None:
    now = time.time()
    with store.writing() as db:
        for kind, values in ((ADDRESS, addresses), (MESSAGE_ID, ids)):
            db.executemany(
                upsert("correspondents", ("user", "kind", "value", "time")),
                ((user, kind.name, value, now) for value in values),
            )
            db.execute(
                "DELETE FROM correspondents WHERE user = ?1 AND kind = ?2 AND value IN"
                " (SELECT value FROM correspondents WHERE user = ?1 AND kind = ?2"
                " ORDER BY time DESC LIMIT -1 OFFSET ?3)",
                (user, kind.name, kind.most),
            )
            db.execute(
                "DELETE FROM correspondents WHERE time < ? AND kind = ?", (kind.oldest, kind.name)
            )


class Correspondents:
    """The table at one moment, in memory, so that scoring never waits for the store."""

    def __init__(self, entries: Iterable[Sequence[str]] = ()) -> None:
        """Each entry is a user, the name of a kind, and a value."""
        self._known: dict[tuple[str, str], set[str]] = {}
        for user, kind, value in entries:
            self._known.setdefault((mailbox_of(user), kind), set()).add(value)

    @staticmethod
    def load(store: Store) -> "Correspondents":
        query = "SELECT user, kind, value FROM correspondents WHERE kind = ? AND time >= ?"
        return Correspondents(
            tuple(row)
            for kind in (ADDRESS, MESSAGE_ID)
            for row in store.rows(query, kind.name, kind.oldest)
        )

    @staticmethod
    def revision(store: Store) -> tuple[int, float]:
        """Changes whenever an entry is added, renewed or erased."""
        count, last = store.rows(
            "SELECT (SELECT count(*) FROM correspondents),"
            " coalesce((SELECT max(time) FROM correspondents), 0)"
        )[0]
        return count, last

    def reasons(
        self, message: Message, authenticated_author: str, recipients: Sequence[str]
    ) -> list[Reason]:
        """Nothing for a delivery to several users: one's friend is a stranger to the next."""
        users = {mailbox_of(recipient) for recipient in recipients}
        if not authenticated_author or len(users) != 1:
            return []
        (user,), reasons = users, []
        if authenticated_author.lower() in self._known.get((user, ADDRESS.name), ()):
            reasons.append(CORRESPONDENT)
        if own := self._known.get((user, MESSAGE_ID.name)):
            cited = " ".join(message.first.get(name, "") for name in ("in-reply-to", "references"))
            if not own.isdisjoint(message_ids(cited)):
                reasons.append(REPLY)
        return reasons
