"""Wording that reports and pages share."""

import unicodedata

_LEFT_TO_RIGHT_MARK = "\u200e"


def counted(count: int, one: str, many: str = "") -> str:
    """Such as "1 lesson" or "1,200 lessons". `many` is for words that do not just take an s."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def set_apart(quote: str) -> str:
    """So that right-to-left text does not draw in the numbers and brackets beside it (UAX #9)."""
    if {"R", "AL", "AN"}.isdisjoint(map(unicodedata.bidirectional, quote)):
        return quote
    return f"{_LEFT_TO_RIGHT_MARK}{quote}{_LEFT_TO_RIGHT_MARK}"
