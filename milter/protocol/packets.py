"""The milter protocol's framing, free of I/O: bytes in, packets out, wherever the input is cut.

A packet is a four-byte length, a command byte that the length counts, and data.
"""

import struct
import sys

# Body chunks are at most 64 KiB and Postfix cuts a field at 100 KiB, unless told otherwise.
MAX_PACKET = 4 * 1024 * 1024

Packet = tuple[bytes, bytes]  # command, data

_LENGTH = struct.Struct("!I")
_START = struct.Struct("!Ic")


class ProtocolError(Exception):
    """The peer does not speak the protocol, so the connection cannot go on."""


def encode(command: bytes, data: bytes = b"") -> bytes:
    return _LENGTH.pack(len(data) + 1) + command + data


def strings(data: bytes) -> list[bytes]:
    """The strings in a packet, each of which ends in NUL."""
    return data.removesuffix(b"\0").split(b"\0")


class Decoder:
    def __init__(self) -> None:
        self._pending = bytearray()
        self._needed = _LENGTH.size
        self.behind = False  # whether it may hold whole packets, which the next `feed` gives

    @property
    def held(self) -> int:
        return len(self._pending)

    def feed(self, data: bytes, most: int = sys.maxsize) -> list[Packet]:
        """The packets that these bytes complete, but no more than `most`."""
        if self._pending:
            self._pending += data
            if len(self._pending) < self._needed:
                self.behind = False
                return []
            data = bytes(self._pending)
        packets = []
        at, size, unpack = 0, len(data), _START.unpack_from
        for _ in range(min(most, size)):
            if at + 5 > size:
                break
            length, command = unpack(data, at)
            end = at + 4 + length
            if end > size or not 0 < length <= MAX_PACKET:
                break
            packets.append((command, data[at + 5 : end]))
            at = end
        self._pending = bytearray(data[at:])
        self._needed, self.behind = _LENGTH.size, len(packets) == most
        if size - at >= _LENGTH.size:
            (length,) = _LENGTH.unpack_from(data, at)
            if not 0 < length <= MAX_PACKET:
                raise ProtocolError(f"{data[at : at + 4]!r} does not begin a milter packet")
            self._needed += length
        return packets
