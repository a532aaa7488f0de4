"""What one message of a user's weighs toward `outgoing.spam_limit`.

Text alone is a weak ground: people forward spam, and honest newsletters can read like it. What
marks a stolen account is spam for ever more people whom its owner never wrote to. So a message
weighs something only if it takes spam to someone new, and a doubtful text only once the account
has written to more strangers in an hour than it is used to.
"""

from typing import Literal, NamedTuple

from ..model.points import FLOOR

Grade = Literal["good", "doubtful", "plain"]

# The score of plain spam, unless the threshold is higher. Of 8,500 good training messages, three
# came this far under a starter that lacked most commercial mail, and 64% of the spam did.
PLAIN = FLOOR

DOUBTFUL = 0.5  # the first message of a doubtful text
FURTHER_STRANGER = 0.004  # each who gets that text later. A mail merge must have room.
TO_FRIENDS = 0.1  # plain spam for known people. It may be a warning, or a raid on the address book.

_DESKS = ("abuse", "postmaster")  # RFC 2142
_FEW = 3  # addresses in an hour, to which someone may be reporting spam


class Reach(NamedTuple):
    """Whom a spam would reach, beside what its user has sent before."""

    strangers: int  # of its recipients, who have had no spam from the user in the last hour
    friends: int  # likewise, but whom the user knows
    spammed: int  # addresses that have had the user's spam in that hour, with these
    beyond_habit: bool  # with these, that hour has more strangers than any earlier one had

    @property
    def is_narrow(self) -> bool:
        return self.spammed <= _FEW


def plain_from(threshold: float) -> float:
    return max(PLAIN, threshold)


def grade_of(score: float, threshold: float) -> Grade:
    if score < threshold:
        return "good"
    return "plain" if score >= plain_from(threshold) else "doubtful"


def takes_reports(address: str) -> bool:
    """Whether spam is what this mailbox is for."""
    return address.partition("@")[0] in _DESKS


def weight_of(grade: Grade, reach: Reach, repeated: bool) -> float:
    """From 0 to 1. A text is `repeated` if it has been weighed in the last hour."""
    if grade == "plain":
        return 1.0 if reach.strangers else TO_FRIENDS if reach.friends else 0.0
    if grade == "good" or not (reach.strangers and reach.beyond_habit):
        return 0.0
    return min(DOUBTFUL, FURTHER_STRANGER * reach.strangers) if repeated else DOUBTFUL
