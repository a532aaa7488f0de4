"""Wording that reports and pages share."""


def counted(count: int, one: str, many: str = "") -> str:
    """Such as "1 lesson" or "1,200 lessons". `many` is for words that do not just take an s."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"
