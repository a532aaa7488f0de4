"""The words that a disguise may hide: common English, and the bait that spam trades in."""

from functools import cache

from ..tables import table, text_of
from .lookalikes import LEET

_LONGEST = 18  # letters
_ENDING, _SHORTEST = 3, (2, 1)  # letters; the lengths of words that are shorter than that
_SHORT = frozenset(
    "a i am an as at be by do go he if in is it me my no of on or so to up us we".split()  # noqa: SIM905
)
_LOOSELY = bytes(LEET.get(byte, byte) for byte in range(256)).lower().replace(b"l", b"i")


def bait() -> frozenset[str]:
    return table("bait")


@cache
def _spellings() -> dict[str, str]:
    """Words by their own spelling and by that with i for l, where the later in the list wins."""
    words = [word for word in text_of("english").split() if len(word) > 2] + sorted(_SHORT | bait())
    spellings = {word.replace("l", "i"): word for word in words if "l" in word}
    spellings.update(zip(words, words, strict=True))
    return spellings


def look_up(word: str) -> str | None:
    """The word that this is, in the same case, where i and l may stand for each other."""
    lower, spellings = word.lower(), _spellings()
    plain = spellings.get(lower) or spellings.get(lower.replace("l", "i"))
    if plain is None or plain == lower:
        return plain and word
    return plain.upper() if word.isupper() else plain.title() if word[0].isupper() else plain


def may_be_word(written: str) -> bool:
    """Whether ASCII letters, digits and signs could spell a word at all. Few do."""
    return written.encode().translate(_LOOSELY).decode() in _spellings()


@cache
def _lengths() -> dict[str, tuple[int, ...]]:
    """By the last letters of a text, the lengths of the words that may end there, longest first."""
    found: dict[str, set[int]] = {}
    for word in _spellings():
        if _ENDING <= len(word) <= _LONGEST:
            found.setdefault(word[-_ENDING:], set()).add(len(word))
    return {end: (*sorted(some, reverse=True), *_SHORTEST) for end, some in found.items()}


def cut_into_words(letters: str) -> list[str]:
    """ASCII letters that have lost their spaces, as the fewest words. The rest stays joined."""
    lower, spellings, lengths = letters.lower(), _spellings(), _lengths()
    # For each length: the least cost, where the last piece starts, and whether it is a word.
    best = [(0, 0, True)]
    for end in range(1, len(lower) + 1):
        cost, start, known = best[-1]
        choice = (cost + 9, end - 1, False) if known else (cost + 2, start, False)
        for length in lengths.get(lower[max(0, end - _ENDING) : end], _SHORTEST):
            if (start := end - length) >= 0 and lower[start:end] in spellings:
                cost = best[start][0] + (4 if length > 2 else 5)
                choice = (cost, start, True) if cost < choice[0] else choice
        best.append(choice)
    pieces, end = [], len(lower)
    while end:
        start = best[end][1]
        pieces.append(letters[start:end])
        end = start
    return pieces[::-1]
