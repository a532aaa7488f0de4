"""Lines that SMTP cannot carry (RFC 5321, 4.5.3.1.6), which Postfix breaks as it sends them."""

import re

LONGEST_LINE = 998  # bytes, without CRLF

# The last space after a word. The one after a field's name would leave the value no first line.
_UP_TO_SPACE = re.compile(rb".*[^\s:](?=[ \t])", re.DOTALL)
_UP_TO_CHARACTER = re.compile(rb".{%d,}(?=[^\x80-\xbf])" % (LONGEST_LINE - 3), re.DOTALL)


def folded(text: bytes) -> bytes:
    """With no such line; the same object if it had none. Its lines end in CRLF.

    A line is broken before a space, which in a header changes nothing. Where it has none, it gets
    one, as it would from Postfix.
    """
    pieces: list[bytes] = []
    kept = line = 0  # where the text that is not yet in `pieces` begins, and where the line does
    indent = b""
    while line + (room := LONGEST_LINE - len(indent)) < len(text):
        window = text[line : line + room + 2]
        end = len(window) if window.endswith(b"\r\n") else window.rfind(b"\n", 0, room + 1) + 1
        if end:
            line, indent = line + end, b""
            continue
        window = indent + window
        words = _UP_TO_SPACE.match(window, 0, LONGEST_LINE + 1)
        fits = words or _UP_TO_CHARACTER.match(window, 0, LONGEST_LINE + 1)
        line += (fits.end() if fits else LONGEST_LINE) - len(indent)
        indent = b"" if words else b" "
        pieces += text[kept:line], b"\r\n", indent
        kept = line
    return b"".join([*pieces, text[kept:]]) if pieces else text
