"""A message without the marks of a reply, all of which any sender can make up."""

import re
from copy import copy

from .mime import Message

_FIELDS = ("in-reply-to", "references")
_PREFIXES = re.compile(r"^(?:\s*+(?:re|aw|sv|fwd?)\s?:)++\s*+", re.I)
_ATTRIBUTION = re.compile(r"^.{0,200}:[ \t]*+\n\s{0,9}(?=>)", re.M)
_QUOTE_MARKS = re.compile(r"^(?:[ \t]{0,3}>)++ ?", re.M)


def has_reply_marks(message: Message, subject: str, text: str) -> bool:
    return (
        any(map(message.first.__contains__, _FIELDS))
        or bool(_PREFIXES.match(subject))
        or text.count("\n>") > 1
    )


def without_prefixes(subject: str) -> str:
    return _PREFIXES.sub("", subject)


def unquoted(text: str) -> str:
    """Without the marks that quote, and without the line that says who wrote what follows."""
    if (first := text.find("\n>")) < 0:
        return text.removeprefix(">")
    head = _ATTRIBUTION.sub("", text[: first + 2])
    return _QUOTE_MARKS.sub("", head + text[first + 2 :])


def without_reply_fields(message: Message, own_fields: int) -> Message:
    """A copy. The first `own_fields` are those of our own servers, and keep their places."""
    plain = copy(message)
    theirs = [field for field in message.fields[own_fields:] if field[0] not in _FIELDS]
    plain.fields = message.fields[:own_fields] + theirs
    plain.first = {name: value for name, value in message.first.items() if name not in _FIELDS}
    if "subject" in plain.first:
        plain.first["subject"] = without_prefixes(plain.first["subject"])
    return plain
