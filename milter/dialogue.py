"""One MTA's milter conversation, free of I/O: packets in, replies and whole messages out.

Nothing is decided before the end of a message, so we ask to be spared every other reply. A
message then costs one round trip.
"""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, field

from ..mail.received import canonical_address
from ..mail.values import Envelope
from .packets import ProtocolError, encode, strings
from .smtp import parse_path

VERSION = 6
EDIT_HEADERS = 0x01 | 0x10  # add; change and delete
REMOVE_RECIPIENTS = 0x08
LEADING_SPACE = 1 << 20  # values keep the space after the colon, in both directions
NO_REPLY = {
    b"L": 1 << 7,
    b"C": 1 << 12,
    b"H": 1 << 13,
    b"M": 1 << 14,
    b"R": 1 << 15,
    b"T": 1 << 16,
    b"U": 1 << 17,
    b"N": 1 << 18,
    b"B": 1 << 19,
}
CONTINUE = encode(b"c")

MAX_RECIPIENTS = 10_000  # that are remembered; the rest get the same verdict
MAX_HEADER_MEMORY = 32 * 1024 * 1024
_FIELD_OVERHEAD = 128  # bytes that Python needs to hold a field, beside its text
_MAX_WORD = 1024  # of a name, an address or a macro

_OPTIONS = struct.Struct("!III")
_UNPRINTABLE = re.compile(rb"[^ -~]")


@dataclass(slots=True)
class Mail:
    """A message as the MTA hands it over."""

    sender: str | None = None
    recipients: list[str] = field(default_factory=list)
    queue_id: str | None = None
    login: str | None = None  # of an authenticated client: one of our users is sending this
    fields: list[tuple[bytes, bytes]] = field(default_factory=list)  # name; all after the colon
    body: bytearray = field(default_factory=bytearray)
    size: int = 0
    header_memory: int = 0
    too_big: bool = False  # the body was not kept
    paths: list[bytes] = field(default_factory=list)  # the recipients as the MTA spells them

    @property
    def fields_lost(self) -> bool:
        return self.header_memory > MAX_HEADER_MEMORY

    def raw(self) -> bytes:
        """The message as it was on the wire. MTAs fold a field with a bare LF."""
        head = b"\n".join([*map(b":".join, self.fields), b"\n"])
        return head.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") + self.body


class Dialogue:
    """`limit` returns the size of the largest message to keep."""

    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._flags: int | None = None
        self._mail = Mail()
        self._address: str | None = None
        self._name: str | None = None
        self._helo: str | None = None
        self.may_remove_recipients = False
        self.in_message = False
        self.over = False

    @property
    def leading_space(self) -> bool:
        return bool((self._flags or 0) & LEADING_SPACE)

    def envelope(self, mail: Mail) -> Envelope:
        client = self._address, self._name, self._helo
        return Envelope(mail.sender, tuple(mail.recipients), *client, mail.queue_id, recorded=False)

    def handle(self, command: bytes, data: bytes) -> bytes | Mail:
        """What to send back, which may be nothing; or a finished message, to be answered."""
        if command == b"O":
            return self._negotiate(data)
        if self._flags is None:
            raise ProtocolError("the client did not begin by negotiating")
        match command:
            case b"L":
                self._add_field(data)
            case b"B":
                self._add_body(data)
            case b"D":
                self._read_macros(data)
            case b"C":
                self._connect(data)
            case b"H":
                self._helo = _text(strings(data)[0])
            case b"M":
                # Its macros came first, and must outlive the reset.
                login, queue_id = self._mail.login, self._mail.queue_id
                self._mail = Mail(_path(b"MAIL FROM:", data), [], queue_id, login)
                self.in_message = True
            case b"R":
                if len(self._mail.recipients) < MAX_RECIPIENTS:
                    self._mail.recipients.append(_path(b"RCPT TO:", data))
                    self._mail.paths.append(strings(data)[0][:_MAX_WORD])
            case b"E":
                self._add_body(data)  # Sendmail's library allows a last chunk here
                return self._end_message()
            case b"A":
                self._end_message()
            case b"K":
                self._connect(b"")
            case b"Q":
                self.over = True
            case b"T" | b"N" | b"U":
                pass
            case _:
                raise ProtocolError(f"unknown command {command!r}")
        return CONTINUE if NO_REPLY.get(command, 0) & ~self._flags else b""

    def _negotiate(self, data: bytes) -> bytes:
        if len(data) < _OPTIONS.size:
            raise ProtocolError("the negotiation is cut short")
        version, actions, offered = _OPTIONS.unpack_from(data)
        if version < 2 or ~actions & EDIT_HEADERS:
            raise ProtocolError("the MTA does not let us edit headers; set its milter version to 6")
        self._flags = offered & (LEADING_SPACE | sum(NO_REPLY.values()))
        self.may_remove_recipients = bool(actions & REMOVE_RECIPIENTS)
        wanted = actions & (EDIT_HEADERS | REMOVE_RECIPIENTS)
        return encode(b"O", _OPTIONS.pack(min(version, VERSION), wanted, self._flags))

    def _connect(self, data: bytes) -> None:
        self._end_message()
        name, _, rest = data.partition(b"\0")
        # Then come the family, two bytes of port, and the address, or a path for family L.
        address = _text(strings(rest[3:])[0]) if rest[:1] in (b"4", b"6") else None
        self._address = canonical_address(address or "") or None
        self._name = None if name.startswith(b"[") else _text(name)  # [address] if unverified
        self._helo = None

    def _read_macros(self, data: bytes) -> None:
        if data[:1] == b"M":
            self._end_message()
        words = strings(data[1:])
        for name, value in zip(words[::2], words[1::2], strict=False):
            if name in (b"i", b"{i}"):
                self._mail.queue_id = _text(value) or self._mail.queue_id
            elif name in (b"{auth_authen}", b"auth_authen"):
                self._mail.login = _text(value) or self._mail.login

    def _add_field(self, data: bytes) -> None:
        mail = self._mail
        mail.size += len(data) + 1
        mail.header_memory += len(data) + _FIELD_OVERHEAD
        if not mail.fields_lost:
            name, _, value = data.removesuffix(b"\0").partition(b"\0")
            mail.fields.append((name, value if self.leading_space else b" " + value))

    def _add_body(self, data: bytes) -> None:
        mail = self._mail
        mail.size += len(data)
        if mail.too_big or mail.size > self._limit():
            mail.too_big = True
            mail.body.clear()
        else:
            mail.body += data

    def _end_message(self) -> Mail:
        mail, self._mail, self.in_message = self._mail, Mail(), False
        return mail


def _text(word: bytes) -> str | None:
    """Control characters do not survive, since these words go into the log."""
    return _UNPRINTABLE.sub(b"?", word[:_MAX_WORD]).decode() or None


def _path(verb: bytes, data: bytes) -> str:
    return parse_path(verb + strings(data)[0][:_MAX_WORD])[0]
