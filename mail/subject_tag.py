"""The admin's tag in front of the subject of spam: putting it on, and reading past it.

A field of ours names the tag, so that stored mail reads the same after the setting has changed.
"""

import re

from .decoding import decode_header
from .mime import Message

TAG_FIELD = "X-Spam-Tag"


def tagged_subject(value: bytes, tag: str) -> bytes:
    """A Subject field's raw value with the tag in front, once. The rest keeps its bytes."""
    shown = decode_header(" ".join(value[:1000].decode("latin-1").split()))
    if f"{shown} ".startswith(" ".join(tag.split()) + " "):
        return value
    rest = value.lstrip(b" \t")
    # An encoded word needs white space before it (RFC 2047, section 5). A fold is such space.
    gap = b"" if rest[:1] in (b"", b"\r", b"\n") else b" "
    return b" " + tag.encode() + gap + rest


def forget_tag(message: Message, tag: str) -> None:
    """Make the parsed fields read as they did before the tag was put on."""
    subject = message.first.get("subject", "")
    if not tag or tag not in subject:
        return
    at = message.fields.index(("subject", subject))
    if subject == tag and at and message.fields[at - 1][0] == TAG_FIELD.lower():
        del message.fields[at], message.first["subject"]  # the whole field is ours
    else:
        subject = re.sub(rf"(?<![^ ]){re.escape(tag)}(?: +|$)", "", subject)
        message.fields[at], message.first["subject"] = ("subject", subject), subject
