"""The parts of a message that are files. Only those that may hold others are decoded whole."""

import re
from collections.abc import Iterator

from ..decoding import decode_transfer
from ..mime import Message, Part
from .budget import Budget
from .recognition import ANYWHERE, ARCHIVE_NAME, FORMAT

_END = 2048  # encoded bytes that are read at each end, enough to tell a file's format
_PROGRAM = 2 * 1024 * 1024  # and at the start of a program, which may be a self-extractor
_UUENCODED = re.compile(rb"\nbegin [0-7]{3,4} [^\n]{1,999}\n[!-M]")


def _decode(part: Part, start: int, end: int, budget: Budget) -> bytes:
    encoded = part.raw[start : min(end, part.end)]
    budget.left -= 5 * len(encoded) + 150 * encoded.count(b"=")  # a debt fails only archives
    return decode_transfer(encoded, part.encoding)


def files_of(message: Message, budget: Budget) -> Iterator[tuple[Part, str, bytes, bytes]]:
    """Each file's part, name and first bytes, and its content if that is worth opening."""
    for part in message.parts:
        name, start, end = part.filename, part.start, part.end
        if part.children:
            if part.media_type.startswith("message/") and part.encoding.startswith("quoted"):
                # Message split it without decoding it.
                yield part, name + ".eml", b"", _decode(part, start, end, budget)
            continue
        base64, text = part.encoding.startswith("base64"), part.media_type.startswith("text/")
        if text and not name and base64 and not part.attached:
            is_file = _holds_files(_decode(part, start, start + 24, budget))
        else:
            is_file = bool(name) or part.attached or not text
        head = _decode(part, start, start + _END, budget) if is_file else b""
        plain = not base64 and part.media_type != "text/html"  # as uuencoded files come
        claims = "uu" not in part.encoding and ARCHIVE_NAME.search(name)
        if is_file and (claims or _holds_files(head) or _ends_in_archive(part, head, budget)):
            yield (
                part,
                name,
                head,
                head if end - start <= _END else _decode(part, start, end, budget),
            )
        elif plain and (found := _UUENCODED.search(part.raw, max(start - 1, 0), end)):
            yield part, name, head, _decode(part, found.start() + 1, end, budget)
        elif is_file:
            yield part, name, head, b""


def _holds_files(head: bytes) -> bool:
    return bool(FORMAT.match(head) or ANYWHERE.search(head))


def _ends_in_archive(part: Part, head: bytes, budget: Budget) -> bool:
    if part.end - part.start <= _END:
        return False
    start = part.raw.find(b"\n", part.end - _END, part.end - _END // 2) + 1  # base64 in whole units
    data = _decode(part, start or part.end - _END - (part.end - part.start) % -4, part.end, budget)
    if head.startswith((b"MZ", b"\x7fELF")):
        data += _decode(part, part.start, part.start + _PROGRAM, budget)
    return bool(ANYWHERE.search(data))
