"""How a message is named and kept in the store."""

import contextlib
import hashlib
import zlib
from collections.abc import Iterator

import msgspec

from ..errors import MailsiftError
from ..mail.address_fields import Mailbox
from ..mail.evidence import Evidence
from ..mail.mime import Message
from ..mail.sender import Sender
from ..mail.values import LONGEST_USER, Envelope

MOST_KEPT = 256 * 1024  # bytes of a message that is kept for training

_HASHED = 16 * 1024
_SALVAGED = 16  # bytes at a time: those that hold the damage give nothing
_ENCODER = msgspec.json.Encoder(enc_hook=float)  # numpy's numbers


class DamagedError(MailsiftError):
    """One row cannot be read. The others are not affected."""


def message_key(message: Message) -> str:
    """The same for a message as it arrived and as it was stored, tagged or not."""
    start = message.root.start
    body = message.raw[start : start + 2 * _HASHED].replace(b"\r", b"")[:_HASHED].strip()
    fields = "\n".join(message.first.get(name, "") for name in ("message-id", "from"))
    return checksum_of(b"%s\n%s" % (fields.encode(), body))


def address_of(sender: Sender | Mailbox) -> str:
    """As the column `address` has it."""
    return valid_text(sender.address[:LONGEST_USER])


def checksum_of(data: bytes | memoryview) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def pack(raw: bytes) -> bytes:
    return zlib.compress(raw[:MOST_KEPT], 1)


def unpack(packed: bytes) -> bytes:
    """Raises DamagedError, as does `envelope_from`."""
    with _reading():
        return zlib.decompress(packed)


def salvage(packed: bytes) -> bytes:
    """As much of a damaged message as can be read, from its start."""
    inflater, pieces = zlib.decompressobj(-zlib.MAX_WBITS), []  # without zlib's head and checksum
    with contextlib.suppress(zlib.error, TypeError):
        for at in range(2, len(packed), _SALVAGED):
            pieces.append(inflater.decompress(packed[at : at + _SALVAGED]))
            if inflater.eof:
                break
    return b"".join(pieces)


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (zlib.error, msgspec.DecodeError, TypeError):  # SQLite lets a column hold any type
        raise DamagedError("the stored message is damaged; a backup may have it whole") from None


def as_json(value: object) -> str | None:
    return None if value is None else _ENCODER.encode(value).decode()


def envelope_json(envelope: Envelope) -> str:
    return msgspec.json.encode(envelope._asdict()).decode()


def envelope_from(text: str) -> Envelope:
    with _reading():
        said = msgspec.json.decode(text, type=dict)
        return msgspec.convert(
            [said.get(*field) for field in Envelope._field_defaults.items()], Envelope
        )


class _Client(msgspec.Struct, gc=False):
    client_name: str | None = None


_read_client = msgspec.json.Decoder(_Client).decode


def client_name_in(envelope: str) -> str:
    """Far quicker than `envelope_from`, for a search. A damaged envelope names none."""
    try:
        return _read_client(envelope).client_name or ""
    except (msgspec.DecodeError, TypeError):
        return ""


def evidence_from(text: str | None) -> Evidence | None:
    """None if it is damaged, since a message can be judged without."""
    with contextlib.suppress(DamagedError), _reading():
        return None if text is None else msgspec.json.decode(text, type=Evidence)
    return None


def valid_text(text: str) -> str:
    """SMTP clients send bytes that are not UTF-8, which neither JSON nor the store can hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()
