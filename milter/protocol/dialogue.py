"""One MTA's milter conversation, free of I/O: packets in, replies and whole messages out.

Nothing is decided before the end of a message, so we ask to be spared every other reply. A
message then costs one round trip.

Stalwart's body packets hold the whole message, header and all. Only the MTA's own word for its
name tells us so: were it guessed from the text, a sender could make a body pass for the header.
"""

import io
import struct
from collections.abc import Callable, Iterator
from functools import lru_cache

from ...mail.received import canonical_address
from ...mail.values import Envelope
from ..envelope import PRINTABLE, parse_path
from .packets import Packet, ProtocolError, encode, strings

VERSION = 6
EDIT_HEADERS = 0x01 | 0x10  # add; change and delete
REPLACE_BODY = 0x02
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
_WANTED = LEADING_SPACE | sum(NO_REPLY.values())

MAX_RECIPIENTS = 10_000  # that are remembered; the rest get the same verdict
MAX_HEADER_MEMORY = 32 * 1024 * 1024
_FIELD_OVERHEAD = 128  # bytes that Python needs to hold a field, beside its text
_MAX_WORD = 1024  # of a name, an address or a macro

_OPTIONS = struct.Struct("!III")


class Mail:
    """A message as the MTA hands it over."""

    sender: str | None = None
    queue_id: str | None = None
    login: str | None = None  # of an authenticated client: one of our users is sending this
    size = 0
    header_memory = 0
    envelope_memory = 0
    too_big = False  # the body was not kept
    dropped = False  # for want of memory, nothing was kept
    by_stalwart = False
    _has_own_head = False  # the body packets began with the header, which `_text` has from them
    _text: io.BytesIO | None = None  # head and body in one buffer, so that `raw` copies nothing
    _head = 0, 0  # the fields and the bytes that the head in `_text` has

    def __init__(self) -> None:
        self.recipients: list[str] = []
        self.paths: list[bytes] = []  # the recipients as the MTA spells them
        self.fields: list[tuple[bytes, bytes]] = []  # name; all after the colon

    @property
    def fields_lost(self) -> bool:
        return self.header_memory > MAX_HEADER_MEMORY

    @property
    def held(self) -> int:
        if self.dropped:
            return 0
        text = self._text.tell() if self._text else 0
        return text + min(self.header_memory, MAX_HEADER_MEMORY) + self.envelope_memory

    def add_body(self, data: bytes, limit: int) -> None:
        if self.by_stalwart and self._text is None and not self.too_big and self._is_top(data):
            self._has_own_head, self.size, self._text = True, 0, io.BytesIO()
        self.size += len(data)
        if self.too_big or self.size > limit:
            self.too_big, self._text = True, None
        elif data and not self.dropped:
            if self._text is None:
                self._text = io.BytesIO()
                self._head = len(self.fields), self._text.write(self._joined_fields())
            self._text.write(data)

    def _is_top(self, data: bytes) -> bool:
        """False for a Stalwart that sends only the body, as the protocol has it."""
        name = self.fields[0][0][:_MAX_WORD] if self.fields else b""
        return bool(data) and not self.dropped and data.lstrip().startswith(name)

    def drop(self) -> None:
        self.dropped, self._text = True, None
        self.recipients, self.paths, self.fields = [], [], []

    def raw(self) -> bytes:
        """The message as it was on the wire."""
        text, (fields, body_at) = self._text.getvalue() if self._text else b"", self._head
        if text and (self._has_own_head or fields == len(self.fields)):
            return text
        return self._joined_fields() + text[body_at:]

    def _joined_fields(self) -> bytes:
        head = b"\n".join([*map(b":".join, self.fields), b"\n"])  # MTAs fold with a bare LF
        return (head.replace(b"\r\n", b"\n") if b"\r" in head else head).replace(b"\n", b"\r\n")


