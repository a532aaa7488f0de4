"""Characters that pass for Latin letters, after Unicode's confusables data (UTS #39)."""

import unicodedata
from functools import cache

from ..tables import text_of

# Digits and signs that stand for letters. "1" and "|" may be i or l, so a skeleton has only i.
LEET = str.maketrans("01345789@$!|", "oieastbgasii")


@cache
def _table() -> dict[int, str | None]:
    table: dict[int, str | None] = dict.fromkeys(range(0x300, 0x370))  # accents, once split off
    for line in text_of("lookalikes").splitlines():
        letter, _, likenesses = line.partition(" ")
        table.update(dict.fromkeys(map(ord, likenesses), letter))
    return table


def to_latin(word: str) -> str:
    """The word without accents, each look-alike replaced by the letter that it resembles."""
    if word.isascii():
        return word
    return unicodedata.normalize("NFKD", word.translate(_table())).translate(_table())


def skeleton(word: str) -> str:
    """One spelling for all the words that look like this one."""
    return to_latin(word).lower().translate(LEET).replace("l", "i").replace("rn", "m")
