"""How much a fit listens to each feature, and to the examples beside the site's mail."""

import numpy as np

from ...config.settings import Features
from ...features.groups import BOUNDS, GROUP_GAINS, GROUPS
from ...features.signals import SIGNAL_SLOTS
from ..points import FIXED_SIGNALS
from ..scorer import Weights
from .batch import Bools, Counts
from .shipped import BLANKS

# The groups that the examples hold. The others would mostly tell who collected a message, so
# they are heard only as far as the site has mail of both classes.
EXAMPLE_GAINS = {
    "SUBJECT": 0.6,
    "WORDS": 1.2,
    "PHRASES": 1.2,
    "PUNCTUATION": 0.5,
    "HTML": 0.9,
    "LINKS": 1.0,
    "STRUCTURE": 0.3,
    "HEADERS": 0.25,
    "SENDER": 0.2,
    "IDENTITY": 0.4,
}
PLENTY = 15  # messages of its rarer class, at which a site has half the say
_LEAST_EXAMPLE_WEIGHT = 0.3
_HABIT, _UNUSUAL = 0.3, 0.02  # shares of the site's mail, and of the examples
_FEW = 3  # messages, which make no habit
# The examples were read with the default features, and a model must not rest on what it lacks.
_NEEDS = {
    "SUBJECT": ("body", "char_ngrams"),
    "WORDS": ("body",),
    "PHRASES": ("body", "word_pairs"),
    "PUNCTUATION": ("punctuation",),
    "HTML": ("html",),
    "LINKS": ("links",),
    "STRUCTURE": ("attachments",),
    "HEADERS": ("routing",),
    "SENDER": ("routing",),
}


def site_say(hams: int, spams: int) -> float:
    """From 0, with no mail of one class, toward 1."""
    return min(hams, spams) / (min(hams, spams) + PLENTY)


def example_weight(say: float) -> float:
    return 1 - say * (1 - _LEAST_EXAMPLE_WEIGHT)


def gains_for(say: float, features: Features) -> Weights:
    """By slot."""
    by_group = [
        ((1 - say) * EXAMPLE_GAINS.get(group.name, 0) + say * gain)
        * all(getattr(features, name) for name in _NEEDS.get(group.name, ()))
        for group, gain in zip(GROUPS, GROUP_GAINS, strict=True)
    ]
    gains = np.array(by_group, np.float32).repeat(np.diff(BOUNDS))
    gains[BLANKS] = gains[[SIGNAL_SLOTS[name] for name in FIXED_SIGNALS]] = 0
    return gains


def habits_of(holding: Counts, messages: int) -> Bools:
    """The features that much of a site's mail has: its servers, its addresses, its banner."""
    return holding > max(_FEW, int(_HABIT * messages))


def are_unusual(holding: Counts, examples: int) -> Bools:
    return holding < int(_UNUSUAL * examples)
