"""SpamAssassin's spamd protocol, without I/O: bytes in, a request out, and the replies.

A connection carries one request. `RequestParser` gives the same result wherever its input is
split, and never holds more than the size limit. Nor does `inflate` yield more, however well the
message is compressed.
"""

import io
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from ...config.settings import Actions
from ...mail.addresses import login_of
from ...mail.mime import Message
from ...mail.subject_tag import tagged_subject
from ...mail.tagging import shown_scores, subject_tag, tagged_parts, verdict_fields
from ...mail.values import Envelope, Verdict
from ...policy.users import delivered_to

MAX_HEAD_BYTES = 8192
INFLATE_BYTES = 256 * 1024  # at one step
SCANNING = ("CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS")
ACL_USER = "mailsift-acl"  # by which our own ACL for Exim asks for orders in place of a report
PONG = b"SPAMD/1.5 0 PONG\r\n"

# From sysexits.h.
EX_DATAERR = 65
EX_UNAVAILABLE = 69
EX_TEMPFAIL = 75
EX_PROTOCOL = 76
EX_NOPERM = 77

_BARE = ("PING", "SKIP")
_REQUEST_LINE = re.compile(rb"([A-Z_]{1,20}) SPAMC/(\d{1,3})\.(\d{1,3})\s*", re.IGNORECASE)
_END_OF_HEAD = re.compile(rb"(?:\A|\n)\r?\n")
_ADDRESS = re.compile(r"[^\s@<>]+@[^\s@<>]+")
EXIM_PREAMBLE = re.compile(
    rb"From [^\n]*\n(?:X-Envelope-From: <([^\n]*)>\n)?X-Envelope-To: ([^\n]*)\n"
)


class RequestError(Exception):
    """The request gets no verdict. The text is ours, never the client's."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.reply = f"SPAMD/1.0 {code} {text}\r\n".encode()


class TooBig(RequestError):
    def __init__(self, limit: int) -> None:
        text = f"the message exceeds mailsift's limits.message_size of {limit} bytes"
        super().__init__(EX_DATAERR, text)


class Request(NamedTuple):
    verb: str
    version: tuple[int, int]
    headers: dict[str, str]  # by lower-case name
    message: bytes = b""


class RequestParser:
    """Reads one request. Feed it until it returns the request or raises `RequestError`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._head = b""
        self._request: Request | None = None
        self._length: int | None = None  # without one, the message ends when the input does
        self._message = io.BytesIO()  # which hands over its buffer without a copy
        self.received = 0

    @property
    def begun(self) -> bool:
        return bool(self._head)

    @property
    def opening(self) -> Request | None:
        """The request without its message, once that much has been read."""
        return self._request

    def feed(self, data: bytes) -> Request | None:
        """Empty `data` says that the client has closed its side."""
        closed = not data
        if self._request is None:
            self._head += data
            newline = self._head.find(b"\n", 0, MAX_HEAD_BYTES) + 1
            # spamd answers PING and SKIP from their first line, and some clients send no more.
            if newline and (request := _read_first_line(self._head[:newline])).verb in _BARE:
                return request
            end = _END_OF_HEAD.search(self._head, 0, MAX_HEAD_BYTES)
            if end is None:
                if closed or len(self._head) >= MAX_HEAD_BYTES:
                    raise RequestError(EX_PROTOCOL, "the request's header does not end")
                return None
            self._head, data = self._head[: end.start()], self._head[end.end() :]
            self._request = Request(request.verb, request.version, _read_headers(self._head))
            self._length = self._read_length(self._request.headers)
        if self._length is not None:
            data = data[: self._length - self.received]
        self.received += len(data)
        self._check_size(self.received)
        self._message.write(data)
        if self.received == self._length or (closed and self._length is None):
            return Request(*self._request[:3], self._message.getvalue())
        if closed:
            raise RequestError(EX_PROTOCOL, "the message is shorter than its Content-length")
        return None

    def _read_length(self, headers: dict[str, str]) -> int | None:
        text = headers.get("content-length")
        if text is None:
            return None
        if not (text.isascii() and text.isdigit() and len(text) <= 18):
            raise RequestError(EX_PROTOCOL, "Content-length is not a number")
        self._check_size(int(text))
        return int(text)

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise TooBig(self._limit)


def inflate(request: Request, limit: int) -> Iterator[bytes]:
    """The message of a request that has a Compress header, in pieces that each take little time."""
    if request.headers["compress"].lower() != "zlib":
        raise RequestError(EX_PROTOCOL, "the only compression is zlib")
    inflater, source, size = zlib.decompressobj(), io.BytesIO(request.message), 0
    while not inflater.eof:
        data = inflater.unconsumed_tail or source.read(INFLATE_BYTES)
        try:
            piece = inflater.decompress(data, INFLATE_BYTES)
        except zlib.error:
            raise RequestError(EX_DATAERR, "the compressed message is damaged") from None
        if not (data or piece or inflater.eof):
            raise RequestError(EX_DATAERR, "the compressed message is cut short")
        if (size := size + len(piece)) > limit:
            raise TooBig(limit)
        yield piece


def _read_first_line(line: bytes) -> Request:
    match = _REQUEST_LINE.fullmatch(line)
    if not match or (verb := match[1].decode().upper()) not in (*SCANNING, "TELL", *_BARE):
        raise RequestError(EX_PROTOCOL, "expected a request such as CHECK SPAMC/1.5")
    return Request(verb, (int(match[2]), int(match[3])), {})


