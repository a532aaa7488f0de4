"""The `[signing]` table: checking it, and reading DKIM keys as other signers keep them.

Only the daemon and `doctor` read the keys, so a user who may not can still score mail.
"""

import base64
import codecs
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..errors import MailsiftError
from .settings import Config, Signing, SigningKey, parse_networks, parse_sender

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

    PrivateKey = RSAPrivateKey | Ed25519PrivateKey

MAX_KEY_BYTES = 64 * 1024
RSA_BITS = range(1024, 4097)  # what every verifier must take (RFC 8301, 3.2)

_LABELS = re.compile(r"[a-z0-9_][a-z0-9_-]{0,62}(?:\.[a-z0-9_][a-z0-9_-]{0,62})*")


def checked_signing(signing: Signing, path: Callable[[str], str]) -> Signing:
    """The table with each name in its one spelling, and each file as `path` gives it."""
    setting = "networks"
    try:
        if any(network.prefixlen < 8 for network in parse_networks(signing.networks)):
            raise MailsiftError("strangers would get their mail signed; list your own hosts only")
        setting = "keys"
        keys = tuple(checked_key(replace(key, file=path(key.file))) for key in signing.keys)
        names = [key.record_name for key in keys]
        if twice := [name for name in names if names.count(name) > 1]:
            raise MailsiftError(f"{twice[0]} is named twice; give each key its own selector")
        setting = "logins"
        logins: dict[str, tuple[str, ...]] = {}
        for text, users in signing.logins.items():
            if (domain := _domain(text)) not in {key.domain for key in keys}:
                raise MailsiftError(f"{domain} has no key in signing.keys")
            logins[domain] = (*logins.get(domain, ()), *(user.strip().lower() for user in users))
    except MailsiftError as error:
        raise MailsiftError(f"signing.{setting}: {error}") from None
    return replace(signing, keys=keys, logins=logins)


def checked_key(key: SigningKey) -> SigningKey:
    if key.secret:
        raise MailsiftError("secrets are not kept here; name the key's file")
    key = replace(key, domain=_domain(key.domain), selector=key.selector.strip().lower())
    if not _LABELS.fullmatch(key.selector) or len(key.record_name) > 253:
        raise MailsiftError(f"{key.selector!r} is not a selector such as mail or 2027a")
    return key


def with_keys(
    config: Config, before_reading: Callable[[Path], None] = lambda _: None
) -> tuple[Config, list[str]]:
    """The settings with each key's `secret`, and why some are left without one.

    `before_reading` hears of each file.
    """
    keys, faults = [], []
    for key in config.signing.keys:
        before_reading(Path(key.file))
        try:
            keys.append(replace(key, secret=_as_pem(read_key(Path(key.file)))))
        except MailsiftError as error:
            keys.append(key)
            faults.append(f"{error}; the outgoing mail of {key.domain} is deferred")
    return replace(config, signing=replace(config.signing, keys=tuple(keys))), faults


def _as_pem(private: "PrivateKey") -> str:
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    return private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


def read_key(path: Path) -> "PrivateKey":
    """PEM, DER, or the bare Ed25519 key of Rspamd and dkimpy; the last two also in base64."""
    try:
        if path.stat().st_size > MAX_KEY_BYTES or not path.is_file():
            raise MailsiftError(f"expected a file of at most {MAX_KEY_BYTES >> 10} KiB")
        return _parse_key(path.read_bytes())
    except OSError as error:
        raise MailsiftError(f"{path}: {error.strerror}") from None
    except MailsiftError as error:
        raise MailsiftError(f"{path}: {error}") from None


def _parse_key(data: bytes) -> "PrivateKey":
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

    words = data.removeprefix(codecs.BOM_UTF8).split()
    try:
        if b"-----BEGIN" in data:
            lines = filter(None, map(bytes.strip, data.removeprefix(codecs.BOM_UTF8).splitlines()))
            if b"ENCRYPTED" in data:
                raise TypeError
            key = serialization.load_pem_private_key(b"\n".join(lines), None)
        else:
            if encoded := b"".join(words).isascii():
                data = base64.b64decode(b"".join(words), validate=True)
            if len(data) == 64 or (len(data) == 32 and encoded):
                key = Ed25519PrivateKey.from_private_bytes(data[:32])
                # Rspamd keeps libsodium's form: the seed, and then the public key.
                if data[32:] not in (b"", key.public_key().public_bytes_raw()):
                    raise ValueError
            else:
                key = serialization.load_der_private_key(data, None)
    except TypeError:
        raise MailsiftError("the key has a passphrase; remove it with `openssl pkey`") from None
    except (ValueError, UnsupportedAlgorithm):
        raise MailsiftError("not a private key") from None
    if not isinstance(key, RSAPrivateKey | Ed25519PrivateKey):
        raise MailsiftError("DKIM takes only RSA and Ed25519 keys")
    if isinstance(key, RSAPrivateKey) and key.key_size not in RSA_BITS:
        raise MailsiftError(f"an RSA key must have 1024 to 4096 bits, not {key.key_size}")
    return key


def _domain(text: str) -> str:
    domain = None if re.search("[@*:/]", text) else parse_sender(text)
    if not isinstance(domain, str) or not _LABELS.fullmatch(domain):
        raise MailsiftError(f"{text!r} is not a domain such as example.org")
    return domain
