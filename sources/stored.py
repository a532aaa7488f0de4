"""Where one message lies, and how to read it from there."""

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

from . import mbox
from .packed import LARGEST_MESSAGE, unpack
from .unreadable import NotMailError, require_mail

LARGEST_SAVED = 256 << 20  # bytes of one message
_HEAD = 32 * 1024  # enough for the fields that delivery puts on top
# What an editor or a paste leaves on top. On the wire, a blank line there would end the header.
_BEFORE_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*")
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Stored(NamedTuple):
    """Reading may raise NotMailError or OSError."""

    name: str
    place: str | IO[bytes]  # a path, or the temporary file
    start: int = 0
    end: int | None = None  # None for a whole file, which may be packed or in UTF-16
    separator: bytes = b""  # its "From " line
    quoted: bool = False  # one of several in an mbox
    in_maildir: bool = False
    found: bool = False  # in a folder, and not named by the user

    def read(self) -> bytes | None:
        """The message, or None if a mail client has moved it out of a Maildir meanwhile."""
        if (raw := self._bytes(whole=True)) is None:
            return None
        raw = _BEFORE_HEADER.sub(b"", raw, count=1)
        require_mail(header_of(raw))
        return mbox.restore(raw) if self.quoted else raw

    def header(self) -> bytes:
        return header_of(self._bytes(whole=False) or b"")

    def delivery_time(self) -> float:
        """When it arrived. Our own server's clock is asked before the sender's."""
        header = self.header()
        for text in (
            first_field(header, b"Received").rpartition(";")[2],
            "".join(self.separator.decode("latin-1").split(maxsplit=2)[2:]),
            first_field(header, b"Date"),
        ):
            try:
                if parts := parsedate_tz(text):
                    return mktime_tz(parts)
            except (ValueError, OverflowError, IndexError):
                continue
        return self.file_time()

    def file_time(self) -> float:
        try:
            return os.path.getmtime(self.place) if isinstance(self.place, str) else 0.0
        except OSError:
            return 0.0

    def _bytes(self, whole: bool) -> bytes | None:
        try:
            with self._open() as file:
                if self.end is not None:
                    file.seek(self.start)
                    size = self.end - self.start
                    return file.read(_within_limit(size) if whole else min(size, _HEAD))
                if pieces := converted(file):
                    raw = b"".join(pieces) if whole else next(pieces, b"")
                else:
                    size = os.fstat(file.fileno()).st_size
                    raw = file.read(_within_limit(size) if whole else _HEAD)
        except FileNotFoundError:
            if self.in_maildir:
                return None
            raise
        return raw[mbox.envelope_length(raw) :]

    def _open(self) -> AbstractContextManager[IO[bytes]]:
        if isinstance(self.place, str):
            return open_file(self.place, self.found)
        return nullcontext(self.place)


def _within_limit(size: int) -> int:
    if size > LARGEST_SAVED:
        raise NotMailError(f"larger than any mail would be, at over {LARGEST_SAVED >> 20} MiB")
    return size


def open_file(path: str, found: bool) -> IO[bytes]:
    # Its owner may have put a link or a pipe in the place of a file since we found it.
    extra = os.O_NOFOLLOW | os.O_NONBLOCK if found else 0
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | extra))


def converted(file: IO[bytes], limit: int = LARGEST_MESSAGE) -> Iterator[bytes] | None:
    """The content of a saved file, unpacked and not in UTF-16. None if it is so already."""
    packed = unpack(file, limit)
    pieces = packed or iter(partial(file.read, _HEAD), b"")
    head = next(pieces, b"") if packed else file.read(2)
    if head.startswith(_UTF16):  # as Notepad and PowerShell write
        return map(str.encode, codecs.iterdecode(chain([head], pieces), "utf-16", "replace"))
    if packed:
        return chain([head], packed)
    file.seek(0)
    return None


def header_of(raw: bytes) -> bytes:
    """The top of a message, up to its first empty line."""
    return re.split(rb"\n\r?\n", _BEFORE_HEADER.sub(b"", raw[:_HEAD], count=1), maxsplit=1)[0]


def first_field(header: bytes, name: bytes) -> str:
    """The value of the topmost field of this name, or ""."""
    match = re.search(rb"(?im)^" + name + rb":(.*(?:\n[ \t].*)*)", header)
    return match[1].decode("latin-1").strip() if match else ""
