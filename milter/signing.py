"""Signs our own senders' mail with DKIM (RFC 6376, RFC 8463).

A message is signed for the domain in its From field, by every key of that domain, and only if its
submitter has a right to the domain.
"""

import re
import time
from base64 import b64encode
from collections.abc import Sequence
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
from ..mail.sender import from_mailbox
from .submitter import Submitter

if TYPE_CHECKING:
    from ..config.signing import PrivateKey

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
_NOBODYS = {
    "unknown": "it shows no login, and did not begin in signing.networks",
    "earlier": "it has been here before, as redirected mail has",
}


class NotSigned(Exception):
    """The message goes on without a signature. The text says why."""


def keys_for(signing: Signing, raw: bytes, submitter: Submitter) -> list[SigningKey]:
    """Those that are to sign it, of which there is at least one. Raises `NotSigned`."""
    if submitter.kind in _NOBODYS:
        raise NotSigned(_NOBODYS[submitter.kind])
    parts = split_message(raw)
    mailbox = from_mailbox(Message(raw[: parts[1]])) if parts else None
    if not (author := domain_name(mailbox.domain) if mailbox and mailbox.plain else ""):
        raise NotSigned("it has no single From address")
    if not (keys := _keys_of(signing, author)):
        raise NotSigned(f"{author} has no key")
    if not _may_use(signing, submitter, author, keys[0].domain):
        who = repr(submitter.login) if submitter.login else "a Sieve script"
        raise NotSigned(f"signing.logins does not let {who} use {author}")
    return keys


def signatures(raw: bytes, keys: Sequence[SigningKey]) -> list[bytes]:
    """The values of the fields to add, folded with LF."""
    parts = split_message(raw)
    assert parts, "keys_for has read this header"
    mail = SignedMail(raw, *parts)
    return [_signature(mail, key) for key in keys]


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


def _keys_of(signing: Signing, author: str) -> list[SigningKey]:
    """Those of the domain itself, or else of the nearest one above it."""
    above = [key for key in signing.keys if f".{author}".endswith(f".{key.domain}")]
    nearest = max((key.domain for key in above), key=len, default="")
    return [key for key in above if key.domain == nearest]


def _may_use(signing: Signing, submitter: Submitter, author: str, signer: str) -> bool:
    granted = signing.logins.get(signer, ())
    if submitter.kind != "login":  # a script may be any user's
        return submitter.kind == "local" or "*" in granted
    _, at, home = submitter.login.rpartition("@")
    home = domain_name(home) if at else ""
    names = "*", submitter.login.lower(), f"@{home}"
    return home in (author, signer) or any(name in granted for name in names)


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
