"""Fetches and reads DKIM keys (RFC 6376, 3.6; RFC 8301; RFC 8463), and checks a hash with one."""

import asyncio
from base64 import b64decode
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key

from ..errors import LookupFailed
from .dkim_syntax import Invalid, Txt, items, parse_tags

MIN_RSA_BITS = 1024
MAX_RSA_BITS = 8192
MAX_EXPONENT_BITS = 64  # the work grows with the exponent, which the sender chooses
MAX_RECORD_BYTES = 4096
MAX_RECORDS = 4

Records = Sequence[bytes] | None  # None: no answer


class Key(NamedTuple):
    public: RSAPublicKey | Ed25519PublicKey
    strict: bool  # t=s: not for subdomains

    def check(self, algorithm: str, signature: bytes, digest: bytes) -> None:
        """Raises Invalid unless this key signed the SHA-256 digest."""
        try:
            if isinstance(self.public, RSAPublicKey) and algorithm == "rsa-sha256":
                self.public.verify(signature, digest, PKCS1v15(), Prehashed(SHA256()))
            elif isinstance(self.public, Ed25519PublicKey) and algorithm == "ed25519-sha256":
                self.public.verify(signature, digest)
            else:
                raise Invalid
        except InvalidSignature:
            raise Invalid("fail") from None


def decode_base64(text: str) -> bytes:
    try:
        return b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise Invalid from None


async def fetch_records(names: Iterable[str], txt: Txt) -> dict[str, Records]:
    """Asks in turn while the cache answers; once one lookup has to wait, asks the rest at once."""
    waiting = list(dict.fromkeys(names))
    found: dict[str, Records] = {}
    tasks: list[asyncio.Task[None]] = []

    async def fetch(name: str) -> None:
        try:
            found[name] = await txt(name)
        except LookupFailed:
            found[name] = None

    def start_the_rest() -> None:
        tasks.extend(asyncio.create_task(fetch(name)) for name in waiting)
        waiting.clear()

    # The loop can run this only if a lookup below suspends.
    fallback = asyncio.get_running_loop().call_soon(start_the_rest)
    try:
        while waiting:
            await fetch(waiting.pop())
        for task in tasks:
            await task
    finally:
        fallback.cancel()
        for task in tasks:
            task.cancel()
    return found


def choose_key(records: Records) -> Key:
    """The first usable key. Raises Invalid if there is none."""
    if records is None:
        raise Invalid("temperror")
    result = "permerror"
    for record in records[:MAX_RECORDS]:
        if len(record) <= MAX_RECORD_BYTES:
            try:
                return _read_key(record)
            except Invalid as error:
                result = error.result
    raise Invalid(result)


@lru_cache(1024)
def _read_key(record: bytes) -> Key:
    tags = parse_tags(record)
    if (
        tags.get("v", "DKIM1") != "DKIM1"
        or "sha256" not in items(tags.get("h", "sha256"))
        or not {"*", "email"} & set(items(tags.get("s", "*")))
    ):
        raise Invalid
    data = decode_base64(tags.get("p", ""))  # empty if the key was revoked
    strict = "s" in items(tags.get("t", ""))
    algorithm = tags.get("k", "rsa").lower()
    try:
        if algorithm == "ed25519":
            return Key(Ed25519PublicKey.from_public_bytes(data), strict)
        public = load_der_public_key(data)
    except (ValueError, UnsupportedAlgorithm):
        raise Invalid from None
    if algorithm != "rsa" or not isinstance(public, RSAPublicKey):
        raise Invalid
    if (
        not MIN_RSA_BITS <= public.key_size <= MAX_RSA_BITS
        or public.public_numbers().e.bit_length() > MAX_EXPONENT_BITS
    ):
        raise Invalid("policy")
    return Key(public, strict)
