"""Which parts of a message are worth opening, told from their content and not their names."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from ..mail.mime import Message, Part

_MIB = 1024 * 1024
MAX_BYTES = {"pdf": 8 * _MIB, "office": 8 * _MIB, "image": 2 * _MIB}  # as encoded
MAX_FILES = {"pdf": 3, "office": 3, "image": 5}
# The smallest code that holds a link has 25 squares to a side, and a margin. A square takes two
# pixels, or three where the code shares a strip with something else.
_SMALLEST_SQUARE, _SMALLEST_STRIP = 58, 100
_HEAD = 2048  # encoded bytes; a PDF may start anywhere in its first 1024
_LONG_HEAD = 64 * 1024
_OLD_OFFICE = (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", b"{\\rt")
_OFFICE_MEMBER = re.compile(rb"\[Content_Types\]\.xml|META-INF/manifest\.xml")

_Sides = tuple[int, ...]  # of an image in pixels, or empty if its head does not tell


class Chosen(NamedTuple):
    format: str  # "pdf", "office" or "image"
    part: Part

    @property
    def oversized(self) -> bool:
        return self.part.size > MAX_BYTES[self.format]

    def data(self) -> bytes:
        """An oversized image shows its top. A PDF can be rebuilt from its two ends."""
        read = self.part.ends if self.format == "pdf" else self.part.data
        return read(MAX_BYTES[self.format])


class Choice(NamedTuple):
    files: list[Chosen]
    complete: bool  # false if a file was left out, or is opened only in part


def _jpeg_sides(data: bytes) -> _Sides:
    at = 2
    for _ in range(50):
        if at + 9 > len(data) or data[at] != 0xFF:
            break
        marker = data[at + 1]
        if marker in (0xC0, 0xC1, 0xC2):  # the start of a frame (ITU T.81, B.2.2)
            return struct.unpack_from(">HH", data, at + 5)
        if marker not in (0xC4, 0xDB, 0xDD) and not 0xE0 <= marker < 0xFF:
            break  # it has no length, so a decoder would go another way from here
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return ()


def _gif_sides(data: bytes) -> _Sides:
    """Browsers enlarge the screen that a GIF declares to fit its first frame."""
    at = 13 + (6 << (data[10] & 7) if data[10] & 0x80 else 0)  # past the palette
    in_extension = False
    for _ in range(100):
        if at + 9 > len(data):
            break
        if in_extension:
            at, in_extension = at + 1 + data[at], data[at] > 0
        elif data.startswith(b"!", at):
            at, in_extension = at + 2, True
        elif data.startswith(b",", at):
            frame = struct.unpack_from("<HH", data, at + 5)
            return tuple(map(max, frame, struct.unpack_from("<HH", data, 6)))
        else:
            break
    return ()


def _image_sides(part: Part, head: bytes) -> _Sides | None:
    """None if it is no image."""
    if head.startswith(b"\x89PNG"):
        return struct.unpack_from(">II", head, 16) if head.startswith(b"IHDR", 12) else ()
    if head.startswith(b"GIF8"):
        return _gif_sides(head) or _gif_sides(part.data(_LONG_HEAD))
    if head.startswith(b"\xff\xd8\xff"):
        return _jpeg_sides(head) or _jpeg_sides(part.data(_LONG_HEAD))
    return () if head.startswith(b"BM") or head.startswith(b"WEBP", 8) else None


def _is_office(part: Part, head: bytes) -> bool:
    """Padding can hide the members of an archive, so only one that is named as such is spared."""
    if not head.startswith(b"PK\x03\x04"):
        return head.startswith(_OLD_OFFICE)
    named_zip = part.filename.lower().endswith(".zip")
    return not named_zip or bool(_OFFICE_MEMBER.search(part.ends(_LONG_HEAD)))


def _candidates(message: Message) -> Iterator[tuple[Chosen, int]]:
    """Each with the number of reasons to take it for something other than a code."""
    for part in message.parts:
        if part.children or (part.media_type.startswith("text/") and not part.filename):
            continue
        head = part.data(_HEAD)
        if len(head) < 24:
            continue
        # One file can be of two formats, and the sender chooses which of them is shown.
        if b"%PDF-" in head:
            yield Chosen("pdf", part), 0
        if _is_office(part, head):
            yield Chosen("office", part), 0
        elif (sides := _image_sides(part, head)) is not None:
            image = Chosen("image", part)
            short, long = sorted(sides or (_SMALLEST_STRIP, 2 * _SMALLEST_STRIP))
            square = long < 1.2 * short
            if short >= (_SMALLEST_SQUARE if square else _SMALLEST_STRIP):
                photo = head.startswith(b"\xff\xd8")
                yield image, photo + (not square) + 2 * (short < _SMALLEST_STRIP)


def _same(one: Chosen, other: Chosen) -> bool:
    a, b = one.part, other.part
    if (one.format, a.size, a.encoding) != (other.format, b.size, b.encoding):
        return False
    return a.charset == b.charset and a.raw.startswith(memoryview(b.raw)[b.start : b.end], a.start)


def worth_opening(message: Message, images: bool = True) -> Choice:
    """The files in the order of the message, without copies.

    Of too many, those go first that can be read whole, then images that look like a code, and
    then the first and the last, because decoys may stand before what they hide or after it.
    """
    found = [each for each in _candidates(message) if images or each[0].format != "image"]

    def rank(at: int) -> tuple[bool, int, int]:
        file, doubts = found[at]
        return file.oversized, doubts, min(at, len(found) - 1 - at)

    taken: dict[int, Chosen] = {}
    room, complete = dict(MAX_FILES), True
    for at in sorted(range(len(found)), key=rank):
        file, _ = found[at]
        if any(_same(file, other) for other in taken.values()):
            continue
        if file.oversized or not room[file.format]:
            complete = False
        # Nothing can be made of a piece of an Office file.
        if room[file.format] and not (file.oversized and file.format == "office"):
            room[file.format] -= 1
            taken[at] = file
    return Choice([taken[at] for at in sorted(taken)], complete)
