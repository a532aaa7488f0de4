"""Good mail of which little can be known: a few words, or words of a language that is not ours.

Much public spam is short or foreign, and little public ham is. Without these, knowing nothing of
a message would count against it.
"""

import random
from collections.abc import Iterator

from mailsift.config.settings import Config
from mailsift.features.groups import Sample
from mailsift.mail.reading import read
from mailsift.mail.values import Envelope
from mailsift.model.passages import BLOCK
from tools.starter.sources import body_sample

_VOWELS, _CONSONANTS = "aeiouy", "bcdfghjklmnpqrstvwxz"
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
        note = f"{subject}\n\n{own[: rng.choice(_LENGTHS)]}"
        for text in (note, _in_cipher(note, rng)):
            kind = "html" if rng.random() < 0.3 else "plain"
            yield body_sample(
                f"Content-Type: text/{kind}; charset=utf-8\nSubject: {text}".encode(), config
            )


def closing_sample(raw: bytes, rng: random.Random, config: Config) -> Iterator[Sample]:
    """The end of a long text: signatures and legal notices, which the second look will meet."""
    reading = read(raw, Envelope(), config)
    if len(reading.text) >= 2 * BLOCK:
        end = len(reading.text) - rng.randrange(0, min(len(reading.text) // 2, 4 * BLOCK))
        text = reading.text[max(0, end - rng.randint(1, 3) * BLOCK) : end]
        yield body_sample(f"Content-Type: text/plain; charset=utf-8\n\n{text}".encode(), config)