class Dialogue:
    """`limit` returns the size of the largest message to keep."""

    leading_space = in_message = over = _answers_fields = stalwart = False
    allowed = 0  # the edits that the MTA lets us make
    by_sendmail = False  # no client: a program handed the message to Postfix
    _nameless = False  # the macros say that the client has no reverse name
    _flags: int | None = None
    _address: str | None = None
    _name: str | None = None
    _helo: str | None = None
    _macros = b""  # the last that were read for this message

    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self.mail = Mail()

    @property
    def negotiated(self) -> bool:
        return self._flags is not None

    def envelope(self, mail: Mail) -> Envelope:
        client = self._address, self._name, self._helo
        return Envelope(mail.sender, tuple(mail.recipients), *client, mail.queue_id, recorded=False)

    def advance(self, packets: Iterator[Packet]) -> tuple[bytes, Mail | None]:
        """Take packets up to the end of a message: the replies, and the message if it has ended."""
        replies: list[bytes] = []
        for command, data in packets:
            if command == b"L" and self._flags is not None:  # most packets are, so it is in line
                mail = self.mail
                mail.size += (size := len(data)) + 1
                mail.header_memory += size + _FIELD_OVERHEAD
                if mail.header_memory <= MAX_HEADER_MEMORY and not mail.dropped:
                    name, _, value = data.removesuffix(b"\0").partition(b"\0")
                    mail.fields.append((name, value if self.leading_space else b" " + value))
                if self._answers_fields:
                    replies.append(CONTINUE)
                continue
            flags = self._flags
            if flags is None and command != b"O":
                raise ProtocolError("the client did not begin by negotiating")
            match command:
                case b"D":
                    if data != self._macros or data[:1] == b"M":  # Postfix repeats them by field
                        self._read_macros(data)
                case b"E":
                    if data or self.mail.size > self._limit():  # libmilter allows a last chunk
                        self.mail.add_body(data, self._limit())
                    return b"".join(replies), self._end_message()
                case b"O":
                    replies.append(self._negotiate(data))
                case b"Q":
                    self.over = True
                    break
                case _:
                    self._note(command, data)
            if NO_REPLY.get(command, 0) & ~(flags or 0):
                replies.append(CONTINUE)
        return b"".join(replies), None

    def _note(self, command: bytes, data: bytes) -> None:
        match command:
            case b"B":
                self.mail.by_stalwart = self.stalwart
                self.mail.add_body(data, self._limit())
            case b"C":
                self._connect(data)
            case b"H":
                self._helo = _text(_first(data))
            case b"M":
                # Its macros came first, and must outlive the reset.
                before, self.in_message = self._end_message(), True
                self.mail.login, self.mail.queue_id = before.login, before.queue_id
                self.mail.sender = parse_path(b"MAIL FROM:" + _first(data))[0]
            case b"R":
                mail = self.mail
                if len(mail.recipients) < MAX_RECIPIENTS and not mail.dropped:
                    mail.paths.append(path := _first(data))
                    mail.recipients.append(parse_path(b"RCPT TO:" + path)[0])
                    mail.envelope_memory += 2 * len(path) + _FIELD_OVERHEAD
            case b"A":
                self._end_message()
            case b"K":
                self.stalwart = self._nameless = False
                self._connect(b"")
            case b"T" | b"N" | b"U":
                pass
            case _:
                raise ProtocolError(f"unknown command {command!r}")

    def _negotiate(self, data: bytes) -> bytes:
        reply, self._flags, self.allowed = negotiate(data[: _OPTIONS.size])
        self.leading_space = bool(self._flags & LEADING_SPACE)
        self._answers_fields = not self._flags & NO_REPLY[b"L"]
        return reply

    def _connect(self, data: bytes) -> None:
        self._end_message()
        name, _, rest = data.partition(b"\0")
        # Then come the family, two bytes of port, and the address, or a path for family L.
        address = _text(_first(rest[3:])) if rest[:1] in (b"4", b"6") else None
        self._address = canonical_address(address or "") or None
        self.by_sendmail = self._address in ("127.0.0.1", "::1") and rest[1:3] == b"\0\0"
        self._name = None if name.startswith(b"[") else _text(name)  # [address] if unverified
        if self.stalwart and self._nameless:
            self._name = None  # it gave the HELO in its place
        self._helo = None

    def _read_macros(self, data: bytes) -> None:
        if data[:1] == b"M":
            self._end_message()
        self._macros = data if len(data) <= _MAX_WORD else b""
        words = strings(data[1:])
        for name, value in zip(words[::2], words[1::2], strict=False):
            if name in (b"i", b"{i}"):
                self.mail.queue_id = _text(value) or self.mail.queue_id
            elif name in (b"{auth_authen}", b"auth_authen"):
                self.mail.login = _text(value) or self.mail.login
            elif name == b"{daemon_name}":
                self.stalwart = value.startswith(b"Stalwart ")
            elif name == b"{client_ptr}":
                self._nameless = value == b"unknown"

    def _end_message(self) -> Mail:
        mail, self.mail, self.in_message, self._macros = self.mail, Mail(), False, b""
        return mail


@lru_cache(maxsize=16)
def negotiate(data: bytes, wanted: int = _WANTED) -> tuple[bytes, int, int]:
    """The reply to an MTA's offer, the flags agreed, and the edits."""
    if len(data) < _OPTIONS.size:
        raise ProtocolError("the negotiation is cut short")
    version, actions, offered = _OPTIONS.unpack_from(data)
    if version < 2 or ~actions & EDIT_HEADERS:
        raise ProtocolError("the MTA does not let us edit headers; set its milter version to 6")
    actions &= EDIT_HEADERS | REPLACE_BODY | REMOVE_RECIPIENTS
    reply = encode(b"O", _OPTIONS.pack(min(version, VERSION), actions, offered & wanted))
    return reply, offered & wanted, actions


def _first(data: bytes) -> bytes:
    return data[:_MAX_WORD].partition(b"\0")[0]


def _text(word: bytes) -> str | None:
    """Control characters do not survive, since these words go into the log."""
    return word[:_MAX_WORD].translate(PRINTABLE).decode() or None
