"""Signs our own senders' mail with DKIM (RFC 6376, RFC 8463), for the milter and the proxy.

A message is signed for the domain in its From field, by every key of that domain, and only if its
sender has logged in with a right to the domain or is a declared local host. Signing never raises:
what cannot be signed goes on without, and the log says why.
"""

import logging
import re
import time
from base64 import b64encode
from collections.abc import Iterable
from functools import lru_cache
from textwrap import wrap
from typing import TYPE_CHECKING, cast

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    PublicFormat,
    load_pem_private_key,
)

from ..config.settings import Signing, SigningKey
from ..lookups.auth.canonical import SignedMail
from ..lookups.auth.dkim_syntax import domain_name, split_message
from ..mail.mime import Message
from ..mail.received import canonical_address, parse_received
from ..mail.sender import from_mailbox
from ..mail.values import Envelope
from .access import is_allowed

if TYPE_CHECKING:
    from ..config.signing import PrivateKey

log = logging.getLogger(__name__)

FIELD = b"DKIM-Signature"
# Named once more than they occur, so that nobody can add one (RFC 6376, 8.15).
OVERSIGNED = ("from", "reply-to", "subject", "to", "cc")
# A later hop may add these if they are missing, so they are sealed only where they occur.
SIGNED = (
    *("date", "message-id", "sender", "in-reply-to", "references"),
    *("mime-version", "content-type", "content-transfer-encoding", "content-disposition"),
    *("list-id", "list-help", "list-owner", "list-post", "list-subscribe", "list-archive"),
    *("list-unsubscribe", "list-unsubscribe-post"),  # RFC 8058 demands both
)

_WIDTH = 72
_NO_CLIENT = re.compile(rb"\s*by\s", re.IGNORECASE)  # a program on that host handed it in
_POSTFIX_LOGIN = re.compile(
    rb"\n\t\(Authenticated sender: ([^\n]+)\)\n\tby \S+ \([^\n]*\) with \w+ id (\w+)"
)


def is_local(signing: Signing, client: str | None, received: Iterable[bytes]) -> bool:
    """Whether a message began in `signing.networks`, given the values of its Received fields.

    The client alone proves nothing, since a filter hands strangers' mail back from loopback. But
    that mail has the Received field of its arrival, which its sender cannot remove.
    """

    def declared(address: str | None) -> bool:
        address = canonical_address(address or "")
        return bool(address) and is_allowed(address, signing.networks)

    def from_declared(value: bytes) -> bool:
        # Only ASCII spaces part words: a HELO may hold those of Unicode.
        hop = parse_received(b" ".join(value.split()).decode("latin-1"))
        return bool(hop.by) and declared(hop.address)  # a field that is in doubt has no `by`

    return declared(client) and all(_NO_CLIENT.match(v) or from_declared(v) for v in received)


def relayed_signatures(signing: Signing, raw: bytes, envelope: Envelope) -> list[bytes]:
    """As `signatures`, for mail from Postfix's queue, whose login only a Received field tells."""
    parts = split_message(raw)
    fields = SignedMail(raw, *parts).fields.get("received", []) if parts else []
    received = [field.partition(b":")[2] for field in fields]
    found = _POSTFIX_LOGIN.search(received[0]) if received else None
    # The queue id shows that Postfix wrote the field, since no sender knows it beforehand.
    if found and found[2].decode() == envelope.queue_id:
        return signatures(signing, raw, envelope, found[1].decode(errors="replace"))
    if is_local(signing, envelope.client_address, received):
        return signatures(signing, raw, envelope, None)
    return not_signed(envelope, "it shows no login, and did not begin in signing.networks")


def signatures(signing: Signing, raw: bytes, envelope: Envelope, login: str | None) -> list[bytes]:
    """The values of the fields to add, folded with LF. `login` is None for mail that `is_local`."""
    try:
        parts = split_message(raw)
        mailbox = from_mailbox(Message(raw[: parts[1]])) if parts else None
        author = domain_name(mailbox.domain) if mailbox and mailbox.plain else ""
        if not (parts and author):
            return not_signed(envelope, "it has no single From address")
        keys = _keys_for(signing, author)
        if not keys:
            return not_signed(envelope, f"{author} has no key")
        if login is not None and not _may_use(signing, login, author, keys[0].domain):
            return not_signed(envelope, f"signing.logins does not let {login!r} use {author}")
        mail = SignedMail(raw, *parts)
        return [_signature(mail, key) for key in keys]
    except Exception:
        log.exception("signing failed, so the message goes on unsigned")
        return []


def not_signed(envelope: Envelope, reason: str) -> list[bytes]:
    log.warning("not signed: queue id %s: %s", envelope.queue_id or "unknown", reason)
    return []


def key_record(private: "PrivateKey") -> str:
    """The text to publish in DNS."""
    if isinstance(private, Ed25519PrivateKey):
        algorithm, public = "ed25519", private.public_key().public_bytes_raw()
    else:
        algorithm = "rsa"
        public = private.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return f"v=DKIM1; k={algorithm}; p={b64encode(public).decode()}"


def zone_line(key: SigningKey, private: "PrivateKey") -> str:
    """The record as a zone file has it, in strings of at most 255 bytes (RFC 1035, 3.3)."""
    strings = re.findall(".{1,255}", key_record(private))
    return f"{key.record_name}. IN TXT " + " ".join(f'"{string}"' for string in strings)


def _keys_for(signing: Signing, author: str) -> list[SigningKey]:
    """Those of the domain itself, or else of the nearest one above it."""
    above = [key for key in signing.keys if f".{author}".endswith(f".{key.domain}")]
    nearest = max((key.domain for key in above), key=len, default="")
    return [key for key in above if key.domain == nearest]


def _may_use(signing: Signing, login: str, author: str, signer: str) -> bool:
    _, at, home = login.rpartition("@")
    home = domain_name(home) if at else ""
    granted = signing.logins.get(signer, ())
    return home in (author, signer) or any(
        name in granted for name in ("*", login.lower(), f"@{home}")
    )


def _signature(mail: SignedMail, key: SigningKey) -> bytes:
    private = _loaded(key.secret)
    names = [
        name
        for name in (*OVERSIGNED, *SIGNED)
        if name in OVERSIGNED or name in mail.fields
        for _ in range(len(mail.fields.get(name, ())) + 1)
    ]
    algorithm = "ed25519" if isinstance(private, Ed25519PrivateKey) else "rsa"
    lines = [
        f" v=1; a={algorithm}-sha256; c=relaxed/relaxed; t={int(time.time())};",
        f"d={key.domain}; s={key.selector};",
        *(line.replace(" ", "") for line in wrap(f"h={': '.join(names)};", break_on_hyphens=False)),
        f"bh={b64encode(mail.body_hash(relaxed=True)[0]).decode()};",
        "b=",
    ]
    value = "\n\t".join(lines).encode()
    digest = mail.header_hash(mail.select(names), FIELD + b":" + value, relaxed=True)
    if isinstance(private, Ed25519PrivateKey):
        signed = private.sign(digest)
    else:
        signed = private.sign(digest, PKCS1v15(), Prehashed(SHA256()))
    return value + "\n\t".join(wrap(b64encode(signed).decode(), _WIDTH)).encode()


@lru_cache(maxsize=1024)
def _loaded(secret: str) -> "PrivateKey":
    # It was validated when its file was read, which takes far longer than signing.
    key = load_pem_private_key(secret.encode(), None, unsafe_skip_rsa_key_validation=True)
    return cast("PrivateKey", key)
