"""Holds a user's message against `outgoing.spam_limit`, on the store. All may raise StoreError.

A spam is weighed before it goes, in the transaction that looks at the limit. So messages that are
sent at the same moment, through any workers and nodes, cannot pass it together. One that is then
turned back by the next hop weighs nothing when it comes again, since it reaches nobody new.
"""

from typing import NamedTuple

from ..model.lessons import mark_from
from ..model.near_duplicates import Wording
from ..policy.habits import DOUBTFUL, Grade, Reach, takes_reports, weight_of
from ..store import habits
from ..store.database import Store
from ..store.engine import Engine


class Text(NamedTuple):
    """What a doubtful message is compared with the user's others by."""

    wording: Wording
    likeness: bytes


class Submission(NamedTuple):
    """A message, or one piece of it."""

    user: str
    id: str  # the same for all its pieces
    recipients: tuple[str, ...]  # each mailbox once
    grade: Grade
    text: Text | None = None


class Ruling(NamedTuple):
    deferred: bool = False
    reach: Reach | None = None  # of a spam that may go


def admit(store: Store, mail: Submission, limit: int | None, now: float) -> Ruling:
    """With no `limit`, it is weighed but never deferred."""
    # First without the lock, which neither good mail nor a flood that is being deferred needs.
    if _is_deferred(store, mail, limit, now):
        return Ruling(deferred=True)
    if mail.grade == "good":
        return Ruling()
    with store.writing() as db:
        if _is_deferred(store, mail, limit, now):
            return Ruling(deferred=True)
        victims = [each for each in mail.recipients if not takes_reports(each)]
        reach = _reach(db, mail.user, victims, now)
        text = mail.text if mail.grade == "doubtful" else None
        repeated = text is not None and any(
            len(text.wording.is_like(mark_from(each))) for each in habits.texts(db, mail.user, now)
        )
        weight = weight_of(mail.grade, reach, repeated)
        likeness = text.likeness if text and weight >= DOUBTFUL and not repeated else None
        habits.charge(db, mail.user, mail.id, weight, likeness, now)
        habits.note_spam(db, mail.user, victims, now)
        if _is_reached(store, mail.user, limit, now):
            habits.disown_last_day(db, mail.user, now)
    return Ruling(reach=reach)


def note_gone(store: Store, mail: Submission, limit: int | None, now: float) -> bool:
    """Habits are kept only under a `limit`. Says whether this is the message's first piece."""
    with store.writing(alone=False) as db:
        if limit and mail.grade != "plain" and not _is_reached(store, mail.user, limit, now):
            habits.befriend(db, mail.user, mail.recipients, now)
        return habits.is_first_gone(db, mail.user, mail.id, now)


def _is_reached(store: Store, user: str, limit: int | None, now: float) -> bool:
    return limit is not None and habits.weighed(store, user, "", now)[0] >= limit


def _is_deferred(store: Store, mail: Submission, limit: int | None, now: float) -> bool:
    if limit is None:
        return False
    weight, begun = habits.weighed(store, mail.user, mail.id, now)
    return weight >= limit and not begun


def _reach(db: Engine, user: str, addresses: list[str], now: float) -> Reach:
    new = [each for each in habits.addressees(db, user, addresses, now) if not each.spammed]
    strangers = [each for each in new if not each.known]
    hour = habits.last_hour(db, user, now)
    in_hour = hour.strangers + sum(not each.written_to for each in strangers)
    beyond_habit = bool(strangers) and in_hour > habits.habit(db, user, now)
    return Reach(len(strangers), len(new) - len(strangers), hour.spammed + len(new), beyond_habit)
