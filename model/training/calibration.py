"""Puts scores on their scale: it moves them so that mail to come is best cut at 5."""

import numpy as np
from scipy.special import expit

from ..scale import USUAL_ODDS, USUAL_THRESHOLD
from ..scorer import Floats
from .batch import Bools
from .gains import site_say

_CUTS = np.arange(-8, 14, 0.1)
_BLUR = 1.4  # points, by which a score may come out otherwise
_STRAY = 2.5  # points, by which good mail that is new to the examples scores above theirs
_PRIOR = 100  # messages of each class that the examples count as, beside the site's
_MOST = 20_000  # scores of a class; more would not move the cut


def shift(own: Floats, own_spam: Bools, examples: Floats, examples_spam: Bools) -> float:
    """The points to add to every score, from held-out scores of the site's mail and of examples."""

    def wrong(spam: bool) -> Floats:
        """The share of a class that each cut would get wrong."""
        here, there = own[own_spam == spam], examples[examples_spam == spam] + _STRAY * (not spam)
        total, count = np.zeros(len(_CUTS)), 0
        for scores, worth in ((here, len(here)), (there, _PRIOR)):
            if len(scores := scores[:: 1 + len(scores) // _MOST]):
                past = (_CUTS[:, None] - scores) * (1 if spam else -1)
                total, count = total + worth * expit(past / _BLUR).mean(1), count + worth
        return total / max(count, 1)

    # People keep good mail and delete spam, so there is at least as much spam as is on file.
    hams, spams = int((~own_spam).sum()), int(own_spam.sum())
    spam_to_ham = 1 + site_say(hams, spams) * max(0, spams / max(hams, 1) - 1)
    costs = USUAL_ODDS * wrong(False) + spam_to_ham * wrong(True)
    return USUAL_THRESHOLD - float(_CUTS[np.argmin(costs)])
