"""Small blocking clients for `doctor`: one for each protocol that mailsift speaks.

Each raises OSError if nobody answers in time, or if the answer is not in that protocol.
Only `send_mail` can cause a delivery.
"""

import contextlib
import http.client
import json
import smtplib
import socket
import struct
from collections.abc import Iterator

from ..config.settings import Address, parse_address
from ..mail.values import GTUBE

HELO = "doctor.invalid"
HEADERS = {"From": f"mailsift@{HELO}", "Subject": "Test message from mailsift doctor"}
BODY = f"This line makes every spam filter call a message spam:\r\n{GTUBE}\r\n".encode()
MESSAGE = "".join(f"{k}: {v}\r\n" for k, v in HEADERS.items()).encode() + b"\r\n" + BODY
MAX_REPLY = 65536


def reachable(text: str) -> Address:
    """Where a client on this host finds a listener, which may be bound to every address."""
    address = parse_address(text)
    if isinstance(address, str):
        return address
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address[0], address[0]), address[1]


@contextlib.contextmanager
def _connection(text: str, timeout: float) -> Iterator[socket.socket]:
    address = reachable(text)
    if isinstance(address, tuple):
        with socket.create_connection(address, timeout) as sock:
            yield sock
    else:
        with socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(timeout)
            sock.connect(address)
            yield sock


def spamd_finds_spam(address: str, timeout: float) -> bool:
    with _connection(address, timeout) as sock, sock.makefile("rb") as stream:
        sock.sendall(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%b" % (len(MESSAGE), MESSAGE))
        status = stream.readline(200)
        if not status.startswith(b"SPAMD/") or status.split()[1:2] != [b"0"]:
            raise OSError(f"it answers {status.decode('ascii', 'replace').strip()!r}")
        return b"Spam: True" in stream.read(MAX_REPLY)


def rspamd_finds_spam(address: str, timeout: float) -> bool:
    """By the score, since in shadow mode the action is never that for spam."""
    client = http.client.HTTPConnection(HELO)
    with _connection(address, timeout) as client.sock, contextlib.closing(client):
        try:
            client.request("POST", "/checkv2", MESSAGE)
            with client.getresponse() as response:
                if response.status != 200:
                    raise OSError(f"it answers {response.status}")
                reply = json.loads(response.read(MAX_REPLY))
            return bool(reply["score"] >= reply["required_score"])
        except (http.client.HTTPException, ValueError, LookupError, TypeError):
            raise OSError("it does not speak Rspamd's protocol") from None


def milter_finds_spam(address: str, timeout: float) -> bool:
    """Play the mail server. True if the milter tags the message as spam, or refuses it."""
    with _connection(address, timeout) as sock, sock.makefile("rb") as stream:

        def send(packet: bytes) -> None:
            sock.sendall(struct.pack("!I", len(packet)) + packet)

        def receive() -> bytes:
            size = int.from_bytes(stream.read(4))
            if not 0 < size <= MAX_REPLY:
                raise OSError("it hangs up, or is no milter")
            return stream.read(size)

        # We offer every action and no shortcut, so each step gets one reply.
        send(b"O" + struct.pack("!III", 6, 0x1FF, 0))
        if not receive().startswith(b"O"):
            raise OSError("it is no milter")
        for step in (
            b"Clocalhost\x004\x00\x19127.0.0.1\0",
            f"H{HELO}\0".encode(),
            b"M<>\0",
            f"R<nobody@{HELO}>\0".encode(),
            b"T",
            *(f"L{name}\0{value}\0".encode() for name, value in HEADERS.items()),
            b"N",
            b"B" + BODY,
        ):
            send(step)
            if receive() != b"c":
                return False
        send(b"E")
        tagged = False
        for _ in range(100):
            reply = receive()
            if reply[:1] not in b"himp":  # header edits and "still working" precede the verdict
                send(b"Q")
                return tagged or reply.startswith((b"r", b"y5"))
            tagged |= b"-Status\0" in reply and reply.split(b"\0")[-2].strip().startswith(b"Yes")
        raise OSError("it gives no verdict")


@contextlib.contextmanager
def mail_session(address: str, timeout: float, lmtp: bool) -> Iterator[smtplib.SMTP]:
    """A session that has been greeted. smtplib's errors are OSErrors too."""
    client = smtplib.SMTP(local_hostname=HELO)
    client.ehlo_msg = "LHLO" if lmtp else "EHLO"
    with _connection(address, timeout) as client.sock, contextlib.closing(client):
        code, text = client.getreply()
        if code == 220:
            code, text = client.ehlo()
        if code != 250:
            raise OSError(f"it answers {code} {text.decode('ascii', 'replace')}")
        yield client
        with contextlib.suppress(OSError):  # the goodbye changes no finding
            client.quit()


def send_mail(client: smtplib.SMTP, recipient: str) -> tuple[str, int, str]:
    """The step that ended the attempt, and its reply. The null sender can get no bounce."""
    step, (code, text) = "sender", client.mail("")
    if code == 250:
        step, (code, text) = "recipient", client.rcpt(recipient)
    if code in (250, 251):
        step, (code, text) = "message", client.data(f"To: {recipient}\r\n".encode() + MESSAGE)
    return step, code, text.decode("ascii", "replace")
