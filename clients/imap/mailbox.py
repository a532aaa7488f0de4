"""The few things that the companion does to an account.

Mail is read with BODY.PEEK, which leaves it unread. CLOSE and a plain EXPUNGE are never sent:
they would also remove what the user has only marked as deleted.
"""

import hashlib
import itertools
import re
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from ...mail.mime import Message
from ...mail.route import as_queued
from ...sources.stored import first_field, header_of
from ...store.imap_state import Cursor, Record, State
from ...store.serialise import MOST_KEPT, message_key
from .roles import Listed, Role, roles_of

FILED = b"$MailsiftFiled"  # tells our moves from the user's, even if the store is lost
BATCH = 100  # messages in memory at a time
MOST_DROPS = 3  # connections that may end at one message before it is skipped

_PAGE = 10_000  # UIDs in one answer; imaplib refuses a line of a million bytes
_ARCHIVED = "X-GM-RAW", "-in:inbox -in:sent -in:drafts -in:chats"
_OVER_A_LIMIT = re.compile(r"\[(THROTTLED|OVERQUOTA|LIMIT)\]")  # no fault of the message

Place = tuple[str, int, int]  # folder, UIDVALIDITY and UID


class Troubles:
    """The mail that one account would not hand over, and its alerts. It outlasts a connection."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self.drops = Counter[Place]()  # connections that ended while it was asked for
        self.refusals = Counter[Place]()
        self._alerts = deque[str](maxlen=20)

    def alert(self, words: str) -> None:
        """A server may repeat an alert at every login."""
        if words not in self._alerts:
            self._alerts.append(words)
            self._tell(f"the server says: {words}")

    def skip(self, place: Place, cause: str) -> None:
        if not self.refusals[place]:
            what = f"message {place[2]} in {place[0]}"
            self._tell(f"skipped {what}, which the server will not hand over: {cause[:200]}")
        self.refusals[place] += 1


class Letter(NamedTuple):
    uid: int
    flags: frozenset[bytes]  # in lower case
    arrived: float
    size: int
    raw: bytes  # the first MOST_KEPT bytes
    digest: str  # a move changes neither bytes nor date (RFC 3501, section 6.4.7)
    key: str

    @property
    def seen(self) -> bool:
        return rb"\seen" in self.flags

    @property
    def deleted(self) -> bool:
        return rb"\deleted" in self.flags

    @property
    def ours(self) -> bool:
        return FILED.lower() in self.flags

    @property
    def marked_not_junk(self) -> bool:
        return bool(self.flags & {b"$notjunk", b"notjunk", b"nonjunk"})

    @property
    def tagged(self) -> bool:
        """Whether a filter on the server called it spam."""
        header = header_of(self.raw)
        names = (b"X-Spam-Status", b"X-Spam-Flag", b"X-Spam")
        return any(first_field(header, name).lower().startswith("yes") for name in names)

    def record(self, state: State) -> Record:
        return Record(self.digest, self.key, state)


class Mailbox:
    """One connection. Methods that take UIDs work on the folder that was opened last."""

    def __init__(self, client: IMAPClient, junk: str | None, troubles: Troubles) -> None:
        self._client, self._named_junk, self.troubles = client, junk, troubles
        self._keywords, self._opened = False, ("", 0)
        self.count = 0  # of the messages in the open folder
        self.junk = ""
        self.all_mail: str | None = None  # Gmail's, where alone its archived mail lies

    def folders(self) -> dict[str, Role]:
        """Those that matter, Junk first and then the inbox. Also sets `junk` and `all_mail`."""
        listed = {
            name: Listed(
                {flag.lower() for flag in flags}, name.lower().split((by or b"/").decode())
            )
            for flags, by, name in self._client.list_folders()
        }
        spaces = self._client.namespace()[1:] if self._client.has_capability("NAMESPACE") else ()
        foreign = tuple(prefix for space in spaces for prefix, _ in space or () if prefix)
        roles = roles_of(listed, foreign, self._named_junk)
        self.junk = next(iter(roles))
        if self._client.has_capability("X-GM-EXT-1"):
            self.all_mail = next((name for name in listed if rb"\all" in listed[name].flags), None)
        return roles

    def end_of(self, folder: str) -> tuple[int, int]:
        """UIDVALIDITY and UIDNEXT, without opening the folder."""
        status = self._client.folder_status(folder, ["UIDVALIDITY", "UIDNEXT"])
        return status[b"UIDVALIDITY"], status[b"UIDNEXT"]

    def open(self, folder: str, writable: bool = False) -> Cursor:
        """Returns a cursor at the folder's end."""
        said = self._client.select_folder(folder, readonly=not writable)
        lasting = {flag.lower() for flag in said.get(b"PERMANENTFLAGS", [rb"\*"])}
        self._keywords = rb"\*" in lasting
        self._opened, self.count = (folder, said[b"UIDVALIDITY"]), said[b"EXISTS"]
        return Cursor(said[b"UIDVALIDITY"], said.get(b"UIDNEXT") or self.end_of(folder)[1])

    def uids(
        self, start: int, end: int, *criteria: str | int, most: int | None = None
    ) -> list[int]:
        """From `start` up to but without `end`, in order. With `most`, only the newest.

        Of Gmail's All Mail, only what is archived.
        """
        if start >= end or not self.count:
            return []
        query = ["UID", f"{start}:{end - 1}", *criteria]
        if self._opened[0] == self.all_mail:
            query += _ARCHIVED
        found: set[int] = set()
        if min(end - start, self.count) <= _PAGE:
            found.update(self._client.search(query))
        else:
            # By position, since UIDs may be sparse, and downwards, so that an expunge hides none.
            for top in range(self.count, 0, -_PAGE):
                found.update(self._client.search([f"{max(1, top - _PAGE + 1)}:{top}", *query]))
                if most is not None and len(found) >= most:
                    break
        return sorted(found)[0 if most is None else max(0, len(found) - most) :]

    def letters(self, uids: Iterable[int]) -> Iterator[Letter]:
        """Mail that has gone meanwhile is passed over, and `troubles` hears of what is refused."""
        items = ["FLAGS", "INTERNALDATE", "RFC822.SIZE", f"BODY.PEEK[]<0.{MOST_KEPT}>"]
        rest = iter(uids)
        while batch := list(itertools.islice(rest, BATCH)):
            for uid, said in self._fetch(batch, items):
                if not (raw := said.get(b"BODY[]<0>")):
                    self.troubles.skip((*self._opened, uid), "its text is missing")
                    continue
                arrived = _arrival(said)
                digest = hashlib.blake2b(b"%d\n%s" % (arrived, raw), digest_size=12).hexdigest()
                flags = frozenset(
                    str(f).encode() if isinstance(f, int) else f.lower()
                    for f in said.get(b"FLAGS", ())
                )
                key, size = message_key(Message(as_queued(raw))), said.get(b"RFC822.SIZE")
                yield Letter(uid, flags, arrived, size or len(raw), raw, digest, key)

    def whole(self, letter: Letter, most: int) -> bytes:
        """Up to `most` bytes, since a DKIM signature covers all of the body."""
        if letter.size > MOST_KEPT:
            for _, said in self._fetch([letter.uid], [f"BODY.PEEK[]<0.{most}>"]):
                return said.get(b"BODY[]<0>") or letter.raw
        return letter.raw

    def last_arrival(self, end: int) -> float:
        """When the last message below this UID came into the account, or 0."""
        found = self._fetch(self.uids(1, end, most=1), ["INTERNALDATE"])
        return max((_arrival(said) for _, said in found), default=0.0)

    def holds(self, folder: str, letter: Letter) -> bool:
        """Whether that folder has the very same. Leaves it open."""
        end = self.open(folder).next_uid
        alike = self.uids(
            1, end, "UNDELETED", "LARGER", letter.size - 1, "SMALLER", letter.size + 1
        )
        return any(other.digest == letter.digest for other in self.letters(alike[::-1]))

    def _fetch(self, uids: list[int], items: list[str]) -> Iterator[tuple[int, dict[bytes, Any]]]:
        """One bad message fails a whole FETCH: Yahoo and Gmail say NO, and Dovecot hangs up."""
        places, drops = [(*self._opened, uid) for uid in uids], self.troubles.drops
        cause = "it ends the connection"
        if not any(drops[place] >= (1 if len(uids) > 1 else MOST_DROPS) for place in places):
            try:
                said = self._client.fetch(uids, items)
            except IMAPClientAbortError as error:
                if not _OVER_A_LIMIT.search(str(error)):
                    drops.update(places)
                raise
            except IMAPClientError as error:
                if _OVER_A_LIMIT.search(cause := str(error)):
                    raise IMAPClientAbortError(cause) from None
            else:
                yield from ((uid, said[uid]) for uid in uids if uid in said)
                return
        if len(uids) == 1:
            self.troubles.skip(places[0], cause)
        else:
            for uid in uids:
                yield from self._fetch([uid], items)

    def mark(self, uid: int, junk: bool) -> None:
        """Set the keywords that clients go by (RFC 9051, section 2.3.2), if they would last."""
        if self._keywords and junk:
            self._client.add_flags([uid], [b"$Junk", FILED], silent=True)
        elif self._keywords:
            self._client.add_flags([uid], [b"$NotJunk"], silent=True)
            self._client.remove_flags([uid], [b"$Junk", FILED], silent=True)

    def put_in_junk(self, uid: int) -> bool:
        """Returns whether the original is gone. If not, it is for `remove`."""
        if self._client.has_capability("MOVE"):
            self._client.move([uid], self.junk)
            return True
        self._client.copy([uid], self.junk)
        return False

    def remove(self, uid: int) -> None:
        """Only for an original whose copy is in Junk. Without UIDPLUS the client expunges it."""
        self._client.add_flags([uid], [rb"\Deleted"], silent=True)
        if self._client.has_capability("UIDPLUS"):
            self._client.uid_expunge([uid])

    def wait(self, seconds: float) -> None:
        """Until something happens in the open folder, or the time is up."""
        if not self._client.has_capability("IDLE"):
            time.sleep(seconds)
            return
        self._client.idle()
        self._client.idle_check(seconds)
        self._client.idle_done()


def _arrival(said: dict[bytes, Any]) -> float:
    return float(date.timestamp()) if (date := said.get(b"INTERNALDATE")) else 0.0
