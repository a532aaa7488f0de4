"""A few header fields as the message spells them, for those who edit it or ask who sent it."""

import re

from .tagging import AFTER_NAME

RawFields = list[tuple[bytes, bytes]]  # the name, and all after the colon

END_OF_HEAD = re.compile(rb"(?:\A|\n)\r?\n")
_FIELD = re.compile(
    rb"^((?:x-[!-9;-~]*+|authentication-results|subject|received)%s):(.*+(?:\n[ \t].*+)*+)"
    % AFTER_NAME,
    re.IGNORECASE | re.MULTILINE,
)


def raw_fields(message: bytes) -> RawFields:
    """X-*, Authentication-Results, Subject and Received."""
    end = END_OF_HEAD.search(message)
    return _FIELD.findall(message, 0, end.start() if end else len(message))
