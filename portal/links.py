"""The signed link that opens one mailbox's page for some days. It stands in place of a password."""

import base64
import hmac
import time
from urllib.parse import urlencode

from ..config.settings import Portal

DAYS = 14


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _signed(secret: bytes, claim: str) -> str:
    mac = hmac.digest(secret, f"link {claim}".encode(errors="replace"), "sha256")
    return f"{claim}.{_encoded(mac[:18])}"


def token_for(secret: bytes, user: str) -> str:
    return _signed(secret, f"{_encoded(user.encode())}.{int(time.time()) + DAYS * 86400}")


def user_in(secret: bytes, token: str) -> str | None:
    """None if the token is not ours, or is past its time."""
    claim = token.rpartition(".")[0]
    if not (secret and token.isascii() and hmac.compare_digest(token, _signed(secret, claim))):
        return None
    user, _, expiry = claim.partition(".")
    return base64.urlsafe_b64decode(f"{user}==").decode() if int(expiry) > time.time() else None


def link(portal: Portal, token: str, **query: object) -> str:
    return f"{(portal.url or '').rstrip('/')}/?{urlencode({'t': token, **query})}"
