"""The examples that ship with mailsift: public and synthetic mail, as hashed features.

They are the messages that the starter model rests on, and a draw of ordinary ones by which scores
are calibrated. They hold no feature that only one or two messages had.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...features.groups import BOUNDS, GROUPS, SIZE, Slots
from ...features.signals import SIGNAL_SLOTS
from ..file import STARTER_PATH
from ..points import STARTING_POINTS
from ..scorer import Floats, Weights
from .batch import Batch, Bools
from .vectors import Rows, Vectors

EXAMPLES_PATH = STARTER_PATH.with_name("examples.npz")
# A group's first slot is never learned. It stands in for each feature that was too rare to ship,
# so that the group keeps its size, and the other features their values.
BLANKS = BOUNDS[:-1]


class Shipped(NamedTuple):
    vectors: Vectors
    spam: Bools
    weights: Floats  # in the fit; 0 for one that serves only to calibrate
    ordinary: Bools  # whether it is of the draw
    folds: Rows  # by source; -1 for one that is never held out
    signs: Floats  # the points of its signals
    signal_slots: Slots
    signal_points: Floats

    def signal_weights(self) -> Weights:
        weights = np.zeros(SIZE, np.float32)
        weights[self.signal_slots] = self.signal_points
        return weights


def no_examples() -> Shipped:
    flags, numbers = np.zeros(0, bool), np.zeros(0)
    slots = np.array([SIGNAL_SLOTS[name] for name in STARTING_POINTS], np.uint32)
    points = np.array([*STARTING_POINTS.values()])
    return Shipped(
        Vectors.of([]), flags, numbers, flags, np.zeros(0, np.intp), numbers, slots, points
    )


def blanked(vectors: Iterable[Slots], kept: Bools) -> Vectors:
    """With a blank in place of each feature whose slot is not `kept`."""
    blanks = BLANKS.repeat(np.diff(BOUNDS))
    return Vectors.of(np.sort(np.where(kept[each], each, blanks[each])) for each in vectors)


def save_examples(path: Path, examples: Shipped) -> None:
    whole = Batch.of([*examples.vectors])
    # The gaps between slots wrap round from one message to the next, and pack best by byte.
    gaps = np.diff(whole.slots, prepend=np.uint32(0)).astype("<u4")
    arrays: dict[str, Any] = examples._asdict()
    arrays |= {"vectors": gaps.view(np.uint8).reshape(-1, 4).T.copy(), "counts": whole.counts}
    np.savez_compressed(path, **arrays)


@cache
def load_examples() -> Shipped:
    with np.load(EXAMPLES_PATH, allow_pickle=False) as file:
        slots = file["vectors"].T.copy().view("<u4").ravel().cumsum(dtype=np.uint32)
        whole = Batch(slots, file["counts"].reshape(-1, len(GROUPS)))
        columns: list[NDArray[Any]] = [file[name] for name in Shipped._fields[1:]]
    return Shipped(Vectors.of_batches([whole]), *columns)
