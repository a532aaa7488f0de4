"""The content of a file, inflated piece by piece and only as far as it is read."""

import bz2
import lzma
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from .budget import Budget

PIECE = 32 * 1024
_PRICES = {"deflate": (50, 3), "gzip": (50, 3), "xz": (40, 8), "bzip2": (90, 20)}  # a byte in, out
_BZIP2_LEVEL = 300_000  # the price of 100 KB of a block, which is decoded whole for its first byte
_MAX_DICTIONARY = 80 * 1024 * 1024  # what `xz -9` asks for; only the part in use is touched


class Stream:
    def __init__(self, pieces: Iterable[bytes | memoryview]) -> None:
        self._pieces = filter(None, pieces)
        self._ahead: list[bytes | memoryview] = []

    def take(self, size: int) -> Iterator[memoryview]:
        while size > 0 and (piece := self._ahead.pop() if self._ahead else next(self._pieces, b"")):
            view = memoryview(piece)
            self.unread(view[size:])
            yield view[:size]
            size -= len(view)

    def read(self, size: int) -> bytes:
        return b"".join(self.take(size))

    def unread(self, data: bytes | memoryview) -> None:
        if data:
            self._ahead.append(data)


def _inflater(method: str, source: Stream, budget: Budget) -> Any:
    if method == "xz":
        budget.spend(40_000)
        return lzma.LZMADecompressor(memlimit=_MAX_DICTIONARY)
    if method == "bzip2":
        # Under a lower level in the header, a block that we cannot afford is refused as damaged.
        level = min(int(source.read(4)[3:]), 1 + budget.left // 4 // _BZIP2_LEVEL)
        budget.spend(level * _BZIP2_LEVEL)
        source.unread(b"BZh%d" % level)
        return bz2.BZ2Decompressor()
    return zlib.decompressobj(31 if method == "gzip" else -15)


def inflate(method: str, source: Stream, budget: Budget) -> Iterator[bytes]:
    """The pieces start small, since of most files only the first bytes are wanted."""
    price_in, price_out = _PRICES[method]
    size, inflater, hungry = 512, _inflater(method, source, budget), True
    while True:
        if inflater.eof:  # streams may be joined, as pigz and pbzip2 do
            if not (rest := inflater.unused_data + source.read(1)):
                return
            source.unread(rest)
            size, inflater, hungry = 512, _inflater(method, source, budget), True
        data = source.read(size) if hungry else b""
        if hungry and not data:
            raise EOFError
        budget.spend(4000 + price_in * len(data))
        piece = inflater.decompress(data or getattr(inflater, "unconsumed_tail", b""), size)
        budget.spend(price_out * len(piece))
        hungry, size = len(piece) < size, min(2 * size, PIECE)
        yield piece
