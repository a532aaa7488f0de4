"""Whether a verdict keeps a message out. Only an entrance before the queue may act on it."""

from ..config import Actions
from ..mail.values import Verdict

REJECT_REPLY = b"550 5.7.1 This message was refused as spam"


def rejects(verdict: Verdict, actions: Actions) -> bool:
    """Only spam is refused, however low `reject` is set. Unscanned mail is never spam."""
    if actions.reject is None or actions.shadow:
        return False
    return verdict.spam and verdict.score >= actions.reject
