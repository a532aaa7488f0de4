"""Punctuation: runs, density, capitals, currency signs and emoji, in subject and text."""

import re

import numpy as np

from .body import beyond_ascii
from .groups import Sample

_EMOJI = re.compile("[\u2600-\u27bf\u2b50\u23f0-\u23fa\U0001f000-\U0001faff]")
_RUNS = (b"!!!", b"$$$", b"???")
_CURRENCY = "€£¥₹₽₿"


def _shape_of(byte: int) -> int:
    character = bytes([byte])
    if character.isalnum():
        return ord("9" if character.isdigit() else "A" if character.isupper() else "a")
    return 0x80 if 0x80 <= byte < 0xC0 else byte  # a lead byte tells the script


_SHAPES = bytes(map(_shape_of, range(256)))


def _outline(shape: bytes) -> bytes:
    """Runs cut to two of a kind: "Aaa aa!! $99". In a longer run, two neighbouring pairs match."""
    pairs = np.ndarray(len(shape) - 1, np.uint16, shape, 0, (1,))
    return (
        shape[:2] + np.frombuffer(shape[2:], np.uint8).compress(pairs[1:] != pairs[:-1]).tobytes()
    )


def _money_and_emoji(text: str) -> tuple[int, int]:
    if not (others := beyond_ascii(text)):
        return text.count("$"), 0
    return text.count("$") + sum(map(others.count, _CURRENCY)), len(_EMOJI.findall(others))


def add_punctuation(sample: Sample, subject: str, text: str) -> None:
    head, body = subject.encode().translate(_SHAPES), text.encode().translate(_SHAPES)
    sample.texts["PUNCTUATION"] = outline = _outline(b"%s\n%s" % (head, body))

    signals, size = sample.signals, len(text) + 200
    if head.count(b"A") > max(7, 2 * head.count(b"a")):
        signals["SUBJECT_CAPITALS"] = ""
    if "!" in subject:
        signals["SUBJECT_EXCLAIMS"] = ""
    money, emoji = _money_and_emoji(subject)
    if money:
        signals["SUBJECT_CURRENCY"] = ""
    if emoji:
        signals["SUBJECT_EMOJI"] = ""
    if "      " in subject:
        signals["SUBJECT_GAP"] = ""
    if body.count(b"A") > 0.2 * size:
        signals["TEXT_CAPITALS"] = ""
    if text.count("!") > 0.003 * size + 1:
        signals["TEXT_EXCLAIMS"] = ""
    money, emoji = _money_and_emoji(text)
    if money > 0.002 * size + 1:
        signals["TEXT_CURRENCY"] = ""
    if emoji > 3:
        signals["TEXT_EMOJI"] = ""
    for run in _RUNS:
        if run[0] in outline and (run in body or run in head):
            signals["PUNCTUATION_RUN"] = ""
