"""Deliberate misspelling: m0rtgage, v.i.a.g.r.a, look-alike and invisible Unicode.

`unmask` gives the text with each disguised word made plain, and the disguises that it found.
A word is surely disguised only if undoing the disguise gives a dictionary word, which leaves
product codes, source code and real languages alone. Once a text has shown several sure
disguises, its doubtful words are undone as well, by the substitutions that the sure ones used.
Lines keep their order and number.
"""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from itertools import chain, filterfalse

from .body import beyond_ascii
from .letter_styles import plain_letters
from .lexicon import bait, cut_into_words, look_up, may_be_word
from .lookalikes import LEET, to_latin

MANY = 3  # different sure disguises, from which on the doubtful ones are undone too

INVISIBLE = (
    "\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e01ef"
)
_INVISIBLE = re.compile(f"[{INVISIBLE}]+")
_SIGNS = "".join(map(chr, LEET))
_SEPARATORS = ".-_*~/|+,'^:=·•"
_LETTER = r"(?:[^\W_]|[@$])"
_SPELLED_OUT = re.compile(
    rf"(?<![^\W_])(?<![@$])(?<![^\W_]{{2}}['’]){_LETTER}"
    rf"(?:(?:[-._*~·•]{_LETTER})+|([/|+,'^:= ]){_LETTER}(?:\1{_LETTER})*)(?![^\W_]|[@$])"
)
_BROKEN = re.compile(rf"(?<![\w@$])(?:{_LETTER}++[-._*~·•])++{_LETTER}*+")
_UNBREAK = str.maketrans("", "", "-._*~·•")
_WORD = re.compile(r"(?:[^\W_]+|[@$\u0300-\u036f]|(?<![!|])[!|]++(?=[^\W_]))++")
_EDGES = ".,;:!?\"'()*“”‘’«»¿¡…"
_QUANTITY = re.compile(r"\$?\d+(?:[a-z]{0,2}|bit|min|sec|day|[kmg]hz|[kmg]bps)s?|[0-9a-f]{6,}")
_WORD_BREAK = re.compile(r"[-'’]")
# Bait, as other languages and careful writers spell it.
_HONEST = frozenset(
    "casinò érection médication médications pénis pênis póker pôker pornó pornô réplica "  # noqa: SIM905
    "réplicas sóma e-mail on-line web-site web-cam soft-ware pass-word re-finance".split()
)


def _class_of(character: str) -> str:
    if character.isspace():
        return " "
    if character in _SIGNS:
        return "0"
    return "a" if character.isalpha() else "." if character in _SEPARATORS else "2"


_CLASSES = "".join(_class_of(chr(byte)) for byte in range(256)).encode()
_SIGNS_AS_LETTERS = bytes.maketrans(b"0", b"a")
_LEET_SPOT = re.compile(rb"0(?:a|(?<=aa0))[^ ]*")


def _unleet(word: str) -> str | None:
    """The dictionary word that these letters, digits and signs spell."""
    letters = word.translate(LEET)
    if "1" in word or "|" in word:
        with_l = word.replace("1", "l").replace("|", "l").translate(LEET)
        letters = with_l if look_up(letters) != letters else letters
    return look_up(letters.upper() if word.isupper() and word[1:].isupper() else letters)


def _undo(word: str) -> tuple[str | None, bool]:
    """The dictionary word behind one word, and whether it is surely a disguise."""
    # A word can be as long as the text, and the cache must not keep thousands of those.
    return _undo_short_word(word) if len(word) < 40 else _undo_word(word)


def _undo_word(word: str) -> tuple[str | None, bool]:
    latin = to_latin(word)
    plain = _unleet(latin) if latin.isascii() else None
    if plain is None or len(latin) < 4 or word.lower() in _HONEST:
        return plain, False
    baited = plain.lower() in bait()
    if latin != word:
        scripts = {unicodedata.name(c, "?").partition(" ")[0] for c in word if c.isalpha()}
        # No language mixes alphabets within a word. Accents are a disguise only on bait.
        if ("LATIN" in scripts and len(scripts) > 1) or (baited and len(latin) > 4):
            return plain, True
    if latin.isalpha() or _QUANTITY.fullmatch(latin.lower()):
        return plain, False
    # Digits at an end number things (item5, 4port), and a sign in front names a variable.
    inner = not latin.strip(_SIGNS).isalpha() and any(map(str.isalpha, latin))
    # Short runs in capitals or mixed case spell words by chance in login codes and keys.
    coded = sum(map(str.isdigit, latin)) > 1 and not baited
    regular = len(latin) > 5 or (latin.isupper() and not coded) or latin[1:].islower()
    return plain, regular and (inner or (baited and latin[0] not in "$@"))


