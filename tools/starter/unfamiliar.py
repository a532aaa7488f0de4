"""Good mail of which little can be known: a few words, or words of a language that is not ours.

Much public spam is short, foreign or a bare page, and little public ham is. Without these,
knowing nothing of a message would count against it.
"""

import random
from collections.abc import Iterator
from functools import cache
from itertools import chain

from mailsift.config.settings import Config
from mailsift.features.body import split_words
from mailsift.features.extract import MAX_TEXT
from mailsift.features.groups import Sample
from mailsift.mail.reading import read
from mailsift.mail.values import Envelope
from mailsift.model.passages import BLOCK
from tools.starter.layout import Letter, as_typed_html
from tools.starter.sources import body_sample
from tools.starter.synthetic import HERE, sections

_VOWELS, _CONSONANTS = "aeiouy", "bcdfghjklmnpqrstvwxz"
_FEWEST_WORDS = 15
_LENGTHS = (0, 60, 150, 300, 600)  # characters


def _in_cipher(text: str, rng: random.Random) -> str:
    plain = _VOWELS + _CONSONANTS
    key = "".join(
        letter for kind in (_VOWELS, _CONSONANTS) for letter in rng.sample(kind, len(kind))
    )
    return text.translate(str.maketrans(plain + plain.upper(), key + key.upper()))


def unfamiliar_samples(ham: list[bytes], rng: random.Random, config: Config) -> Iterator[Sample]:
    """Of each message from a list, the author's first words, plainly and in a cipher."""
    for raw in ham:
        reading = read(raw, Envelope(), config)
        subject = " ".join(reading.subject.rpartition("]")[2].replace("Re:", "").split())
        own = reading.text.partition("\n>")[0].partition("____")[0]
        note = f"{subject}\n{own[: rng.choice(_LENGTHS)]}"
        for text in (note, _in_cipher(note, rng)):
            subject, *lines = text.splitlines() or [""]
            page = as_typed_html(Letter(subject, lines, "", [], []), rng)
            kind, body = ("html", page) if rng.random() < 0.5 else ("plain", "\n".join(lines))
            head = f"Content-Type: text/{kind}; charset=utf-8\nSubject: {subject}"
            yield body_sample(f"{head}\n\n{body}".encode(), config)


@cache
def _everyday_words() -> dict[str, set[bytes]]:
    """By language, the words of the good mail that was written for this project."""
    found = {}
    for path in sorted(HERE.glob("texts/*.txt")):
        good = [lines for name, lines in sections(path).items() if not name.startswith("spam")]
        found[path.stem] = set(split_words(" ".join(chain(*good)).lower()))
    return found


def everyday_sample(raw: bytes, config: Config) -> Iterator[Sample]:
    """Of a spam that is not in English, only the words that good mail in its language has too."""
    words = split_words(read(raw, Envelope(), config).text[:MAX_TEXT].lower())
    shared = {name: [*filter(own.__contains__, words)] for name, own in _everyday_words().items()}
    language = max(shared, key=lambda name: len(shared[name]))
    if language != "en" and len(shared[language]) >= max(_FEWEST_WORDS, len(words) / 5):
        head = b"Content-Type: text/plain; charset=utf-8\n\n"
        yield body_sample(head + b" ".join(shared[language]), config)


def closing_sample(raw: bytes, rng: random.Random, config: Config) -> Iterator[Sample]:
    """The end of a long text: signatures and legal notices, which the second look will meet."""
    reading = read(raw, Envelope(), config)
    if len(reading.text) >= 2 * BLOCK:
        end = len(reading.text) - rng.randrange(0, min(len(reading.text) // 2, 4 * BLOCK))
        text = reading.text[max(0, end - rng.randint(1, 3) * BLOCK) : end]
        yield body_sample(f"Content-Type: text/plain; charset=utf-8\n\n{text}".encode(), config)
