"""Punctuation: runs, density, capitals, currency signs and emoji, in subject and text."""

import re

import numpy as np

from .groups import Sample

_EMOJI = re.compile("[\u2600-\u27bf\u2b50\u23f0-\u23fa\U0001f000-\U0001faff]")
_RUNS = ("!!!", "$$$", "???")
_CURRENCY = "$€£¥₹₽₿"


def _shape_of(byte: int) -> int:
    character = bytes([byte])
    if character.isalnum():
        return ord("9" if character.isdigit() else "A" if character.isupper() else "a")
    return 0x80 if 0x80 <= byte < 0xC0 else byte  # a lead byte tells the script


_SHAPES = bytes(map(_shape_of, range(256)))


def _money(text: str) -> int:
    return text.count("$") if text.isascii() else sum(map(text.count, _CURRENCY))


def _emoji(text: str) -> int:
    return 0 if text.isascii() else len(_EMOJI.findall(text))


def add_punctuation(sample: Sample, subject: str, text: str) -> None:
    head, body = subject.encode().translate(_SHAPES), text.encode().translate(_SHAPES)
    # Runs are cut to two of a kind, which leaves the outline: "Aaa aa!! $99".
    shape = np.frombuffer(b"%s\n%s" % (head, body), np.uint8)
    keep = np.ones(len(shape), bool)
    keep[2:] = (shape[2:] != shape[1:-1]) | (shape[2:] != shape[:-2])
    sample.texts["PUNCTUATION"] = shape.compress(keep).tobytes()

    capitals = np.count_nonzero(shape[len(head) :] == ord("A"))
    size, whole = len(text) + 200, f"{subject} {text}"
    for name, present in (
        ("SUBJECT_CAPITALS", head.count(b"A") > max(7, 2 * head.count(b"a"))),
        ("SUBJECT_EXCLAIMS", "!" in subject),
        ("SUBJECT_CURRENCY", _money(subject)),
        ("SUBJECT_EMOJI", _emoji(subject)),
        ("SUBJECT_GAP", "      " in subject),
        ("TEXT_CAPITALS", capitals > 0.2 * size),
        ("TEXT_EXCLAIMS", text.count("!") > 0.003 * size + 1),
        ("TEXT_CURRENCY", _money(text) > 0.002 * size + 1),
        ("TEXT_EMOJI", _emoji(text) > 3),
        ("PUNCTUATION_RUN", any(run[0] in whole and run in whole for run in _RUNS)),
    ):
        if present:
            sample.signals[name] = ""
