"""Mail as Dovecot itself reads it, whatever its storage format, compression or encryption.

One call of `doveadm` lists every user's mail. Messages are fetched when they are asked for, in
batches that grow as more of a folder is read, into the temporary file. No flag is changed.
"""

import os
import pwd
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import IO

import msgspec

from ..errors import MailsiftError
from .entries import Entry, Flags
from .folders import SpecialUse
from .mailbox import Listed, folder_at
from .messages import Sources
from .stored import Stored

_FIRST_BATCH = 16
_LARGEST_BATCH = 4096
_FIRST_LISTED, _FIRST_PERSON, _NOBODY = 500, 1000, 65534  # user ids; the first is Dovecot's default


class _Row(msgspec.Struct, gc=False):
    user: str
    mailbox: str
    guid: str = msgspec.field(name="mailbox-guid")
    uid: int
    flags: str
    time: int = msgspec.field(name="date.received.unixtime")


def list_dovecot(users: str, sources: Sources, uses: SpecialUse) -> Iterator[Listed]:
    """The folders of the users whom this mask names."""
    fields = " ".join(field.encode_name for field in msgspec.structs.fields(_Row))
    with options_for(everyone()) if users == "*" else nullcontext(["-u", users]) as who:
        listed, fault = doveadm(["-f", "json", "fetch", *who, fields, "all"], subprocess.PIPE)
    try:
        rows = msgspec.json.decode(listed or b"[]", type=list[_Row], strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise MailsiftError(f"doveadm: {fault or error}") from None
    if fault:
        # A listing with holes would look as if that mail had been deleted.
        raise MailsiftError(
            f"doveadm: {fault}. It needs root and a running Dovecot; "
            "name the users that it can read with --doveadm-user"
        )
    folders: dict[tuple[str, str], list[_Row]] = defaultdict(list)
    for row in rows:
        folders[row.user, row.mailbox].append(row)
    for (user, mailbox), held in sorted(folders.items()):
        folder = folder_at(f"{user}/{mailbox}", re.split(r"[./]", mailbox), uses, user)
        fetcher = _Fetcher(held, folder.name, sources)
        entries = [
            Entry(f"{r.guid}:{r.uid}", r.time, folder, _flags(r), partial(fetcher.locate, number))
            for number, r in enumerate(held)
        ]
        yield folder, [] if folder.role == "left out" else entries


def _flags(row: _Row) -> Flags:
    flags = set(row.flags.split())
    return Flags(r"\Seen" in flags, bool(flags & {r"\Deleted", r"\Draft"}), r"\Recent" not in flags)


class _Fetcher:
    """The messages of one folder."""

    def __init__(self, rows: list[_Row], name: str, sources: Sources) -> None:
        self._rows, self._name, self._sources = rows, name, sources
        self._fetched: dict[int, Stored | None] = {}
        self._batch = _FIRST_BATCH

    def locate(self, number: int) -> Stored | None:
        uid = self._rows[number].uid
        if uid not in self._fetched:
            following = self._rows[number : number + self._batch]
            uids = [row.uid for row in following if row.uid not in self._fetched]
            if not self._fetch(uids):
                self._batch = min(4 * self._batch, _LARGEST_BATCH)
            elif fault := self._fetch([uid]):  # alone, so that one bad message costs no others
                self._batch, self._fetched[uid] = 1, None
                cause = "Dovecot cannot read it; see why with `doveadm fetch`"
                self._sources.skipped.add(f"{self._name}:{uid} ({fault})", cause)
        return self._fetched[uid]

    def _fetch(self, uids: list[int]) -> str:
        """Returns doveadm's complaint, if it has one. Then nothing is kept."""
        user, guid, spool = self._rows[0].user, self._rows[0].guid, self._sources.spool
        start = spool.seek(0, os.SEEK_END)
        spool.flush()
        query = ["mailbox-guid", guid, "uid", ",".join(map(str, uids))]
        command = ["-f", "pager", "fetch", "-u", user, "mailbox-guid uid text", *query]
        if fault := doveadm(command, spool)[1]:
            spool.truncate(start)
            return fault
        self._fetched |= dict.fromkeys(uids)
        spool.seek(0, os.SEEK_END)  # the other process has moved the file's position
        for _, uid, first, end in list(records(spool, start, [guid])):
            self._fetched[uid] = Stored(f"{self._name}:{uid}", spool, first, end, found=True)
        return ""


def records(
    file: IO[bytes], position: int, guids: Iterable[str]
) -> Iterator[tuple[str, int, int, int]]:
    """The folder, UID, start and end of each message that `mailbox-guid uid text` has fetched.

    Only the pager format leaves 8-bit mail intact, and it escapes nothing. So records are told
    apart by their folders' GUIDs, which no sender knows.
    """
    openings = {f"mailbox-guid: {guid}\n".encode(): guid for guid in guids}
    folder, uid, start, end = "", 0, 0, 0
    file.seek(position)
    for line in file:
        if line in openings:
            if uid:
                yield folder, uid, start, end
            folder, numbered = openings[line], file.readline()
            line += numbered + file.readline()  # "text:"
            uid, start = int(numbered.removeprefix(b"uid:")), position + len(line)
        elif line.endswith(b"\f\n"):  # for several users, the next one's name follows it
            end = position + len(line) - len(b"\f\n")
        position += len(line)
    if uid:
        yield folder, uid, start, position


def everyone(program: Sequence[str] = ("doveadm",)) -> list[str]:
    """Dovecot's users. Its -A would stop at a service's account, such as nobody, with no home."""
    listed, fault = doveadm(["user", "*"], subprocess.PIPE, program)
    if fault:
        raise MailsiftError(f"doveadm: {fault}. It needs root, and a Dovecot that lists its users")
    services = {
        account.pw_name
        for account in pwd.getpwall()
        if account.pw_uid >= _FIRST_LISTED and not is_a_person(account)
    }
    return sorted(set(listed.decode(errors="replace").splitlines()) - services)


def is_a_person(account: pwd.struct_passwd) -> bool:
    if account.pw_uid in range(_FIRST_LISTED, _FIRST_PERSON):
        return not account.pw_shell.endswith(("nologin", "false"))
    return _FIRST_PERSON <= account.pw_uid != _NOBODY


@contextmanager
def options_for(users: Iterable[str]) -> Iterator[list[str]]:
    """The options that have a command run for these users."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(f"{user}\n" for user in sorted(users) if user.isprintable())
        file.flush()
        yield ["-F", file.name]


def doveadm(
    arguments: list[str], output: int | IO[bytes], program: Sequence[str] = ("doveadm",)
) -> tuple[bytes, str]:
    """Its output, and its complaint if it failed."""
    try:
        done = subprocess.run(
            [*program, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            check=False,
        )
    except FileNotFoundError:
        raise MailsiftError("doveadm: no such program; run this where Dovecot runs") from None
    said = done.stderr.decode(errors="replace").splitlines()
    complaint = next((line[:300] for line in said if "Warning:" not in line), "")
    return done.stdout, (complaint or f"exit status {done.returncode}") if done.returncode else ""
