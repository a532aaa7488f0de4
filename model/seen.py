"""The mail that a model was fitted to, so that it can be measured and compared fairly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Scores = NDArray[np.float64]


def short_keys(keys: list[str]) -> NDArray[np.uint64]:
    """As a model's file keeps them."""
    return np.array([int(key[:16], 16) for key in keys], np.uint64)


class Seen(NamedTuple):
    keys: NDArray[np.uint64]  # the start of each message's key, rising
    scores: _Scores  # held out, under the rules and lists of that day; NaN where none was taken
    bare: _Scores  # the same without those

    def find(self, keys: list[str], bare: bool = False) -> tuple[NDArray[np.bool_], _Scores]:
        """Which of these messages are among them, and their scores. NaN where there is none."""
        first, after = (self.keys.searchsorted(short_keys(keys), end) for end in ("left", "right"))
        known, scores = first < after, np.full(len(keys), np.nan)
        scores[known] = (self.bare if bare else self.scores)[first[known]]
        return known, scores
