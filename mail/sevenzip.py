"""The directory of a 7z archive (7zFormat.txt in the LZMA SDK). A damaged one may raise anything.

The directory is itself compressed, and the libraries for 7z inflate it to whatever size it
claims. Here the standard library's lzma inflates no more than the caller allows.
"""

import io
import lzma
import re
import struct
from itertools import islice

_START = 32  # bytes of the signature header, from whose end offsets count
_AES = b"\x06\xf1\x07\x01"
_LZMA = b"\x03\x01\x01"
_ENCODED_HEADER = b"\x17\x06"
# The property of names: its id, its size in one to three bytes, and "not stored elsewhere".
_NAMES = re.compile(rb"(?s)\x11(?=(?:[\x05-\x7f]|[\x80-\xbf].|[\xc0-\xdf]..)\x00)")
_MAX_CANDIDATES = 20


def _number(stream: io.BytesIO) -> int:
    """The leading ones of the first byte count the bytes that follow."""
    first = stream.read(1)[0]
    more = 8 - (first ^ 0xFF).bit_length()
    return int.from_bytes(stream.read(more), "little") | (first & 0x7F >> more) << 8 * more


def _inflate(header: bytes, data: bytes, missing: int, most: int) -> bytes:
    stream = io.BytesIO(header[len(_ENCODED_HEADER) :])
    start = _START + _number(stream) - missing
    coder = header[header.index(b"\x07\x0b\x01\x00\x01") + 6 :]
    settings = {"id": lzma.FILTER_LZMA2, "dict_size": most}
    if coder.startswith(_LZMA):
        bits = coder[4]
        settings |= {"id": lzma.FILTER_LZMA1, "lc": bits % 9, "lp": bits // 9 % 5, "pb": bits // 45}
    size = _number(io.BytesIO(coder[10 if coder.startswith(_LZMA) else 4 :]))
    inflater = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[settings])
    return inflater.decompress(data[start:], min(size, most))


def read_directory(data: bytes, most_bytes: int, most_paths: int) -> tuple[list[str], bool]:
    """The paths, and whether anything is encrypted. `data` may lack its middle."""
    offset, size = struct.unpack_from("<QQ", data, 12)
    missing = max(0, _START + offset + size - len(data))
    header = data[_START + offset - missing :][:size]
    if header.startswith(_ENCODED_HEADER):
        if _AES in header:
            return [], True
        header = _inflate(header, data, missing, most_bytes)
    paths = []
    for found in islice(_NAMES.finditer(header), _MAX_CANDIDATES):
        stream = io.BytesIO(header)
        stream.seek(found.end())
        size = _number(stream)
        names = stream.read(size)[1:]
        if size % 2 and len(names) == size - 1 and names.endswith(b"\0\0"):
            paths = names.decode("utf-16-le", "replace").split("\0", most_paths)[:most_paths]
            break
    return paths, _AES in header
