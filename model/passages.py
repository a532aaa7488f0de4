"""Finds the passage of a text whose words weigh most toward spam."""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..features.body import cased, words_of
from ..features.extract import MAX_TEXT, without_gaps
from ..features.groups import slots_of
from .scorer import Model

BLOCK = 250  # characters; a passage is a run of blocks, no longer than an opening
MAX_SEARCHED = 256 * BLOCK  # half of it from each end of a longer text
_WORDS_A_BLOCK = 40
_BREAK = "$0$0$0$"  # a word that ends each block, so that the text is split and hashed in one go
_BREAK_WORD = _BREAK.encode()
_LENGTHS = np.arange(1, MAX_TEXT // BLOCK + 1)[:, None]
_SCALES = 1 / np.sqrt(_LENGTHS * _WORDS_A_BLOCK)  # as a model scales a group


class Passage(NamedTuple):
    weight: float  # of its words, in about the points that they would earn
    text: str
    lead: float  # by how much that is more than the opening's


def weight_of(text: str, model: Model) -> float:
    """About the points that its words would earn."""
    words = words_of(cased(text, model.features), model.features)
    points = model.weights.take(slots_of("WORDS", words)).sum()
    return float(points) / math.sqrt(max(len(words), _WORDS_A_BLOCK))


def worst_passage(text: str, model: Model) -> Passage:
    text = without_gaps(text).replace(_BREAK, " ") or " "
    if len(text) > MAX_SEARCHED:
        text = text[: MAX_SEARCHED // 2] + text[-MAX_SEARCHED // 2 :]
    blocks = [text[at : at + BLOCK] for at in range(0, len(text), BLOCK)]
    marked = f" {_BREAK} ".join(["", *blocks, ""])
    words = words_of(cased(marked, model.features), model.features)
    breaks = [*accumulate(blocks, lambda at, _: words.index(_BREAK_WORD, at + 1), initial=0)]
    points = model.weights.take(slots_of("WORDS", words))
    points[breaks] = 0
    totals, firsts = points.cumsum().take(breaks), np.arange(len(blocks))
    runs = (totals.take(firsts + _LENGTHS, mode="clip") - totals[:-1]) * _SCALES
    longer, first = divmod(int(runs.argmax()), len(firsts))
    weight, opening = runs.item(longer, first), runs.item(min(len(firsts), len(runs)) - 1, 0)
    return Passage(weight, "".join(blocks[first : first + longer + 1]), weight - opening)
