"""What the reader reports of a file, and how much of it."""

from collections.abc import Iterable, Mapping
from itertools import islice

MAX_TEXT = 20_000  # characters
MAX_LINKS = 50
MAX_LINK_LENGTH = 500

Found = Mapping[str, str | list[str]]  # some of "text", "links" and "codes"


def few(links: Iterable[str]) -> list[str]:
    return [link[:MAX_LINK_LENGTH] for link in islice(links, MAX_LINKS)]
