"""The axes of the dashboard's charts."""

import math


def round_up(value: float) -> float:
    """The top of an axis: a round number whose half is round too."""
    unit = 10.0 ** math.floor(math.log10(value))
    steps = (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10)
    return next(top for step in steps if (top := round(step * unit)) >= value and top % 2 == 0)
