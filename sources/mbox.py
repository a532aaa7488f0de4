"""Where the messages of an mbox file begin and end (RFC 4155)."""

import os
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from .unreadable import MAIL_FIELD

# Not every writer quotes "From " in a body. So a separator has a sender and a whole date, as
# ctime(3) or, after an address, as RFC 5322 or ISO 8601 writes it. A header field must follow it.
_SEPARATOR = re.compile(
    rb"(?i)From (?:.{0,320} )?(?:mon|tue|wed|thu|fri|sat|sun) [a-z]{3} +\d\d? +\d\d?:\d\d[:\d]*"
    rb"(?: +[-+\w]+){0,2} +\d\d(?:\d\d)?(?: +[-+]\d{4}| [a-z]{3,4}| remote from \S+)?\s*$"
    rb"|From (?:[^\s@]*@\S*|-|MAILER-DAEMON) +"
    rb"(?:(?:\w{3},? )?(?:\d\d? \w{3}|\w{3} \d\d?) \d{4} |\d{4}-\d\d-\d\d[ T])\d\d:\d\d"
)
_BARE = re.compile(rb"From -?\s*$")  # Thunderbird's
# A patch in a body opens with this. It separates only in a file that git itself wrote.
_GIT = re.compile(rb"From [0-9a-f]{40,64} Mon Sep 17 00:00:00 2001")
_LENGTH = re.compile(rb"(?i)content-length:[ \t]*(\d{1,12})\s*$")
_LONGEST_LINE = 64 * 1024  # read at once
_FIELD = re.compile(rb"[!-9;-~]+[ \t]*:")
_QUOTED = re.compile(rb"^>(>*From )", re.MULTILINE)
_ENVELOPE = re.compile(rb"(?:\xef\xbb\xbf)?\s*From (?![ \t]*:)[^\n]*\n")


class Span(NamedTuple):
    start: int
    end: int
    separator: bytes  # the "From " line before it


def envelope_length(head: bytes) -> int:
    """The length of the "From " line that opens an mbox, or 0 if this is no mbox."""
    match = _ENVELOPE.match(head)
    return match.end() if match else 0


def spans(file: IO[bytes], separator: bytes) -> Iterator[Span]:
    """The messages of a file that has been read to the end of its first separator."""
    start = position = file.tell()
    size = file.seek(0, os.SEEK_END)
    file.seek(start)
    patches = bool(_GIT.search(separator))
    previous, in_header, length, whole = b"", True, None, True
    while line := file.readline(_LONGEST_LINE):
        if previous.startswith(b"From ") and _separates(previous, line, patches):
            yield Span(start, position - len(previous), separator)
            start, separator, in_header, length = position, previous, True, None
        position += len(line)
        previous, whole = line if whole else b"", line.endswith(b"\n")
        if in_header and previous in (b"\n", b"\r\n"):
            in_header = False
            if length and position + length <= size:
                position += length * _ends_at(file, position + length, patches)
                file.seek(position)
        elif in_header and (stated := _LENGTH.match(previous)):
            length = int(stated[1])
    yield Span(start, position, separator)


def _separates(line: bytes, following: bytes, patches: bool) -> bool:
    if _BARE.match(line):
        return bool(MAIL_FIELD.match(following))
    if _GIT.match(line) and not patches:
        return False
    return bool(_SEPARATOR.match(line[:1000]) and _FIELD.match(following))


def _ends_at(file: IO[bytes], position: int, patches: bool) -> bool:
    """Whether a message ends here. Content-Length is believed only then: senders write it too."""
    file.seek(position)
    rest = file.read(2048)
    line, _, following = re.sub(rb"\A(?:\r?\n){0,2}", b"", rest).partition(b"\n")
    return not (line or following) or _separates(line, following, patches)


def restore(stored: bytes) -> bytes:
    """The message without what the mbox added: quoting, and an empty line at its end."""
    for newline in (b"\r\n", b"\n"):
        if stored.endswith(b"\n" + newline):
            stored = stored.removesuffix(newline)
            break
    return _QUOTED.sub(rb"\1", stored) if b">From " in stored else stored
