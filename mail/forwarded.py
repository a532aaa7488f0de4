"""Finds the mail that a lesson is about, inside what a filter or a person has wrapped around it.

Any sender can attach a harmless message, or copy SpamAssassin's wrapper, and so try to have good
mail learned as spam. A wrapper is therefore believed if it never passed a stranger's relay. If it
did, only those messages are taken from it that look like spam by themselves.
"""

import re
from collections.abc import Callable

from ..config.settings import Network
from .addresses import mailbox_of
from .mime import Message, Part
from .old_verdicts import as_sent
from .route import trace
from .values import Envelope

Judge = Callable[[bytes], bool]  # whether a message looks like spam

_MAY_ENCLOSE = (b"message/rfc822", b"message/global", b"x-spam-type=original", b"eml")
_ADDRESS = re.compile(r"[^\s<>,;:\"()@]{1,64}@[\w.-]{1,255}")
_FORWARD = re.compile(r"(?i)\W*(?:fwd?|wg|tr|rv|enc|vs|vb|pd|doorst|转发)\s*:")
_RECIPIENT_FIELDS = ("to", "cc", "delivered-to", "x-original-to", "envelope-to")


def unwrap(
    raw: bytes, spam: bool, trusted: tuple[Network, ...] = (), judge: Judge | None = None
) -> list[bytes]:
    """The messages to learn in place of this one; at least one. Only spam is ever reported."""
    if not any(map(raw.lower().__contains__, _MAY_ENCLOSE)):
        return [raw]
    message = Message(raw)
    local = trace(message, Envelope(), trusted).relay is None
    if (original := as_sent(message)) is not raw:
        return [original if local or not spam or (judge and judge(original)) else raw]
    if not spam or _is_automatic(message):
        return [raw]
    attached = [Message(_content(part)) for part in _attached(message.root)]
    reported = [as_sent(inner) for inner in attached if _reports(message, inner, local)]
    return [each for each in reported if local or (judge and judge(each))] or [raw]


def passes_mail_on(message: Message) -> bool:
    """Whether it has the form of a forward, attached or inline. Any sender can give it that."""
    return bool(_FORWARD.match(message.header("subject")[:100]) or _attached(message.root))


def _is_automatic(message: Message) -> bool:
    """Bounces and lists' digests enclose mail too, but accuse nobody."""
    first = message.first
    return (
        message.root.media_type in ("multipart/report", "multipart/digest")
        or first.get("return-path", "").strip() == "<>"
        or first.get("auto-submitted", "no").lower() != "no"
        or "mailer-daemon" in first.get("from", "").lower()
        or "x-failed-recipients" in first
        or "list-id" in first  # a mere claim will do: it can only keep an accusation out
    )


def _attached(part: Part) -> list[Part]:
    """The attached messages, but not those that they enclose in turn."""
    if part.media_type in ("message/rfc822", "message/global") or part.filename.lower().endswith(
        ".eml"
    ):
        return [part]
    return [found for child in part.children for found in _attached(child)]


def _content(part: Part) -> bytes:
    if part.encoding in ("base64", "quoted-printable"):
        return part.data(part.size)
    return part.raw[part.start : part.end]


def _reports(message: Message, inner: Message, local: bool) -> bool:
    """Whether the author is passing on mail that somebody else sent."""
    authors = _addresses(message, ("from",))
    if not inner.fields or authors & _addresses(inner, ("from",)) - _recipients(inner):
        return False
    colleague = bool(_domains(authors) & _domains(_recipients(message)))
    if authors & _recipients(inner) or colleague:
        return True
    return local and bool(_FORWARD.match(message.header("subject")))


def _recipients(message: Message) -> set[str]:
    return _addresses(message, _RECIPIENT_FIELDS)


def _addresses(message: Message, names: tuple[str, ...]) -> set[str]:
    values = (value for name, value in message.fields if name in names and "@" in value)
    return {mailbox_of(address) for value in values for address in _ADDRESS.findall(value)}


def _domains(addresses: set[str]) -> set[str]:
    return {address.rpartition("@")[2] for address in addresses}
