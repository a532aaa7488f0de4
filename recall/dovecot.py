"""Finds and moves mail with `doveadm`, which takes root. Nothing here deletes or marks any."""

import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import IO

import msgspec

from ..config.settings import Config, Recall
from ..errors import MailsiftError
from ..mail.isolation import attempt
from ..sources.doveadm import doveadm, everyone, options_for, records
from .search import Clue, Copy, Matcher, Search

Place = tuple[str, str]  # a user, and the GUID of a message of theirs

INBOX = "INBOX"
_AT_ONCE = 100  # copies, since each user's mail is searched for all of them
_LARGEST = 32 * 1024 * 1024  # bytes of a message that are read
_HANDLED = {r"\answered", r"\flagged", r"\deleted", r"\draft", "$forwarded"}


class _Row(msgspec.Struct, gc=False):
    user: str
    guid: str
    mailbox: str = ""
    folder_guid: str = msgspec.field(default="", name="mailbox-guid")
    uid: int = 0
    flags: str = ""


def _any_of(terms: Iterable[Sequence[str]]) -> list[str]:
    return ["(", *[word for term in terms for word in ("OR", *term)][1:], ")"]


def _term(clue: Clue) -> Sequence[str]:
    return clue if clue[0] == "body" else ("header", *clue)


class Dovecot:
    def __init__(self, config: Config, before_reading: Callable[[], None] = lambda: None) -> None:
        """`before_reading` is called when `find` needs root no more, and is about to read mail."""
        self._config, self._before_reading = config, before_reading
        self._settings = config.recall or Recall()

    def find(self, search: Search) -> list[Copy]:
        query = ["since", str(int(search.since)), *_any_of(map(_term, search.clues))]
        fields = "user guid mailbox mailbox-guid uid flags"
        if not (
            rows := self._list({search.user} if search.user else None, fields, query)
            if search.clues
            else []
        ):
            return []
        by_place = {(row.folder_guid, row.uid): row for row in rows}
        with tempfile.TemporaryFile() as file:
            users = {row.user for row in rows}
            self._run(["-f", "pager", "fetch"], users, ["mailbox-guid uid text", *query], file)
            self._before_reading()
            matcher, found = Matcher(search, self._config), []
            for folder, uid, start, end in list(
                records(file, 0, {row.folder_guid for row in rows})
            ):
                if row := by_place.get((folder, uid)):
                    flags = set(row.flags.lower().split())
                    copy = Copy(
                        row.user, row.guid, row.mailbox, r"\seen" in flags, bool(flags & _HANDLED)
                    )
                    file.seek(start)
                    found.append(
                        attempt(matcher.copy_of, copy, file.read(min(end - start, _LARGEST)))
                    )
        return [copy for copy in found if copy]

    def move(self, places: Sequence[Place], back: bool) -> list[Place]:
        """Unread mail from the inbox to Junk, or any `back`. Returns those that are there now."""
        junk = self._settings.junk
        source, target = ([junk], INBOX) if back else ([INBOX, "unseen", "unanswered"], junk)
        arrived: set[Place] = set()
        for batch in _batches(places):
            users, guids = {user for user, _ in batch}, _any_of(("guid", guid) for _, guid in batch)
            try:
                self._run(["move"], users, [target, "mailbox", *source, *guids])
            except MailsiftError:  # someone may have had no spam yet
                self._run(["mailbox", "create", "-s"], users, [target], check=False)
                self._run(["move"], users, [target, "mailbox", *source, *guids])
            there = self._list(users, "user guid", ["mailbox", target, *guids])
            arrived.update((row.user, row.guid) for row in there)
        return [place for place in places if place in arrived]

    def _list(self, users: set[str] | None, fields: str, query: list[str]) -> list[_Row]:
        listed = self._run(["-f", "json", "fetch"], users, [fields, *query])
        try:
            return msgspec.json.decode(listed or b"[]", type=list[_Row], strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise MailsiftError(f"doveadm: {error}") from None

    def _run(
        self,
        command: list[str],
        users: set[str] | None,
        words: list[str],
        output: int | IO[bytes] = subprocess.PIPE,
        check: bool = True,
    ) -> bytes:
        """For these users, or for all."""
        with options_for(everyone(self._settings.doveadm) if users is None else users) as who:
            said, fault = doveadm([*command, *who, "--", *words], output, self._settings.doveadm)
        if fault and check:
            raise MailsiftError(f"doveadm: {fault}")
        return said


def _batches(places: Sequence[Place]) -> Iterator[list[Place]]:
    rest = iter(sorted(places))
    while batch := [*islice(rest, _AT_ONCE)]:
        yield batch
