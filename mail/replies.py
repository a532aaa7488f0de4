"""The marks of a reply in a subject and a text, all of which any sender can make up."""

import re

_PREFIXES = re.compile(r"^(?:\s*+(?:re|aw|sv|fwd?)\s?:)++\s*+", re.I)
_ATTRIBUTION = re.compile(r"^.{0,200}:[ \t]*+\n\s{0,9}(?=>)", re.M)
_QUOTE_MARKS = re.compile(r"^(?:[ \t]{0,3}>)++ ?", re.M)


def quotes_mail(text: str) -> bool:
    return text.count("\n>") > 1


def without_prefixes(subject: str) -> str:
    return _PREFIXES.sub("", subject)


def unquoted(text: str) -> str:
    """Without the marks that quote, and without the line that says who wrote what follows."""
    if (first := text.find("\n>")) < 0:
        return text.removeprefix(">")
    head = _ATTRIBUTION.sub("", text[: first + 2])
    return _QUOTE_MARKS.sub("", head + text[first + 2 :])
