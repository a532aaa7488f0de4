"""Deliberate misspelling: m0rtgage, v.i.a.g.r.a, look-alike and invisible Unicode.

`unmask` gives the text with each disguised word made plain, and the disguises that it found.
A word is surely disguised only if undoing the disguise gives a dictionary word, which leaves
product codes, source code and real languages alone. Once a text has shown several sure
disguises, its doubtful words are undone as well.
"""

import re
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files

from .lookalikes import LEET, to_latin

MANY = 3  # different sure disguises, from which on the doubtful ones are undone too

_INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e01ef]+"
)
_SEPARATORS = ".-_*~/|+,'^:·•"
_SPELLED_OUT = re.compile(
    rf"(?<![^\W_])[^\W_]([{re.escape(_SEPARATORS)} ])[^\W_](?:\1[^\W_])*(?![^\W_])"
)
_EDGES = ".,;:!?\"'()*“”‘’«»¿¡…"
_LEET_WORD = re.compile(r"[a-z0134578@$!|]+|[A-Z][a-z0134578@$!|]+|[A-Z0134578@$!|]+")
_QUANTITY = re.compile(r"\$?\d+(?:[a-z]{0,2}|bit|min|sec|day|[kmg]hz|[kmg]bps)s?|[0-9a-f]{6,}")
_WORD_BREAK = re.compile(r"([-'’])")


def _class_of(character: str) -> str:
    if character.isspace():
        return " "
    if character in "0134578@$!|":
        return "0"
    return "a" if character.isalpha() else "." if character in _SEPARATORS else "2"


_CLASSES = "".join(_class_of(chr(byte)) for byte in range(256)).encode()
_SPELLED_SPOT = re.compile(rb"\.[a0]\.[a0]\.[a0]| [a0] [a0] [a0] ")
_LEET_SPOT = re.compile(rb"0(?:a|(?<=aa0))[^ ]*")


def _words(name: str) -> list[str]:
    return files(__package__).joinpath(f"data/{name}.txt").read_text("utf-8").split()


@cache
def _bait() -> frozenset[str]:
    return frozenset(_words("bait"))


@cache
def _dictionary() -> dict[str, str]:
    """Words by their spelling with i for l. The commoner come later in the list, and win."""
    return {word.replace("l", "i"): word for word in (*_words("english"), *_bait())}


def _look_up(word: str) -> str | None:
    """The dictionary word that this is, where i and l may have been taken for each other."""
    plain = _dictionary().get(word.lower().replace("l", "i"))
    if plain is None:
        return None
    return plain.upper() if word.isupper() else plain.title() if word[0].isupper() else plain


@lru_cache(8192)
def _undo(word: str) -> tuple[str, bool]:
    """The plain reading of one word, and whether it is surely a disguise."""
    latin = to_latin(word)
    if not latin.isascii():
        return word, False
    sure = False
    if latin != word:
        scripts = {unicodedata.name(c, "?").partition(" ")[0] for c in word if c.isalpha()}
        # No language mixes alphabets within a word. Accents are a disguise only on bait.
        sure = ("LATIN" in scripts and len(scripts) > 1) or latin.lower() in _bait()
    if latin.isalpha():
        plain = _look_up(latin) if latin != word else None
        return plain or latin, sure and plain is not None and len(word) > 3
    if not _LEET_WORD.fullmatch(latin) or latin.lstrip("$").isdigit():
        return word, False
    letters = latin.translate(LEET)
    plain = _look_up(letters.upper() if latin.isupper() else letters)
    if plain is None:
        return (word if _QUANTITY.fullmatch(latin.lower()) else letters), False
    # Digits at an end number things (item5, 4port), and a sign in front names a variable.
    inner = not latin.strip("0134578@$!|").isalpha()
    bait = plain.lower() in _bait() and latin[0] not in "$@"
    return plain, len(word) > 3 and (inner or bait) and not _QUANTITY.fullmatch(latin.lower())


