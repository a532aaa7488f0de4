"""The entries of zip, tar, rar and the wrappers of mail. On damage each may raise anything.

The libraries would inflate and parse without limit, so they get only what has been paid for.
"""

import binascii
import io
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from .budget import Budget, Unlisted
from .streams import Stream, inflate

_DIRECTORY_ENTRY = re.compile(rb"(?s)PK\x01\x02(?=.{26}(..))")  # with the size of its extra field
_LOCAL_ENTRY = re.compile(rb"(?s)PK\x03\x04.\0.{20}(..)..")  # with the size of its name
_UNICODE_PATH = re.compile(rb"(?s)up(?=(..)\x01)")  # APPNOTE.TXT, 4.6.9
_UUENCODED = re.compile(rb"(?m)^begin [0-7]{3,4} ([^\r\n]+)\r?\n((?:[!-M][ -`]+\r?\n)*+)")


class Entry(NamedTuple):
    paths: list[str]  # where a format names a file twice, tools differ in which they take
    content: Stream | bytes | None = None  # if we can open it
    encrypted: bool = False


def zip_entries(data: bytes, budget: Budget) -> Iterator[Entry]:
    import zipfile

    for found in _DIRECTORY_ENTRY.finditer(data):
        extra = int.from_bytes(found[1], "little")
        budget.spend(12_000 + extra * (100 + extra // 16))  # zipfile takes its square
    try:
        directory = zipfile.ZipFile(io.BytesIO(data)).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        directory = []
    end, sound = 0, bool(directory) or len(data) == 22  # an empty one is only its end record
    gaps = []
    for info in sorted(directory, key=lambda info: info.header_offset):
        at, encrypted = info.header_offset, bool(info.flag_bits & 1)
        method, name_size, extra = struct.unpack_from("<8xH16xHH", data, at)
        sound &= at >= end and method == info.compress_type and data.startswith(b"PK\3\4", at)
        gaps.append((end, at))
        start = at + 30 + name_size + extra
        end = start + info.compress_size
        budget.spend(10 * name_size)
        local = data[at + 30 : at + 30 + name_size]
        paths = [info.filename, local.decode("utf-8" if info.flag_bits & 0x800 else "cp437")]
        for found in _UNICODE_PATH.finditer(info.extra):
            path = info.extra[found.end() + 2 :][5 : int.from_bytes(found[1], "little")]
            paths.append(path.decode(errors="replace"))
        content = Stream([memoryview(data)[start:end]])
        if method == zipfile.ZIP_DEFLATED:
            content = Stream(inflate("deflate", content, budget))
        yield Entry(paths, content if method in (0, 8) and not encrypted else None, encrypted)
    for gap in (*gaps, (end, len(data))):  # a tool that streams or repairs finds these too
        for found in _LOCAL_ENTRY.finditer(data, *gap):
            sound, name_size = False, int.from_bytes(found[1], "little")
            budget.spend(8000 + 10 * name_size)
            yield Entry([data[found.end() : found.end() + name_size].decode("cp437")])
    if not sound:
        raise Unlisted


def _pax_paths(text: bytes, budget: Budget) -> Iterator[bytes]:
    records = io.BytesIO(text)
    while (at := records.tell()) < len(text):
        budget.spend(1500)
        size = int(text[at : text.index(b" ", at)])
        key, _, value = records.read(max(size, 1)).partition(b" ")[2].partition(b"=")
        if key == b"size":  # overrides the size by which we find the next header
            raise Unlisted
        if key in (b"path", b"GNU.sparse.name"):
            yield value[:-1]


def tar_entries(stream: Stream, budget: Budget) -> Iterator[Entry]:
    import tarfile

    paths: list[bytes] = []  # long ones, from the headers before a file's own
    while (header := stream.read(512)) != bytes(512):
        budget.spend(25_000)
        info = tarfile.TarInfo.frombuf(header, "utf-8", "replace")
        size = 0 if info.isdir() or info.issym() or info.islnk() else info.size
        rest = stream.take(size + -size % 512)
        if info.type in b"LKxXg":
            budget.spend(30 * abs(size))
            text = b"".join(rest).rstrip(b"\0")
            paths += [text] if info.type == b"L" else []
            paths += _pax_paths(text, budget) if info.type in b"xXg" else []
            continue
        # A long path is cut short in the header, where it could end like any other type of file.
        names = [path.decode(errors="replace") for path in paths] or [info.name]
        if not info.isdir():
            yield Entry(names, Stream(Stream(rest).take(size)))
        paths = []
        for _ in rest:
            pass
    if any(stream.read(512)):
        raise Unlisted


def rar_entries(data: bytes, budget: Budget) -> Iterator[Entry]:
    import rarfile

    class Metered(io.BytesIO):
        def read(self, size: int | None = -1) -> bytes:
            at, piece = self.tell(), super().read(size)
            # Before version 5, a byte of a Unicode name can stand for a run of up to 129 letters.
            coded = (
                piece[25:].partition(b"\0")[2] if at and not data[6] and data[at - 3] & 2 else b""
            )
            budget.spend(6000 + 100 * len(piece) + 350 * sum(byte & 0x7F for byte in coded))
            return piece

    # It would start unrar to unpack an archive's comment, and has no option against that.
    rarfile.rar3_decompress = lambda *_, **__: b""
    blocks: list[Any] = []
    try:
        archive = rarfile.RarFile(Metered(data), info_callback=blocks.append, errors="strict")
    finally:
        for block in blocks:
            if block.type == rarfile.RAR_BLOCK_FILE and not block.is_dir():
                yield Entry([block.filename], None, block.needs_password())
    last = blocks[-1].type if blocks else None
    if archive.needs_password() and last not in (rarfile.RAR_BLOCK_FILE, rarfile.RAR_BLOCK_ENDARC):
        yield Entry([], None, True)  # the directory is encrypted too
        raise Unlisted


def uuencoded_entries(data: bytes, budget: Budget) -> Iterator[Entry]:
    budget.spend(300 * data.count(b"\n"))
    for found in _UUENCODED.finditer(data):
        budget.spend(10_000)
        # Some encoders add to a line more than its first character announces.
        lines = (line[: 1 + (line[0] - 30) // 3 * 4] for line in found[2].splitlines())
        yield Entry([found[1].decode("latin-1")], Stream(map(binascii.a2b_uu, lines)))


def tnef_entries(data: bytes, budget: Budget) -> Iterator[Entry]:
    """Outlook's winmail.dat (MS-OXTNEF, 2.1.3), by the short names, which keep the extension."""
    at, values = 6, {0x8010: list[bytes](), 0x800F: []}  # the files' names, and their contents
    while at + 9 < len(data):
        budget.spend(8000)
        attribute, size = struct.unpack_from("<xH2xI", data, at)
        values.get(attribute, []).append(data[at + 9 : at + 9 + size])
        at += 11 + size
    for name, content in zip(*values.values(), strict=True):
        yield Entry([name.rstrip(b"\0").decode("latin-1")], Stream([content]))
