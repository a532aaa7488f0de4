"""The milter's answer to a judged message: the edits that `headers.tag` would make, or a refusal.

The MTA makes the edits, so fields that we do not name keep their bytes and DKIM holds.
"""

import struct
from collections import Counter
from functools import partial

from ...config.settings import Actions
from ...mail.long_lines import folded
from ...mail.raw_fields import RawFields
from ...mail.subject_tag import tagged_subject
from ...mail.tagging import must_go, subject_tag, verdict_fields
from ...mail.values import Verdict
from .dialogue import CONTINUE
from .packets import encode

DISCARD = encode(b"d")  # the client hears that the message was accepted

_EDIT = struct.Struct("!IcI")  # length, command, index
_BODY_PACKET = 65535
_OF_INTEREST = {b"x", b"X", b"a", b"A", b"s", b"S"}  # X-*, Authentication-Results and Subject


def refusal(reply: bytes) -> bytes:
    """Has the MTA give this SMTP reply. It reads the text as a format, so % is doubled."""
    return encode(b"y", reply.replace(b"%", b"%%") + b"\0")


def removals(paths: list[bytes]) -> bytes:
    """Has the MTA drop these recipients, spelled as it gave them."""
    return b"".join(encode(b"-", path + b"\0") for path in dict.fromkeys(paths))


def insertions(
    name: bytes, values: list[bytes], leading_space: bool, stalwart: bool = False
) -> bytes:
    """Has the MTA put these fields on top, in this order."""
    edit = partial(_edit, leading_space, stalwart)
    return b"".join(edit(b"i", 0, name, value) for value in reversed(values))


def foldings(fields: RawFields, leading_space: bool) -> tuple[bytes, RawFields]:
    """Has the MTA fold these fields as `folded` does. Also gives them as they are then."""
    packets, after, seen = [], [], Counter[bytes]()
    for name, value in fields:
        seen[key := name.rstrip().lower()] += 1
        whole = b"%s:%s" % (name, value.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
        if (short := folded(whole)) is not whole:
            value = short.partition(b":")[2].replace(b"\r\n", b"\n")
            packets.append(_edit(leading_space, False, b"m", seen[key], name.rstrip(), value))
        after.append((name, value))
    return b"".join(packets), after


def new_body(before: bytes, after: bytes) -> bytes:
    """Has the MTA replace the body, if that of these two messages differs."""
    old, new = (memoryview(raw)[raw.find(b"\r\n\r\n") + 4 :] for raw in (before, after))
    starts = range(0, len(new) if len(new) != len(old) else 0, _BODY_PACKET)
    return b"".join(encode(b"b", bytes(new[at : at + _BODY_PACKET])) for at in starts)


def _edit(
    leading_space: bool, stalwart: bool, command: bytes, index: int, name: bytes, value: bytes
) -> bytes:
    if stalwart:  # it writes a value as it gets it, where the others turn LF into CRLF
        value = value.replace(b"\n", b"\r\n")
    data = b"%s\0%s\0" % (name, value if leading_space else value.removeprefix(b" "))
    return _EDIT.pack(len(data) + 5, command, index) + data


def answer(
    fields: RawFields,
    verdict: Verdict,
    actions: Actions,
    leading_space: bool,
    stalwart: bool = False,
) -> bytes:
    """The packets that follow the end of a message with these fields."""
    edit = partial(_edit, leading_space, stalwart)
    packets = []
    seen: dict[bytes, int] = {}
    subject = None
    for name, value in fields:
        if name.lstrip()[:1] not in _OF_INTEREST:
            continue
        name = name.rstrip()
        key = name.lower()
        seen[key] = index = seen.get(key, 0) + 1
        # Stalwart gives a value that is not UTF-8 as empty, so such results may claim to be ours.
        unseen = stalwart and not value.strip()
        if must_go(name, verdict.own_id.encode() if unseen else value, verdict, actions):
            packets.append(edit(b"m", index, name, b""))
        elif key == b"subject" and index == 1:
            subject = name, value
    # Postfix stops counting a deleted field and Sendmail does not: from the last up suits both.
    packets.reverse()
    if subject and (mark := subject_tag(verdict, actions)):
        name, value = subject
        unseen = stalwart and not value.strip()  # to tag it would be to erase it
        if not unseen and (tagged := tagged_subject(value, mark)) != value:
            packets.append(edit(b"m", 1, name, tagged.replace(b"\r\n", b"\n")))
    for ours, text in reversed(verdict_fields(verdict, actions, subject is not None)):
        packets.append(edit(b"i", 0, ours.encode(), f" {text}".encode()))
    return b"".join(packets) + CONTINUE