def _read_headers(head: bytes) -> dict[str, str]:
    fields = (line.partition(":") for line in head.decode(errors="replace").split("\n")[1:])
    return {name.strip().lower(): value.strip() for name, _, value in fields}


def open_envelope(request: Request) -> tuple[bytes, Envelope]:
    """The message as its MTA has it, and what the request says of its envelope.

    Exim writes the envelope above the message. Only in its kind of request, and only in that
    place, are those lines believed: anywhere else the sender may have written them.
    """
    message, envelope = request.message, Envelope()
    like_exim = (request.verb, request.version) == ("REPORT", (1, 2))
    if like_exim and (preamble := EXIM_PREAMBLE.match(message)):
        sender, recipients = (part.decode(errors="replace") for part in preamble.groups(b""))
        message = message[preamble.end() :]
        envelope = Envelope(sender, tuple(recipients.split(", ")))
    if _ADDRESS.fullmatch(user := request.headers.get("user", "")):
        envelope = envelope._replace(recipients=(user,))
    # spamc sends the name of its account, which may be a service's that filters for everyone.
    elif user and not envelope.recipients and login_of(to := delivered_to(message)) == user.lower():
        envelope = envelope._replace(recipients=(to,))
    return message, envelope


def asks_for_orders(request: Request) -> bool:
    return request.verb == "REPORT" and request.headers.get("user") == ACL_USER


def reply_to(
    request: Request, verdict: Verdict, actions: Actions, refused: bool = False
) -> tuple[bytes, memoryview]:
    """The answer to one of the SCANNING verbs, in two parts, so that no body is copied."""
    rewrites = request.verb in ("PROCESS", "HEADERS")
    body, rest = b"", memoryview(b"")
    if rewrites:
        body, rest = tagged_parts(request.message, verdict, b"\n", actions)
        if request.verb == "HEADERS" and (end := _END_OF_HEAD.search(top := body + rest[:2])):
            body, rest = top[: end.end()], rest[:0]
    elif request.verb == "SYMBOLS":
        body = ",".join(reason.name for reason in verdict.reasons).encode()
        body += b"\r\n" if request.version < (1, 3) else b""
    elif asks_for_orders(request):
        body = _orders(request, verdict, actions, refused)
    elif request.verb == "REPORT" or (request.verb == "REPORT_IFSPAM" and verdict.spam):
        body = _report(verdict)
    # Exim, which says 1.2, needs the verdict directly after the status line.
    counted = rewrites or (request.verb != "CHECK" and request.version >= (1, 3))
    length = f"Content-length: {len(body) + len(rest)}\r\n" if counted else ""
    score, threshold = shown_scores(verdict)
    head = f"SPAMD/1.1 0 EX_OK\r\n{length}Spam: {verdict.spam} ; {score:.1f} / {threshold:.1f}"
    return f"{head}\r\n\r\n".encode() + body, rest


def read_lesson(request: Request) -> tuple[bool | None, str]:
    """What TELL teaches (spam, ham, or None to forget), and for whom. `remote` means nothing."""
    headers = request.headers
    sets, removes = (
        "local" in headers.get(name, "").lower().replace(",", " ").split()
        for name in ("set", "remove")
    )
    label, user = headers.get("message-class", "").lower(), headers.get("user", "")
    if sets == removes:
        raise RequestError(EX_PROTOCOL, "TELL needs either Set: local or Remove: local")
    if sets and label not in ("spam", "ham"):
        raise RequestError(EX_PROTOCOL, "Message-class must be spam or ham")
    if not user:  # a lesson without a user would be the admin's, and hold for the whole site
        raise RequestError(EX_NOPERM, "TELL needs a User: give spamc -u ADDRESS")
    if not request.message.strip():
        raise RequestError(EX_DATAERR, "the message is empty")
    return (label == "spam" if sets else None), user


def reply_to_lesson(spam: bool | None) -> bytes:
    return b"SPAMD/1.1 0 EX_OK\r\nDid%s: local\r\n\r\n" % (b"Remove" if spam is None else b"Set")


def _orders(request: Request, verdict: Verdict, actions: Actions, refused: bool) -> bytes:
    """What Exim is to do, on the first line, and then the fields to add, a line each."""
    usual = "defer" if verdict.overloaded else "deliver"
    order = "reject" if refused else "shadow" if actions.shadow else usual
    if not refused and (mark := subject_tag(verdict, actions)):
        subject = Message(open_envelope(request)[0]).first.get("subject", "").encode("latin-1")
        if tagged_subject(subject, mark) != subject:
            order = f"subject {mark}"
    # Exim could not remove results that were forged in our name, so it writes none.
    fields = verdict_fields(verdict._replace(evidence=None), actions)
    return "\n".join([order, *(f":at_start:{name}: {value}" for name, value in fields)]).encode()


def _report(verdict: Verdict) -> bytes:
    """The status, then the reasons: a line each, fit for a header."""
    fields = dict(verdict_fields(verdict._replace(evidence=None)))
    wanted = ("X-Spam-Status", "X-Spam-Reasons")
    return "".join(f"{fields[name]}\n" for name in wanted if name in fields).encode()
