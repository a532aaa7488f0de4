"""Who may see the dashboard: `allow`, Host, Origin and the token, in that order.

The token is a file in the state folder. A browser trades it for a session, which only
this process knows. It ends at sign-out, with its time, with the token and with the process.
"""

import contextlib
import hmac
import ipaddress
import os
import re
import secrets
import time
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ..config.settings import Config, Web
from ..errors import MailsiftError
from ..files import make_folder
from ..milter.access import is_allowed

COOKIE = "mailsift_session"
SESSION = 12 * 3600  # seconds
_MOST_SESSIONS = 1000  # past which the oldest ends
_SHORTEST = 16  # characters of a token
# Only the shape of our own addresses, since a browser finds a host in more than `//name`.
_LOCAL = re.compile(r"/(?!log(?:in|out))[a-z]*(?:(?<=[a-z])/[0-9]+)?(?:\?[!-~]{0,4000})?")


def token_path(state_dir: str) -> Path:
    return Path(state_dir, "dashboard.token")


def load_token(state_dir: str) -> bytes:
    """The token, which is made if there is none."""
    path = token_path(state_dir)
    try:
        make_folder(path.parent)
        with contextlib.suppress(FileExistsError):
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with open(descriptor, "w") as file:
                print(secrets.token_urlsafe(32), file=file)
        token = path.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise MailsiftError(f"the dashboard's token {path}: {error.strerror}") from None
    if len(token) < _SHORTEST:
        raise MailsiftError(f"the dashboard's token {path} is too short: delete it for a new one")
    return token.encode()


def is_token(token: bytes, given: str) -> bool:
    return hmac.compare_digest(token, given.strip().encode(errors="replace"))


class Sessions:
    def __init__(self) -> None:
        self._ends: dict[bytes, float] = {}

    def open(self, token: bytes) -> str:
        """Returns its cookie."""
        cookie = secrets.token_urlsafe(32)
        self._ends = dict(list(self._ends.items())[1 - _MOST_SESSIONS :])
        self._ends[_named(token, cookie)] = time.time() + SESSION
        return cookie

    def holds(self, token: bytes, cookie: str) -> bool:
        return self._ends.get(_named(token, cookie), 0) > time.time()

    def end(self, token: bytes, cookie: str) -> None:
        self._ends.pop(_named(token, cookie), None)


def _named(token: bytes, cookie: str) -> bytes:
    return hmac.digest(token, cookie.encode(errors="replace"), "sha256")


def check_caller(request: Request, config: Config) -> None:
    """Refuse a foreign address, a foreign name, and a form that another site sent."""
    # A Unix socket has no client address; its mode decides who gets here.
    if request.client and not is_allowed(request.client.host, config.allow):
        raise HTTPException(403, "This address is not in the setting allow.")
    host = request.headers.get("host", "").lower()
    if not _is_ours(_name(host), config.web or Web()):
        raise HTTPException(421, "This host name is not in the setting web.hosts.")
    origin = request.headers.get("origin")
    if origin is None and request.method in ("GET", "HEAD"):
        return
    if (origin or "").lower() not in (f"http://{host}", f"https://{host}"):
        raise HTTPException(403, "The request did not come from the dashboard's own pages.")


def local_address(asked: str) -> str:
    """Where to go after signing in: the page that was asked for, if it is one of ours."""
    return asked if _LOCAL.fullmatch(asked) else "/"


def _name(host: str) -> str:
    return re.sub(r":[0-9]+\Z", "", host.strip().lower()).strip("[]").rstrip(".")


def _is_ours(name: str, web: Web) -> bool:
    # DNS rebinding needs a name, so any bare address is safe.
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(name)
        return True
    return name in ("localhost", *map(_name, (web.listen, *web.hosts)))