_undo_short_word = lru_cache(8192)(_undo_word)


def _plain_unicode(text: str, found: list[str]) -> str:
    """Drop what cannot be seen, and read styled letters (bold, circled, wide) as plain ones."""
    text = text.replace("\xad", "").replace("\0", "")
    if _INVISIBLE.search(beyond_ascii(text)):
        marked = _INVISIBLE.sub("\0", text)
        split = (word.strip("\0" + _EDGES) for word in marked.split() if "\0" in word)
        plain = (word.replace("\0", "") for word in split if "\0" in word)
        words = [word for word in plain if word.isascii() and word.isalpha()]
        # Honest senders split a few words too, to stop mail programs from making links of them.
        habit = len(words) > max(MANY, marked.count(" ") / 8)
        found += [word for word in words if habit or word.lower() in bait()]
        text = marked.replace("\0", "")
    return plain_letters(text, found)


def _join_letters(text: str, found: list[str]) -> str:
    """Close up words that are spelled out letter by letter."""
    sure = set()

    def join(match: re.Match[str], bold: bool) -> str:
        word = match[0][::2]
        if not any(map(str.isalpha, word)):
            return match[0]
        words = [word]
        letters = to_latin(word).translate(LEET)
        spaced = match[1] == " "
        if spaced and len(letters) == len(word) and letters.isascii() and not _undo(word)[0]:
            rest = iter(word)
            words = ["".join(next(rest) for _ in piece) for piece in cut_into_words(letters)]
        if bold:
            marks = match[0][1::2]
            usual = max(sorted(set(marks)), key=marks.count)
            if 4 * marks.count(usual) > 3 * len(marks) and not (spaced or _undo(word)[0]):
                return match[0].replace(usual, "")  # the odd mark is real: w.i.n-w.i.n
            return " ".join(words)
        known = [plain for w in words if len(w) > 3 and (plain := _undo(w)[0])]
        if 2 * sum(map(len, known)) < len(word):
            return match[0]
        sure.update(known)
        # Spaced capitals are an old way to set a heading.
        if spaced:
            found.extend(" ".join(plain) for plain in known if plain.lower() in bait())
        else:
            found.append(match[0])
        return " ".join(words)

    joined = _SPELLED_OUT.sub(lambda match: join(match, False), text)
    if len(joined) < 0.75 * len(text) and len(sure) >= 2 * MANY and not found:
        found += map(" ".join, sorted(sure))  # a whole text is no heading
    return _SPELLED_OUT.sub(lambda match: join(match, True), text) if len(sure) >= MANY else joined


def _mend_breaks(text: str, found: list[str]) -> str:
    """Close up words with a separator here and there (mort.ga.ge), if that is the text's habit."""

    def whole(broken: str) -> str:
        core = broken.rstrip("-._*~·•")
        return core.translate(_UNBREAK) + broken[len(core) :]

    cores = {broken.rstrip("-._*~·•") for broken in _BROKEN.findall(text)} - _HONEST
    sure = [w for w in cores if len(w) > 4 and (j := whole(w)) != w and _undo(j)[0]]
    if len(sure) < max(2 * MANY, len(set(text.split())) / 8):
        return text
    found += sorted(sure)

    def mend(match: re.Match[str]) -> str:
        joined = whole(match[0])
        pieces = re.split("[-._*~·•]", match[0].rstrip("."))
        named = all(len(piece) > 2 for piece in pieces) and not _undo(joined.rstrip("."))[0]
        return match[0] if named or joined[:1].isdigit() else joined

    return _BROKEN.sub(mend, text)


