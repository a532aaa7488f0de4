"""What a calendar shows of an invitation (RFC 5545, 3.1 and 3.3.11)."""

import re

_FOLD = re.compile(r"\r?\n[ \t]")
# A line whose parameters cannot be told from its value is read as it stands.
_SHOWN = re.compile(
    r"^(?:summary|description|location|comment|url|attach|x-alt-desc)(?=[;:])"
    r'(?:(?:"[^"\n]*+"|[^":\n]++)*+:)?([^\r\n]*)',
    re.I | re.M,
)
_ESCAPES = (("\\\\", "\0"), ("\\n", "\n"), ("\\N", "\n"), ("\\,", ","), ("\\;", ";"), ("\0", "\\"))


def invitation_text(source: str) -> str:
    text = "\n".join(_SHOWN.findall(_FOLD.sub("", source)))
    for escaped, meant in _ESCAPES:
        text = text.replace(escaped, meant)
    return text
