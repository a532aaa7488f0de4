"""What `evaluate` slices mail by: its language, recipient domain and month. No score uses them."""

import re
import unicodedata
from collections import Counter
from email.utils import parsedate_tz

from ..mail.mime import Message
from ..mail.reading import Reading

UNKNOWN = "unknown"

_OPENING = 600  # characters
_SMALL_WORDS = {
    "English": "the and you that for with this have are your not from our will is of to it",
    "German": "der die und das nicht sie ist mit ich ein eine für auf wir ihre von zu",
    "French": "le les et des vous est une pour dans pas nous votre sur avec du je",
    "Spanish": "el los las y una por del usted pero más está su es con muy",
    "Italian": "il che di per non sono della gli è questo anche più alla",
    "Portuguese": "não você uma com os em são seu sua mais ao é muito",
    "Dutch": "het een van niet ik zijn voor op dat uw wij ook naar",
}
_LANGUAGE_OF = {word: name for name, words in _SMALL_WORDS.items() for word in words.split()}
_SCRIPTS = {"CJK": "Chinese", "HANGUL": "Korean", "HIRAGANA": "Japanese", "KATAKANA": "Japanese"}
_NOT_LATIN = re.compile(r"[^\W\d\x00-\u036f\u1e00-\u1eff]")


def facets(reading: Reading) -> dict[str, str]:
    return {
        "language": language(f"{reading.subject[:200]} {reading.text[:_OPENING]}"),
        "recipient domain": _recipient_domain(reading.message),
        "month": _month(reading.message),
    }


def language(text: str) -> str:
    """A rough guess: by the script, and for Latin letters by the commonest small words."""
    foreign = [] if text.isascii() else _NOT_LATIN.findall(text)
    if len(foreign) > len(text) / 5:
        scripts = Counter(unicodedata.name(letter, "OTHER").split()[0] for letter in foreign)
        script = "HIRAGANA" if "HIRAGANA" in scripts else scripts.most_common(1)[0][0]
        return _SCRIPTS.get(script, f"{script.title()} script")
    votes = Counter(filter(None, map(_LANGUAGE_OF.get, text.lower().split()))).most_common(1)
    return votes[0][0] if votes and votes[0][1] > 1 else UNKNOWN


def _recipient_domain(message: Message) -> str:
    for name in ("x-original-to", "envelope-to", "delivered-to", "to"):
        if found := re.search(r"@([a-zA-Z0-9.-]{1,253})", message.first.get(name, "")):
            return found[1].lower()
    return UNKNOWN


def _month(message: Message) -> str:
    """Our own server's clock is asked before the sender's."""
    fields = message.first
    for text in (fields.get("received", "").rpartition(";")[2], fields.get("date", "")):
        if (date := parsedate_tz(text)) and 1970 <= date[0] <= 9999:
            return f"{date[0]}-{date[1]:02}"
    return UNKNOWN
