"""How the milter's findings cross the mail server's queue to the delivery stage.

They travel in a header field, encrypted and bound to the queue id. The mail server tells both
stages that id, so no sender can make a seal or move one to another message. Whoever gets a
forwarded copy cannot read it, and so learns of no other recipient.
"""

import base64
import contextlib
import functools
import hashlib
import logging
import os
import secrets
import tempfile
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from ..files import make_folder
from ..mail.tagging import seals_in
from ..mail.values import Envelope, Verdict
from ..store.serialise import valid_text

log = logging.getLogger(__name__)

_NONCE_BYTES = 12
_LINE = 76
_MOST_NAMED = 8000  # characters of recipients. A longer list is left out, to keep the field short.


class Seal(msgspec.Struct, frozen=True, array_like=True):
    key: str  # of the message in the journal
    sent_to: tuple[str, ...]  # its recipients, before aliases were expanded
    case: bytes  # packed; empty if it was not scored
    unscanned: str | None  # then why


@functools.cache
def seal_key(state_dir: str) -> ChaCha20Poly1305:
    """Kept in a file, since mail waits in the queue across a restart."""
    path, secret = Path(state_dir, "seal.key"), secrets.token_bytes(32)
    try:
        if not path.exists():
            make_folder(path.parent)
            with tempfile.NamedTemporaryFile(dir=state_dir, buffering=0) as file:
                file.write(secret)
                os.fsync(file.fileno())
                with contextlib.suppress(FileExistsError):  # another process was first
                    os.link(file.name, path)
        secret = path.read_bytes() or secret
    except OSError as error:
        log.warning("%s: %s; using a key that lasts until we stop", path, error.strerror)
    return ChaCha20Poly1305(hashlib.sha256(secret).digest())


def seal(key: ChaCha20Poly1305, envelope: Envelope, verdict: Verdict) -> str:
    """The field's value, folded."""
    few = sum(map(len, envelope.recipients)) <= _MOST_NAMED
    content = Seal(
        verdict.heading.key if verdict.heading else "",
        tuple(map(valid_text, envelope.recipients)) if few else (),
        verdict.case,
        verdict.unscanned,
    )
    nonce = secrets.token_bytes(_NONCE_BYTES)
    locked = key.encrypt(nonce, msgspec.msgpack.encode(content), _bound_to(envelope))
    text = base64.b64encode(nonce + locked).decode()
    first = _LINE - len("X-Mailsift-Seal: ")
    rest = (text[at : at + _LINE] for at in range(first, len(text), _LINE))
    return "\n\t".join((text[:first], *rest))


def unseal(key: ChaCha20Poly1305, envelope: Envelope, raw: bytes) -> Seal | None:
    """None if our milter did not see this message."""
    for value in seals_in(raw) if envelope.queue_id else ():
        with contextlib.suppress(ValueError, InvalidTag):
            data = base64.b64decode(value)
            content = key.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], _bound_to(envelope))
            return msgspec.msgpack.decode(content, type=Seal)
    return None


def _bound_to(envelope: Envelope) -> bytes:
    return (envelope.queue_id or "").encode(errors="replace")
