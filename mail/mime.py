"""Splits a message into its header fields and its tree of parts.

The work is bounded by the limits below, and any bytes give a Message. A limit that was
reached is named in `Message.exceeded`, since padding a message is itself evidence. Past a
limit both ends are read, because padding may stand before what it hides or after it. Bodies are
not copied or decoded until they are asked for.
"""

import re
from dataclasses import dataclass, field

from .decoding import decode_header, decode_text, decode_transfer, parse_parameters

MAX_HEADER_BYTES = 256 * 1024  # of each message, the headers of its parts included
MAX_FIELDS = 1000
MAX_FIELD_LENGTH = 4096
CUT = "[...]"  # ends a value whose end is missing, so that nobody takes the rest for all of it
MAX_DEPTH = 20
MAX_PARTS = 200
MAX_DELIMITERS = 4 * MAX_PARTS  # lines of one multipart that start like its delimiter
MAX_ENCODED_MESSAGE = 1024 * 1024  # bytes read of an attached message in base64
MAX_ENCODED_MESSAGES = 2 * MAX_ENCODED_MESSAGE  # and of all of them
_SPARE_PARTS = 20  # read beyond the limits on parts and depth
_LAST_PARTS = 5  # of a multipart that has too many
_SEARCHED = 1024 * 1024  # bytes searched for those, or for the innermost part of a nest
_LONGEST_LINE = 1000  # RFC 5322, 2.1.1

# Honest mail has long lists of recipients and references, but none of these is ever long.
_SHORT_FIELDS = ("subject", "content-type", "content-disposition", "content-transfer-encoding")
_MAIN_FIELDS = ("date", "from", "to", "message-id", *_SHORT_FIELDS)  # kept among too many others

_BLANK_LINE = re.compile(rb"\n\r?\n")
_FIELD = re.compile(r"\n([!-9;-~]+) *: *(.*)")
_LAST_WRAPPER = re.compile(rb"(?is).*\n(?=content-type:\s{0,99}(?:multipart/|message/rfc822))")
_DELIMITER_END = re.compile(rb"(--)|[ \t\r]{0,200}(?:\n|\Z)")

Fields = list[tuple[str, str]]  # lower-case name; unfolded value, its bytes as Latin-1


@dataclass(slots=True, eq=False)
class Part:
    media_type: str  # such as "text/plain"
    charset: str
    encoding: str
    filename: str
    attached: bool  # its disposition is "attachment"
    raw: bytes = field(repr=False)  # the whole message that it is a part of
    start: int
    end: int
    children: list["Part"] = field(default_factory=list)
    content_id: str = ""
    root_id: str = ""  # of a multipart/related: the Content-ID of the part that is shown

    @property
    def size(self) -> int:
        """As it is encoded."""
        return self.end - self.start

    def data(self, limit: int) -> bytes:
        """The content of the first `limit` encoded bytes."""
        return self._decode(self.start, min(self.end, self.start + limit))

    def ends(self, limit: int) -> bytes:
        """The content, less its middle if there are more than `limit` encoded bytes."""
        if self.size <= limit:
            return self.data(limit)
        half = limit // 8 * 4  # whole units of base64 and of UTF-16
        resume = self.end - half - self.size % -4
        if self.encoding.startswith("base64"):
            resume = self.raw.find(b"\n", resume, resume + min(half, _LONGEST_LINE)) + 1 or resume
        return self._decode(self.start, self.start + half) + self._decode(resume, self.end)

    def _decode(self, start: int, stop: int) -> bytes:
        return decode_transfer(self.raw[start:stop], self.encoding)

    def text(self, limit: int) -> str:
        return decode_text(self.data(limit), self.charset)


