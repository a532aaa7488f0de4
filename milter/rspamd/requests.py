"""Requests in Rspamd's protocol, without I/O: bytes in, a request out, and what it says.

The protocol is HTTP with the envelope in header fields. Exim's older form differs only in its
first line. `RequestReader` gives the same result wherever its input is split, and keeps no more
of a message than the size limit.
"""

import base64
import contextlib
import io
import ipaddress
import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qs

import h11

from ...mail.received import host_name
from ...mail.values import Envelope
from ...policy.users import delivered_to
from ...sources.packed import unpack
from ...sources.unreadable import NotMailError
from ..spamd.protocol import EXIM_PREAMBLE

MAX_HEAD_BYTES = 256 * 1024  # room for some thousand recipients
LESSONS = {"/learnspam": True, "/learnham": False}
SCANS = ("/checkv2", "/symbols")
NAMELESS_USER = "rspamc"

_LEGACY_LINE = re.compile(rb"(?:CHECK|SYMBOLS) RSPAMC/1\.\d\r?\n")
_LONGEST_LEGACY_LINE = 32
_ADDRESS = re.compile(r'(?:"(?:[^"\\]|\\.)*+"?|[^",])++')  # a comma in quotes parts nothing
# With these the message is not in the body, or cannot be read without a secret.
_UNSUPPORTED = ("key", "file", "path", "shm", "dictionary")
_HARAKA_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\.\d+", re.IGNORECASE)


class RequestError(Exception):
    """The request gets no verdict. The text is ours, never the client's."""

    def __init__(self, status: HTTPStatus, text: str) -> None:
        super().__init__(text)
        self.status = status


class Request(NamedTuple):
    path: str
    query: str
    headers: list[tuple[bytes, bytes]]  # names in lower case
    message: bytes
    size: int  # more than the length of `message` if only its beginning was kept
    legacy: bool

    @property
    def whole(self) -> bool:
        return self.size == len(self.message)

    @property
    def compressed(self) -> bool:
        return bool(self.first("compression") or self.first("content-encoding"))

    @property
    def from_haraka(self) -> bool:
        """It sends no User-Agent, but no other client has such queue ids."""
        return bool(_HARAKA_ID.fullmatch(self.first("queue-id") or ""))

    def all(self, name: str) -> list[str]:
        wanted = name.encode()
        return [value.decode(errors="replace") for key, value in self.headers if key == wanted]

    def first(self, name: str) -> str | None:
        return next(iter(self.all(name)), None)


class RequestReader:
    """Reads the requests of one connection. Replies are framed by its `http`."""

    def __init__(self) -> None:
        self.http = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
        self.legacy = False
        self.path = ""
        self._opening: bytes | None = b""  # until it is known which form the client speaks
        self._head: h11.Request | None = None
        self._message = io.BytesIO()
        self._size = self._unread = 0

    @property
    def held(self) -> int:
        return self._message.tell() + self._unread

    @property
    def begun(self) -> bool:
        return bool(self._opening or self._head or self._unread)

    def feed(self, data: bytes) -> None:
        if self._opening is not None:
            data = self._opening = self._opening + data
            if b"\n" not in data and len(data) < _LONGEST_LEGACY_LINE:
                return
            self._opening = None
            if line := _LEGACY_LINE.match(data):
                self.legacy, data = True, b"POST /checkv2 HTTP/1.0\r\n" + data[line.end() :]
        self._unread += len(data)
        self.http.receive_data(data)

    def take(self, limit: int) -> Request | None:
        """The next request, if it has ended. Raises `RequestError`."""
        while True:
            try:
                event = self.http.next_event()
            except h11.RemoteProtocolError as error:
                status = HTTPStatus(error.error_status_hint)
                raise RequestError(status, "the request is not valid HTTP, or too long") from None
            if isinstance(event, h11.Request):
                self._head = event
                self.path = event.target.decode("latin-1").partition("?")[0].lower()
            elif isinstance(event, h11.Data):
                self._message.write(event.data[: max(limit - self._size, 0)])
                self._size += len(event.data)
            else:
                self._unread = len(self.http.trailing_data[0])
                return self._finish() if isinstance(event, h11.EndOfMessage) else None

    def _finish(self) -> Request:
        assert self._head
        query = self._head.target.decode("latin-1").partition("?")[2]
        headers, message, size = list(self._head.headers), self._message.getvalue(), self._size
        self._head, self._message, self._size = None, io.BytesIO(), 0
        request = Request(self.path, query, headers, message, size, self.legacy)
        if name := next(filter(request.all, _UNSUPPORTED), None):
            text = f"the {name.title()} header is not supported: send the message in the clear"
            raise RequestError(HTTPStatus.BAD_REQUEST, text)
        return request


def too_big(limit: int) -> RequestError:
    text = f"the message exceeds mailsift's limits.message_size of {limit} bytes"
    return RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, text)


def decompress(request: Request, limit: int) -> Iterator[bytes]:
    """The message in small pieces, of which the last may pass the limit."""
    if not request.whole:
        raise too_big(limit)
    size = 0
    with contextlib.suppress(NotMailError):
        if pieces := unpack(io.BytesIO(request.message), 2 * limit + len(request.message) + 2**20):
            for piece in pieces:
                yield piece
                if (size := size + len(piece)) > limit:
                    break
            return
    raise RequestError(HTTPStatus.BAD_REQUEST, "the compressed message is damaged, or not zstd")


def open_envelope(request: Request) -> tuple[bytes, Envelope]:
    """The message as its MTA has it, and its envelope."""
    message = request.message
    if request.legacy and (preamble := EXIM_PREAMBLE.match(message)):
        message = message[preamble.end() :]
    listed = (each for line in request.all("rcpt") for each in _ADDRESS.findall(line))
    recipients = tuple(filter(None, map(_bare, listed)))
    if not recipients and "@" in (mailbox := _bare(request.first("deliver-to") or "")):
        recipients = (mailbox,)
    sender, name = request.first("from"), _bare(request.first("hostname") or "")
    return message, Envelope(
        sender and _bare(sender),
        recipients,
        _ip_address(request.first("ip") or ""),
        name if host_name(name) else None,
        request.first("helo") or None,
        request.first("queue-id") or None,
        # maddy asks before it writes its Received field, so the top one is the sender's word.
        recorded=request.first("user-agent") != "maddy",
    )


def password_of(request: Request) -> str:
    """OpenSMTPD's filter can give one only in its URL, from where it comes by RFC 7617."""
    if password := request.first("password") or parse_qs(request.query).get("password", [""])[0]:
        return password
    scheme, _, token = (request.first("authorization") or "").partition(" ")
    with contextlib.suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(token).decode().partition(":")[2]
    return ""


def teacher_of(request: Request) -> str:
    """Whose lesson it is. It is never the admin's, which would hold for the whole site."""
    for name in ("deliver-to", "user"):
        if user := _bare(request.first(name) or ""):
            return user
    return delivered_to(request.message) or NAMELESS_USER


def _bare(address: str) -> str:
    return address.strip().removeprefix("<").removesuffix(">").strip()


def _ip_address(text: str) -> str | None:
    try:
        return str(ipaddress.ip_address(text.strip("[]").lower().removeprefix("ipv6:")))
    except ValueError:
        return None
