"""Whose word counts. A campaign counts once, with the label of most of its people."""

from collections import Counter, defaultdict
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..scale import USUAL_THRESHOLD
from ..scorer import Floats
from .batch import Bools
from .corpus import Corpus, Rows

DOUBTED = 8.0  # points before calibration, from which mail that was filed as good is taken for spam

_CLEARLY_GOOD = USUAL_THRESHOLD - 10
_REGULAR = 3  # different messages, after which a sender's place among good mail is no accident
_CLEARLY = 5.0  # points past the usual threshold
_SLIPS = 10  # labels of one person that the starter clearly contradicts, and that are taken
_DECISIVE = 1_000_000  # votes


class Labels(NamedTuple):
    counted: Bools  # one message of each campaign whose label is believed
    doubted: Bools  # the messages whose labels are not
    sure: Bools  # never doubted: the admin's lessons, and good mail of regular senders
    suspect: Bools  # other good mail that the starter model takes for spam
    surprising: Bools  # not sure, and clearly contradicted by the starter model
    distrusted: tuple[str, ...]  # the people whose word is taken only where it is no surprise


def weigh_labels(corpus: Corpus, by_starter: Floats, several_people: bool) -> Labels:
    """The starter is the judge of people, since nobody at the site can win it over."""
    campaigns = corpus.originals()
    admins = corpus.taught & np.array([not owner for owner in corpus.owners], bool)
    sure = _from_regulars(corpus) | admins
    doubted = (_elected(corpus, campaigns) != corpus.spam) & ~sure
    distrusted = []
    # Mail that belongs to nobody may be anyone's.
    if several_people or len({*compress(corpus.owners, ~admins)}) > 1:
        surprise = np.where(corpus.spam, -1, 1) * (by_starter - USUAL_THRESHOLD)
        for (owner, _), own in _unbacked(corpus, campaigns, ~doubted & ~sure).items():
            own = own[surprise[own] > 0]
            distinct = surprise[own[np.unique(campaigns[own], return_index=True)[1]]]
            # Real mistakes lie mostly near the threshold, and wanted mail far from it.
            if (distinct > _CLEARLY).sum() > max(_SLIPS, len(distinct) / 2):
                doubted[own] = True
                distrusted.append(owner)
    believed = np.flatnonzero(~doubted)[::-1]
    latest = np.unique(2 * campaigns[believed] + corpus.spam[believed], return_index=True)[1]
    counted = np.zeros(len(corpus), bool)
    counted[believed[latest]] = True
    suspect = ~corpus.spam & ~sure & (by_starter >= USUAL_THRESHOLD)
    surprising = ~sure & np.where(corpus.spam, by_starter < _CLEARLY_GOOD, by_starter >= DOUBTED)
    return Labels(counted, doubted, sure, suspect, surprising, tuple(sorted(set(distrusted))))


def _elected(corpus: Corpus, campaigns: Rows) -> Bools:
    """For each message, whether its campaign is spam. A tie goes to good mail.

    A person's lesson outvotes their own folders, and the admin's lesson everyone. A copy that
    belongs to nobody has a vote of its own.
    """
    split = np.intersect1d(campaigns[corpus.spam], campaigns[~corpus.spam])
    votes: dict[int, Counter[str | int]] = defaultdict(Counter)
    for row in np.flatnonzero(np.isin(campaigns, split)).tolist():
        said, side = votes[campaigns[row]], 1 if corpus.spam[row] else -1
        if corpus.taught[row]:
            said[corpus.owners[row]] = side * _DECISIVE
        else:
            said[corpus.owners[row] or row] += side
    elected = np.zeros(len(corpus), bool)
    elected[campaigns] = corpus.spam
    for campaign, said in votes.items():
        elected[campaign] = (said[""] or np.sign([*said.values()]).sum()) > 0
    return elected[campaigns]


def _unbacked(corpus: Corpus, campaigns: Rows, among: Bools) -> dict[tuple[str, bool], Rows]:
    """By person and class, the messages whose label nobody else has given to their campaign."""
    rows = np.flatnonzero(among).tolist()
    backers = Counter(campaign for campaign, _ in {(campaigns[r], corpus.owners[r]) for r in rows})
    found = defaultdict(list)
    for row in rows:
        if corpus.owners[row] and backers[campaigns[row]] == 1:
            found[corpus.owners[row], bool(corpus.spam[row])].append(row)
    return {whose: np.array(own) for whose, own in found.items()}


def _from_regulars(corpus: Corpus) -> Bools:
    """The address has sent far more different messages that are good than that were junked."""
    first = corpus.are_originals()
    good = Counter(corpus.senders[first & ~corpus.spam].tolist())
    junked = Counter(corpus.senders[first & corpus.spam].tolist())
    regulars = [one for one, count in good.items() if one and count >= _REGULAR * (1 + junked[one])]
    regular: Bools = np.isin(corpus.senders, regulars) & ~corpus.spam
    return regular