class Message:
    """One message. `parts` lists every part of the tree under `root`, parents first."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.parts: list[Part] = []
        self.exceeded: set[str] = set()
        self._header_room = MAX_HEADER_BYTES
        self._encoded_room = MAX_ENCODED_MESSAGES
        self._spare = _SPARE_PARTS
        start = 3 if raw.startswith(b"\xef\xbb\xbf") else 0
        self.fields, body = self._read_fields(raw, start, len(raw))
        self.first = dict(reversed(self.fields))
        self.root = self._read_part(raw, self.first, body, len(raw), 0, "text/plain")

    def header(self, name: str) -> str:
        """The decoded text of the first field of this lower-case name, or nothing."""
        value = self.first.get(name, "")
        if value.isascii():
            return decode_header(value) if "=?" in value else value
        return decode_header(value, next((p.charset for p in self.parts if p.charset), ""))

    def _read_fields(self, raw: bytes, start: int, end: int) -> tuple[Fields, int]:
        """The fields that begin at `start`, and where the body after them begins."""
        if raw.startswith((b"\n", b"\r\n"), start, end):
            return [], raw.index(b"\n", start) + 1
        blank = _BLANK_LINE.search(raw, start, end)
        stop, body = blank.span() if blank else (end, end)
        # Each part has some room of its own, so that padding above cannot hide its type.
        room = max(self._header_room, MAX_FIELD_LENGTH)
        if stop - start > room:
            self.exceeded.add("headers")
            # The author's fields may lie on either side of the padding.
            cut, resume = start + room // 2, stop - room // 2
            # Lost hops leave a stand-in. The colon keeps half a line from passing for a field.
            lost = raw.find(b"\nReceived:", cut - 10, resume + 10) >= 0
            gap = CUT + f"\nReceived: {CUT}" * lost + "\n:"
            block = raw[start:cut].rstrip(b"\r\n") + gap.encode() + raw[resume:stop]
        else:
            block = raw[start:stop]
        self._header_room -= len(block)
        unfolded = block.replace(b"\r", b"").replace(b"\t", b" ").replace(b"\n ", b" ")
        found = _FIELD.findall("\n" + unfolded.decode("latin-1"))
        if not found:
            return [], start  # text with no header at all
        if len(found) > MAX_FIELDS:
            self.exceeded.add("headers")
            middle = slice(MAX_FIELDS // 2, len(_MAIN_FIELDS) + 1 - MAX_FIELDS // 2)
            first = {name.lower(): value for name, value in reversed(found[middle])}
            kept = [(name, first[name]) for name in _MAIN_FIELDS if name in first]
            found[middle] = [("received", CUT)] * ("received" in first) + kept
        if len(block) > MAX_FIELD_LENGTH:
            found = [f if len(f[1]) <= MAX_FIELD_LENGTH else self._shortened(*f) for f in found]
        return [(name.lower(), value.rstrip(" ")) for name, value in found], body

    def _shortened(self, name: str, value: str) -> tuple[str, str]:
        if name.lower() not in _SHORT_FIELDS:
            return name, value[: MAX_FIELD_LENGTH - len(CUT)] + CUT
        self.exceeded.add("headers")
        return name, value[: MAX_FIELD_LENGTH // 2] + value[-MAX_FIELD_LENGTH // 2 :]

    def _read_part(
        self, raw: bytes, fields: dict[str, str], start: int, end: int, depth: int, default: str
    ) -> Part:
        media_type, parameters = parse_parameters(fields.get("content-type", ""))
        disposition, named = parse_parameters(fields.get("content-disposition", ""))
        filename = named.get("filename") or parameters.get("name", "")
        part = Part(
            media_type if "/" in media_type else default,
            parameters.get("charset", "").partition(" ")[0].lower(),
            fields.get("content-transfer-encoding", "").lower().strip("\"';"),
            filename and decode_header(filename),
            disposition == "attachment",
            raw,
            start,
            end,
            content_id=fields.get("content-id", "").strip("<> "),
            root_id=parameters.get("start", "").strip("<> "),
        )
        self.parts.append(part)
        spans = []
        if part.media_type.startswith("multipart/"):
            spans = self._split(raw, parameters.get("boundary", ""), start, end)
            if not spans:
                part.media_type = "text/plain"  # readers show a multipart with no parts as text
        elif part.media_type in ("message/rfc822", "message/global"):
            if part.encoding == "base64":  # against RFC 2046, 5.2.1, but readers open it
                raw, start = self._open(part), 0
                end = len(raw)
            spans = [(start, end)]
        inner_default = "message/rfc822" if part.media_type == "multipart/digest" else "text/plain"
        for number, (first, last) in enumerate(spans):
            known = len(self.parts)
            if beyond := depth >= MAX_DEPTH or known >= MAX_PARTS:
                self.exceeded.add("parts")
                if not self._spare or number < len(spans) - _LAST_PARTS:
                    continue
                self._spare -= 1
                if depth == MAX_DEPTH:
                    first = _innermost(raw, first, last)
            inner, body = self._read_fields(raw, first, last)
            part.children.append(
                self._read_part(raw, dict(reversed(inner)), body, last, depth + 1, inner_default)
            )
            if beyond and not any(map(_holds_content, self.parts[known:])):
                del self.parts[known:], part.children[-1]  # only more padding
        return part

    def _open(self, part: Part) -> bytes:
        """An attached message in base64. Each has some room of its own, as each header has."""
        room = min(max(self._encoded_room, 2 * MAX_FIELD_LENGTH), MAX_ENCODED_MESSAGE)
        if part.size > room:
            self.exceeded.add("parts")
        self._encoded_room -= min(room, part.size)
        return part.ends(room)

    def _split(self, raw: bytes, boundary: str, start: int, end: int) -> list[tuple[int, int]]:
        """The spans between the delimiter lines (RFC 2046, 5.1.1). The last may be left open."""
        if not boundary:
            return []
        delimiter = b"\n--" + boundary.rstrip().encode("latin-1")
        spans: list[tuple[int, int]] = []
        opened = None
        at = max(start - 1, 0)
        for tried in range(MAX_DELIMITERS + _LAST_PARTS + 2):
            if tried == MAX_DELIMITERS:
                self.exceeded.add("parts")
                at = _before_last(raw, delimiter, at, end)
            found = raw.find(delimiter, at, end)
            if found < 0:
                break
            at = found + len(delimiter)
            if not (tail := _DELIMITER_END.match(raw, at, end)):
                continue  # a longer boundary that starts like ours
            if opened is not None:
                spans.append((opened, max(opened, found - (raw[found - 1] == 13))))
            if tail[1]:
                return spans
            opened = tail.end()
        return spans if opened is None else [*spans, (opened, end)]


def _holds_content(part: Part) -> bool:
    return part.size > 0 and not part.media_type.startswith("multipart/")


def _before_last(raw: bytes, delimiter: bytes, start: int, end: int) -> int:
    """Where the delimiters of the last few parts begin."""
    # Backward in a mirror image: unlike `find`, `rfind` can take the product of the two lengths.
    mirror = raw[max(start, end - _SEARCHED) : end][::-1]
    return end - len(mirror) + len(mirror.split(delimiter[::-1], _LAST_PARTS + 1)[-1])


def _innermost(raw: bytes, start: int, end: int) -> int:
    """Where the last part begins that holds others, so that those around it are passed over."""
    found = _LAST_WRAPPER.match(raw, start, min(end, start + _SEARCHED))
    return found.end() if found else start
