"""Tells mail from the other files that lie in a mail store, and counts those by their cause."""

import re
from collections import Counter

from ..errors import MailsiftError

_DOVEADM = "read it with --doveadm"
LINK = "a link that leads out of the folder; name its target too"
DENIED = "permission denied; run as root, or grant read access"

_FORMATS = [
    (re.compile(pattern, re.DOTALL), cause)
    for pattern, cause in {
        rb"CRYPTED\x03\x07": f"encrypted by Dovecot's mail_crypt; {_DOVEADM}",
        rb"2 M[0-9a-f]+ C[0-9a-f]+\n": f"in Dovecot's mdbox or sdbox format; {_DOVEADM}",
        rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|%PDF-": "a picture or a PDF; keep it apart from the mail",
        rb"PK\x03\x04|7z\xbc\xaf|Rar!\x1a|.{256}\0ustar": "an archive of files; unpack it first",
        rb"[^\n\0]{0,999}\r[\w-]+:[^\n]*\r\r": "its lines end in CR alone; convert them to LF",
        rb"!BDN|\xd0\xcf\x11\xe0": "in a format of Outlook or Office; export mail as .eml or mbox",
    }.items()
]
_NO_HEADER = f"no mail header; save the message with its header, or if Dovecot wrote it, {_DOVEADM}"
MAIL_FIELD = re.compile(
    rb"(?im)^(?:from|to|subject|date|received|return-path|delivered-to|message-id|mime-version"
    rb"|content-type|x-[\w-]+)[ \t]*:"
)


class NotMailError(MailsiftError):
    """A file that cannot be read as mail. Its text is the cause and the cure."""


def cause_of(error: NotMailError | OSError) -> str:
    if isinstance(error, PermissionError):
        return DENIED
    return f"unreadable ({error.strerror})" if isinstance(error, OSError) else str(error)


def require_mail(header: bytes) -> None:
    for pattern, cause in _FORMATS:
        if pattern.match(header):
            raise NotMailError(cause)
    if not MAIL_FIELD.search(header):
        raise NotMailError(_NO_HEADER if header else "empty or blank, so it holds no message")


class Skipped:
    def __init__(self) -> None:
        self._causes: dict[str, str] = {}  # by name

    def add(self, name: str, cause: str) -> None:
        self._causes[name] = cause

    def by_name(self) -> dict[str, str]:
        return dict(self._causes)

    def __len__(self) -> int:
        return len(self._causes)

    def lines(self) -> list[str]:
        """One for each cause, the commonest first."""
        first = {cause: name for name, cause in reversed(self._causes.items())}
        return [
            f"{first[cause]}{f' and {count - 1:,} more' if count > 1 else ''}: {cause}"
            for cause, count in Counter(self._causes.values()).most_common()
        ]