@lru_cache(8192)
def _read_token(token: str) -> tuple[tuple[str, str], ...]:
    """The sure disguises in what stands between two spaces, each with its plain word."""
    found = []
    for piece in _WORD_BREAK.split(token.strip(_EDGES)):
        if len(piece) < 4 or (piece.isascii() and (piece.isalpha() or not may_be_word(piece))):
            continue
        plain, sure = _undo(piece)
        if sure and plain:
            found.append((piece, plain))
    return tuple(found)


def _restored(text: str) -> list[str]:
    """The foreign-looking words, if they are English in an English text, as in no real language."""
    words = [w for w in dict.fromkeys(_WORD.findall(text)) if len(w) > 3 and not w.isdigit()]
    foreign = [word for word in words if not word.isascii()]
    restored = [word for word in foreign if _undo(word)[0]]
    if len(restored) < max(2 * MANY, 0.55 * len(foreign), 0.1 * len(words)):
        return []
    return restored if sum(bool(_undo(word)[0]) for word in words) > 0.6 * len(words) else []


def _undo_all(text: str, sure: dict[str, str]) -> str:
    """Undo every word, sure or not, by the substitutions that the sure ones show."""
    seen = Counter(
        (sign, letter)
        for word, plain in sure.items()
        for sign, letter in zip(to_latin(word), plain.lower(), strict=False)
        if sign in _SIGNS
    )
    key = {ord(sign): letter for (sign, letter), _ in reversed(seen.most_common())}

    def undo(match: re.Match[str]) -> str:
        word = match[0]
        latin = to_latin(word)
        if not latin.isascii() or len(word) > 30:
            return word
        guess = latin.translate(key)
        if latin.isalpha() or not guess.isalpha():
            return latin
        plain = _undo(word)[0]
        if latin.lstrip("$").isdigit():
            return plain if plain and len(word) > 1 and not word.endswith("00") else latin
        if plain:
            return plain
        address = "@" in word and text.startswith(".", match.end())
        if address or (len(word) < 6 and _QUANTITY.fullmatch(latin.lower())):
            return latin
        return guess.upper() if latin.isupper() and len(latin) > 2 else guess

    return _WORD.sub(undo, text)


def _undo_words(text: str, found: list[str]) -> str:
    odd = dict.fromkeys([w for w in text.split() if not (w.isalpha() and w.isascii())])
    sure = dict(chain(*[_read_token(token) for token in odd if 3 < len(token) < 30]))
    found += sure
    if sum(len(word) > 3 for word in filterfalse(str.isascii, odd)) >= 2 * MANY:
        found += _restored(text)
    if len(set(found)) >= MANY:
        return _undo_all(text, sure)
    return _WORD.sub(lambda match: sure.get(match[0], match[0]), text) if sure else text


def _classes_of(text: str) -> bytes:
    """One byte a character, so that positions hold, and cheap searches rule most text out."""
    classes = f" {text} ".encode("ascii", "replace")
    return (classes if text.isascii() else classes.replace(b"?", b"a")).translate(_CLASSES)


def _has_leet(text: str, classes: bytes) -> bool:
    """Whether any word with a digit or a sign in it is a sure disguise."""
    for match in _LEET_SPOT.finditer(classes):
        token = text[classes.rfind(b" ", 0, match.start()) : match.end() - 1]
        if 3 < len(token) < 30 and _read_token(token):
            return True
    return False


@lru_cache(1024)
def _passes_for_letter(character: str) -> bool:
    """Quotation marks, dashes and emoji do not, and are all that much mail has beyond ASCII."""
    return character.isalnum() or to_latin(character) != character


def unmask(text: str) -> tuple[str, list[str]]:
    found: list[str] = []
    if not text.isascii():
        text = _plain_unicode(text, found)
    written, classes = text, _classes_of(text)
    if (breaks := classes.count(b"a.a")) > MANY and breaks > classes.count(b" a") / 3:
        text = _mend_breaks(text, found)
    letters = classes.translate(_SIGNS_AS_LETTERS)
    if b".a.a.a" in letters or b" a a a " in letters or "·" in text or "•" in text:
        text = _join_letters(text, found)
    if text != written:
        classes = _classes_of(text)
    if found or any(map(_passes_for_letter, set(beyond_ascii(text)))) or _has_leet(text, classes):
        text = _undo_words(text, found)
    return text, found
