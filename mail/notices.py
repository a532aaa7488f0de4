"""mailsift's own mail, such as an alert. It quotes spam, yet is never junked or learned from.

Its Message-ID holds a MAC of its content, so no forged or altered one gets that favour.
"""

import hmac
import re
import secrets
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate

from .mime import Message
from .printable import printable

_POLICY = SMTP.clone(cte_type="7bit")  # so that no mail server has cause to encode it anew
_COVERED = ("from", "to", "reply-to", "subject", "content-type", "content-transfer-encoding")
_IDENTIFIER = re.compile(r"<mailsift\.([0-9a-f]{16})\.([0-9a-f]{32})@")


def notice(secret: bytes, sender: str, to: str, subject: str, text: str, html: str = "") -> bytes:
    mail = EmailMessage(_POLICY if (sender + to).isascii() else _POLICY.clone(utf8=True))
    mail["From"], mail["To"], mail["Subject"] = f"mailsift <{sender}>", to, printable(subject)
    mail["Date"], mail["Auto-Submitted"] = formatdate(localtime=True), "auto-generated"
    mail.set_content(text, cte="quoted-printable")
    if html:
        mail.add_alternative(html, "html", cte="quoted-printable")
    raw, nonce = mail.as_bytes(), secrets.token_hex(8)
    mac, domain = _mac(secret, nonce, Message(raw)), sender.rpartition("@")[2]
    return f"Message-ID: <mailsift.{nonce}.{mac}@{domain}>\r\n".encode() + raw


def is_notice(secret: bytes, message: Message) -> bool:
    if not (secret and (found := _IDENTIFIER.match(message.first.get("message-id", "")))):
        return False
    return not message.exceeded and hmac.compare_digest(found[2], _mac(secret, found[1], message))


def _mac(secret: bytes, nonce: str, message: Message) -> str:
    fields = sorted((name, value.split()) for name, value in message.fields if name in _COVERED)
    body = message.raw[message.root.start :].replace(b"\r\n", b"\n").strip()
    return hmac.digest(secret, ascii(("notice", nonce, fields)).encode() + body, "sha256").hex()[
        :32
    ]
