"""Finds typed words in mail's text, whatever their case, accents, quotation marks or joiners.

The databases cannot: SQLite folds the case of ASCII alone, and PostgreSQL goes by its locale.
"""

import re
import unicodedata

APART = "\x1f"  # between the fields of a text, so that no match spans two

# Accents go with the letter case: capitals lose them in Greek and French, and gain one in Turkish.
_IGNORED = re.compile(r"[\xad\u0300-\u036f\u061c\u200b-\u200f\u2060\ufe0f\ufeff]")
_PLAIN = {
    **dict.fromkeys("\u2018\u2019\u201a\u02bc", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\xab\xbb", '"'),
    **dict.fromkeys("\u2010\u2013\u2014", "-"),
    "\u0131": "i",  # Turkish, whose capital is I
}
_VARIANT = re.compile(f"[{''.join(_PLAIN)}]")


def folded(text: str) -> str:
    """The form in which text is compared."""
    if text.isascii():
        return text.lower()
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text)).casefold()
    # Composed again, or a syllable of Korean or Japanese would be found in a longer one.
    return _VARIANT.sub(lambda found: _PLAIN[found[0]], unicodedata.normalize("NFC", bare))


class Wanted:
    """What someone typed. A text must hold each word of it, anywhere and in any order.

    The journal has subjects without our `tag`, so a pasted one loses it too. The tag alone stands
    for spam.
    """

    def __init__(self, typed: str, tag: str = "") -> None:
        text, tag = (" ".join(folded(each).split()) for each in (typed, tag))
        self.only_spam = bool(tag) and text == tag
        if tag:
            text = re.sub(rf"(?<![^ ]){re.escape(tag)}(?![^ ])", "", text)
        self.words = text.split()

    def is_in(self, text: str) -> bool:
        return all(map(folded(text).__contains__, self.words))
