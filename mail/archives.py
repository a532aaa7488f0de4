"""The names inside an archive, read from its directory without unpacking any file.

Any bytes give a Listing, with the names that were read before the damage. The work is bounded
by the size of the input and the limits below. The input may lack its middle, since zip and 7z
keep their directory at the end, and the others start with a name.
"""

import io
import lzma
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from . import sevenzip

MAX_NAMES = 1000
MAX_INFLATED = 1024 * 1024  # bytes of a compressed tar or a 7z directory that are read
# A small archive gets less of both, or a few KB could cost as much as many large archives.
_FEWEST_ENTRIES, _BYTES_AN_ENTRY = 24, 75  # an entry of a zip file takes more than that
_LEAST_INFLATED, _MOST_RATIO = 32 * 1024, 50
BZIP2 = b"BZh"
_MAX_DICTIONARY = 80 * 1024 * 1024  # what `xz -9` asks for; only the part in use is touched


class _Full(Exception):
    pass


@dataclass(slots=True)
class Listing:
    names: list[str] = field(default_factory=list)
    encrypted: bool = False

    def add(self, path: str) -> None:
        if len(self.names) >= MAX_NAMES:
            raise _Full
        if name := path.replace("\\", "/").rpartition("/")[2]:
            self.names.append(name[-255:])


def _most_entries(data: bytes) -> int:
    """Folders count too, so there may be more of these than of names."""
    return min(2 * MAX_NAMES, _FEWEST_ENTRIES + len(data) // _BYTES_AN_ENTRY)


def _most_inflated(data: bytes) -> int:
    return min(MAX_INFLATED, _LEAST_INFLATED + _MOST_RATIO * len(data))


def _zip(data: bytes, listing: Listing) -> None:
    import zipfile

    for entry in zipfile.ZipFile(io.BytesIO(data)).infolist():
        listing.encrypted |= bool(entry.flag_bits & 1)
        listing.add(entry.filename)


def _seven_zip(data: bytes, listing: Listing) -> None:
    paths, listing.encrypted = sevenzip.read_directory(
        data, _most_inflated(data), _most_entries(data)
    )
    for path in paths:
        listing.add(path)


def _rar(data: bytes, listing: Listing) -> None:
    import rarfile

    # It would start unrar to unpack an archive's comment, and has no option against that.
    rarfile.rar3_decompress = lambda *_, **__: b""
    blocks = iter(range(_most_entries(data)))

    def note(block: Any) -> None:
        if next(blocks, None) is None:
            raise _Full
        if block.type == rarfile.RAR_BLOCK_FILE and not block.is_dir():
            listing.encrypted |= block.needs_password()
            listing.add(block.filename)

    listing.encrypted |= rarfile.RarFile(io.BytesIO(data), info_callback=note).needs_password()


def _tar(data: bytes, listing: Listing, inflated: bytes | None = None) -> None:
    import tarfile

    with tarfile.open(
        fileobj=io.BytesIO(data if inflated is None else inflated), mode="r:"
    ) as archive:
        for entry in islice(archive, _most_entries(data)):
            listing.add("" if entry.isdir() else entry.name)


def _gzip(data: bytes, listing: Listing) -> None:
    if data[3] & 8:  # it names its file (RFC 1952, 2.3), which Python's gzip does not tell
        start = 12 + int.from_bytes(data[10:12], "little") if data[3] & 4 else 10
        listing.add(data[start : data.index(0, start)].decode("latin-1"))
    _tar(data, listing, zlib.decompressobj(31).decompress(data, _most_inflated(data)))


def _bzip2(data: bytes, listing: Listing) -> None:
    import bz2

    _tar(data, listing, bz2.BZ2Decompressor().decompress(data, _most_inflated(data)))


def _xz(data: bytes, listing: Listing) -> None:
    inflater = lzma.LZMADecompressor(memlimit=_MAX_DICTIONARY)
    _tar(data, listing, inflater.decompress(data, _most_inflated(data)))


_FORMATS = (
    (0, b"PK\x03\x04", _zip),
    (0, b"7z\xbc\xaf\x27\x1c", _seven_zip),
    (0, b"Rar!\x1a\x07", _rar),
    (0, b"\x1f\x8b\x08", _gzip),
    (0, BZIP2, _bzip2),
    (0, b"\xfd7zXZ\0", _xz),
    (257, b"ustar", _tar),
)


def is_archive(head: bytes) -> bool:
    return any(head.startswith(magic, at) for at, magic, _ in _FORMATS)


def list_archive(data: bytes) -> Listing:
    listing = Listing()
    for at, magic, read in _FORMATS:
        if data.startswith(magic, at):
            with suppress(Exception):  # each library has its own ways to fail on a damaged file
                read(data, listing)
            break
    return listing
