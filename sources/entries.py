"""A listed message: what is known of it before it is read. See `labelled` for the contract."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from .folders import Role
from .stored import Stored, first_field

_NAMING_FIELDS = (b"Received", b"Message-ID", b"Date", b"From", b"Subject")


@dataclass(frozen=True, slots=True)
class Folder:
    name: str  # with its account
    title: str  # without, so that it is the same for all accounts
    role: Role
    named: bool = False  # the user gave its class, so flags and content have no say
    category: str = ""
    owner: str = ""  # the login of the person whose it is


class Flags(NamedTuple):
    seen: bool | None = None  # None where the format does not say
    deleted: bool = False  # or a draft, or an mbox's own record
    handled: bool = False  # a client has looked at the folder since it was delivered


class Entry(NamedTuple):
    identity: str
    time: float
    home: Folder
    flags: Flags
    source: Stored | Callable[[], Stored | None]  # or how to fetch it
    columns: tuple[tuple[str, str], ...] = ()

    def locate(self) -> Stored | None:
        """None if it has gone."""
        return self.source if isinstance(self.source, Stored) else self.source()

    @property
    def folder(self) -> str:
        return self.home.name

    @property
    def stamp(self) -> str:
        flags = "".join(letter for letter, flag in zip("STH", self.flags, strict=True) if flag)
        return f"{self.home.role}:{flags}"


def entries_of(messages: Iterable[Stored], home: Folder) -> Iterator[Entry]:
    """The entries of one Maildir, mbox or message file."""
    copies = Counter[str]()
    real = cache(os.path.realpath)
    for message in messages:
        folder, name = os.path.split(message.name)
        if message.in_maildir:
            folder, part = os.path.split(folder)
            # Dovecot may correct the sizes that follow the comma.
            name, letters = re.split("[:,]", name)[0], name.partition(":2,")[2]
            flags = Flags("S" in letters, "T" in letters or "D" in letters, part == "cur")
            seconds = re.match(r"\d{9,10}\b", name)
            time = float(seconds[0]) if seconds else message.file_time()
        else:
            header = message.header()
            flags, time = _header_flags(header, bool(message.separator)), message.delivery_time()
            if message.separator:  # its place changes whenever one before it is deleted
                fields = repr([first_field(header, field) for field in _NAMING_FIELDS])
                name = name.rpartition(":")[0] if message.quoted else name
                name += ":" + hashlib.blake2b(fields.encode(), digest_size=10).hexdigest()
        identity = os.path.join(real(folder), name)
        copies[identity] += 1
        if copies[identity] > 1:
            identity += f":{copies[identity]}"
        yield Entry(identity, time, home, flags, message)


def _header_flags(header: bytes, in_mbox: bool) -> Flags:
    mozilla = re.match(r"[0-9a-fA-F]{4}", first_field(header, b"X-Mozilla-Status"))
    bits = int(mozilla[0], 16) if mozilla else 0
    seen = "R" in first_field(header, b"Status").upper() or bool(bits & 0x1)
    deleted = "D" in first_field(header, b"X-Status").upper() or bool(bits & 0x8)
    own_record = bool(first_field(header, b"X-IMAP"))
    # An mbox does not say whether a client has been there, so go by the folder.
    return Flags(seen if seen or in_mbox else None, deleted or own_record, in_mbox)
