"""The directory of a 7z archive (7zFormat.txt in the LZMA SDK). A damaged one may raise anything.

The directory is itself compressed, and the libraries for 7z inflate it to whatever size it
claims. Here the standard library's lzma inflates no more than the budget allows.
"""

import io
import lzma
import re
import struct
from collections.abc import Iterator

from .budget import Budget, Unlisted
from .formats import Entry

_START = 32  # bytes of the signature header, from whose end offsets count
_AES = b"\x06\xf1\x07\x01"
_LZMA = b"\x03\x01\x01"
_ENCODED_HEADER = b"\x17\x06"
_PLAIN_HEADERS = (b"\x01\x04", b"\x01\x05")  # with no properties stored elsewhere
_NAMES = re.compile(b"\x11")  # the id of that property, which its size and a zero follow


def _number(stream: io.BytesIO) -> int:
    """The leading ones of the first byte count the bytes that follow."""
    first = stream.read(1)[0]
    more = 8 - (first ^ 0xFF).bit_length()
    return int.from_bytes(stream.read(more), "little") | (first & 0x7F >> more) << 8 * more


def _inflate(header: bytes, data: bytes, budget: Budget) -> bytes:
    stream = io.BytesIO(header[len(_ENCODED_HEADER) :])
    start = _START + _number(stream)
    coder = header[header.index(b"\x07\x0b\x01\x00\x01") + 6 :]
    size = _number(io.BytesIO(coder[10 if coder.startswith(_LZMA) else 4 :]))
    budget.spend(40_000 + 25 * size)
    settings = {"id": lzma.FILTER_LZMA2, "dict_size": max(size, 4096)}
    if coder.startswith(_LZMA):
        bits = coder[4]
        settings |= {"id": lzma.FILTER_LZMA1, "lc": bits % 9, "lp": bits // 9 % 5, "pb": bits // 45}
    inflater = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[settings])
    return inflater.decompress(data[start:], size)


def sevenzip_entries(data: bytes, budget: Budget) -> Iterator[Entry]:
    offset, size = struct.unpack_from("<QQ", data, 12)
    header = data[_START + offset : _START + offset + size]
    if header.startswith(_ENCODED_HEADER) and _AES not in header:
        header = _inflate(header, data, budget)
    yield Entry([], None, _AES in header)
    listed, stream = False, io.BytesIO(header)
    for found in _NAMES.finditer(header, 0, len(header) - 1):
        budget.spend(2000)
        stream.seek(found.end())
        size, start = _number(stream), stream.tell()
        if (
            size % 2
            and header.startswith(b"\0", start)
            and header.startswith(b"\0\0", start + size - 2)
        ):
            budget.spend(5 * size)
            text = header[start + 1 : start + size].decode("utf-16-le", "replace")
            budget.spend(3000 * text.count("\0"))
            listed = True
            yield from (Entry([path]) for path in text.split("\0"))
    if not listed or not header.startswith(_PLAIN_HEADERS):
        raise Unlisted