def _join_letters(text: str, found: list[str]) -> str:
    sure = set()

    def join(match: re.Match[str], bold: bool) -> str:
        word = match[0][::2]
        if word.isdigit():
            return match[0]
        plain = word if word.isascii() and word.isalpha() else _undo(word)[0]
        if len(word) > 3 and _look_up(plain):
            if not bold:
                # Spaced capitals are an old way to set a heading.
                if match[1] != " " or plain.lower() in _bait():
                    found.append(match[0])
                sure.add(plain)
            return plain
        return plain if bold else match[0]

    joined = _SPELLED_OUT.sub(lambda match: join(match, False), text)
    return _SPELLED_OUT.sub(lambda match: join(match, True), text) if len(sure) >= MANY else joined


def _plain_unicode(text: str, found: list[str]) -> str:
    """Drop what cannot be seen, and read styled letters (bold, circled, wide) as plain ones."""
    marked, count = _INVISIBLE.subn("\0", text.replace("\xad", "").replace("\0", ""))
    if count:
        split = (word.strip("\0" + _EDGES) for word in marked.split() if "\0" in word)
        plain = (word.replace("\0", "") for word in split if "\0" in word)
        words = [word for word in plain if word.isascii() and word.isalpha()]
        # Honest senders split a few words too, to stop mail programs from making links of them.
        habit = len(words) > max(MANY, marked.count(" ") / 8)
        found += [word for word in words if habit or word.lower() in _bait()]
    text = marked.replace("\0", "")
    return unicodedata.normalize("NFKC", text)


@lru_cache(8192)
def _read_token(token: str) -> tuple[str, bool]:
    """`_undo` for a word as it stands in the text, with its punctuation and hyphens."""
    core = token.strip(_EDGES)
    if len(core) < 2:
        return token, False
    pieces = [_undo(piece) for piece in _WORD_BREAK.split(core) if piece]
    return token.replace(core, "".join(p for p, _ in pieces)), any(sure for _, sure in pieces)


def _undo_words(text: str, found: list[str]) -> str:
    odd = (w for w in dict.fromkeys(text.split()) if not (w.isalpha() and w.isascii()))
    readings = {w: read for w in odd if len(w) < 30 and (read := _read_token(w))[0] != w}
    found += (token.strip(_EDGES) for token, (_, sure) in readings.items() if sure)
    bold = len(set(found)) >= MANY or _accents_are_a_disguise(text, readings)
    changes = {token: plain for token, (plain, sure) in readings.items() if sure or bold}
    if not changes:
        return text
    return "\n".join(
        " ".join(changes.get(w, w) for w in line.split(" ")) for line in text.split("\n")
    )


def _accents_are_a_disguise(text: str, readings: dict[str, tuple[str, bool]]) -> bool:
    """Whether nearly all the foreign-looking words are English ones, as in no real language."""
    if len(readings) < 8:
        return False
    foreign = [w for w in set(text.split()) if len(w) > 3 and not w.isascii() and w.isalpha()]
    english = sum(w in readings and _look_up(readings[w][0]) is not None for w in foreign)
    return english >= max(8, 0.75 * len(foreign))


def _classes_of(text: str) -> bytes:
    """One byte a character, so that positions hold, and cheap searches rule most text out."""
    return text.encode("ascii", "replace").translate(_CLASSES)


def _has_leet(text: str, classes: bytes) -> bool:
    """Whether any word with a digit or a sign in it is a sure disguise."""
    for match in _LEET_SPOT.finditer(classes):
        start = classes.rfind(b" ", 0, match.start()) + 1
        token = text[start : classes.find(b" ", start)]
        if len(token) < 30 and _read_token(token)[1]:
            return True
    return False


def unmask(text: str) -> tuple[str, list[str]]:
    found: list[str] = []
    if not text.isascii():
        text = _plain_unicode(text, found)
    classes = _classes_of(text + " ")
    if _SPELLED_SPOT.search(classes) or "·" in text or "•" in text:
        text = _join_letters(text, found)
        classes = _classes_of(text + " ")
    if found or not text.isascii() or _has_leet(text, classes):
        text = _undo_words(text, found)
    return text, found
