"""Finds the passage of a text whose words weigh most toward spam."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config.settings import Features
from ..features.body import cased, words_of
from ..features.extract import MAX_TEXT, without_gaps
from ..features.groups import slots_of

BLOCK = 250  # characters; a passage is a run of blocks, no longer than an opening
_WORDS_A_BLOCK = 40
MAX_SEARCHED = 256 * BLOCK  # half of it from each end of a longer text


class Passage(NamedTuple):
    weight: float  # of its words, in about the points that they would earn
    text: str
    lead: float  # by how much that is more than the opening's


def weight_of(text: str, weights: NDArray[np.float32], settings: Features) -> float:
    """About the points that its words would earn."""
    words = words_of(text, settings)
    return float(weights[slots_of("WORDS", words)].sum()) / math.sqrt(
        max(len(words), _WORDS_A_BLOCK)
    )


def worst_passage(text: str, weights: NDArray[np.float32], settings: Features) -> Passage:
    """`weights` are the points of a model that has these `settings`."""
    text = without_gaps(text) or " "
    if len(text) > MAX_SEARCHED:
        text = text[: MAX_SEARCHED // 2] + text[-MAX_SEARCHED // 2 :]
    blocks = [text[at : at + BLOCK] for at in range(0, len(text), BLOCK)]
    words = [words_of(cased(block, settings), settings) for block in blocks]
    by_word = weights[slots_of("WORDS", [*chain(*words)])]
    totals = np.append(0, by_word.cumsum())[np.cumsum([0, *map(len, words)])]
    runs = []
    for length in range(1, min(MAX_TEXT // BLOCK, len(blocks)) + 1):
        points = (totals[length:] - totals[:-length]) / length**0.5  # as a model scales a group
        first = int(points.argmax())
        runs.append((points[first], first, first + length))
    weight, first, end = max(runs)
    lead = weight - points[0]  # the longest runs came last, and the first of them is the opening
    scale = _WORDS_A_BLOCK**0.5
    return Passage(float(weight) / scale, "".join(blocks[first:end]), float(lead) / scale)
