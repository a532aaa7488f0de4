"""Deals with the mail that has appeared in an account: junks spam, and learns from the user.

Every step may be repeated. A folder's cursor passes a message only when all is done with it, and a
move is recorded before it is made. Junk is read before the inbox, so a copy that got there just
before a crash is found, and not made again.

Only a person's move teaches. IMAP does not say who put a message where it is, so a report needs a
sign that the message lay elsewhere before, and a rescue needs it to have left Junk.
"""

import logging
import time
from collections.abc import Callable

from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from ...learning.follower import Follower
from ...learning.teacher import Teacher
from ...learning.traffic import Traffic
from ...mail.mime import Message
from ...mail.printable import printable
from ...mail.values import Verdict
from ...model.lessons import SITE
from ...pipeline import Pipeline
from ...store.database import Store
from ...store.imap_state import AccountState, Cursor, Record, State
from .mailbox import Letter, Mailbox
from .roles import INBOX, Role
from .scans import Scans

log = logging.getLogger(__name__)

_IN_JUNK = (State.MOVING, State.FILED, State.JUNK)
MOST_REVIEWED = 1000  # unread messages, the newest
MOST_REREAD = 500  # messages of a folder that is new or was renumbered, the newest
_TRIES = 4  # at a message that was refused, since Yahoo's refusals often pass
_MOVE_SECONDS = 2.0  # between the copy and the deletion, in a client that moves that way
_DELIVERY_SECONDS = 600  # between a message's date of arrival and its showing in a folder


class Sorter:
    """For one connection. With `dry`, the account is left as it is, but not the store."""

    def __init__(
        self,
        mailbox: Mailbox,
        store: Store,
        state: AccountState,
        pipeline: Callable[[], Pipeline],
        scans: Scans,
        tell: Callable[[str], None],
        dry: bool,
    ) -> None:
        self._mailbox, self._store, self._state = mailbox, store, state
        self._current, self._scans, self._tell, self._dry = pipeline, scans, tell, dry
        self._follower, self._traffic = Follower(), Traffic()
        self._take_up(pipeline())
        self._junks: list[str] = []
        self._just_junked: set[str] = set()  # digests, in this sweep
        self._opened_at = 0.0

    def _take_up(self, loaded: Pipeline) -> None:
        self._loaded, self._teacher = loaded, Teacher(self._store, loaded)
        self._pipeline = loaded.heard_by(self._traffic.note)

    def sweep(self, everywhere: bool = True) -> None:
        """Catch up with Junk and the inbox, and with `everywhere` the other folders too."""
        if (pipeline := self._current()) is not self._loaded:
            self._take_up(pipeline)
        folders = self._mailbox.folders()
        self._state.keep_only(folders)
        cursors = self._state.cursors()
        self._junks = [folder for folder, role in folders.items() if role == "junk"]
        self._just_junked.clear()
        for folder, role in folders.items():
            # Other copies of a spam are noted at once, before Junk can be emptied.
            if role == "other" and not (everywhere or self._just_junked):
                continue
            cursor = cursors.get(folder)
            try:
                if cursor and everywhere:
                    self._try_again(folder, role, cursor)
                if folder == INBOX or not cursor or self._mailbox.end_of(folder) != cursor[:2]:
                    self._catch_up(folder, role, cursor)
            except IMAPClientError as error:
                if isinstance(error, IMAPClientAbortError) or folder in (INBOX, self._mailbox.junk):
                    raise
                log.debug("%s is passed over: %s", folder, error)

    def wait(self, seconds: float) -> None:
        """Returns at once if mail came in during the sweep."""
        if self._mailbox.open(INBOX)[:2] == self._state.cursors().get(INBOX, ())[:2]:
            self._mailbox.wait(seconds)

    def review(self, move: bool) -> int:
        """Show, or move, the spam among the unread mail in the inbox. Returns how much it is."""
        self._mailbox.folders()
        end, found = self._mailbox.open(INBOX, move and not self._dry), 0
        unread = self._mailbox.uids(1, end.next_uid, "UNSEEN", most=MOST_REVIEWED)
        if len(unread) == MOST_REVIEWED:
            self._tell(f"looking at the newest {MOST_REVIEWED:,} unread messages")
        for letter in self._mailbox.letters(unread):
            record = self._state.find(letter.digest)
            if record and record.state != State.KEPT:
                if move and (record.validity, record.uid) == (end.validity, letter.uid):
                    self._finish(letter, record)
            elif self._may_move(letter) and (verdict := self._scan(letter, stored=True)).spam:
                found += 1
                self._junk(letter, end.validity, verdict, move)
        return found

    def _open(self, folder: str, role: Role) -> Cursor:
        return self._mailbox.open(folder, role != "junk" and not self._dry)

    def _reopen(self, folder: str, role: Role, cursor: Cursor) -> None:
        if self._open(folder, role).validity != cursor.validity:
            raise IMAPClientAbortError(f"{folder} was renumbered")

    def _catch_up(self, folder: str, role: Role, cursor: Cursor | None) -> None:
        end, most = self._open(folder, role), None
        if cursor is None or cursor.validity != end.validity:
            renumbered = end.next_uid if cursor or role == "junk" else 0
            cursor, most = Cursor(end.validity, 1, renumbered), MOST_REREAD
        elif cursor.next_uid == end.next_uid:
            return
        self._opened_at = time.monotonic()
        uids = self._mailbox.uids(cursor.next_uid, end.next_uid, most=most)
        for letter in self._mailbox.letters(uids):
            self._met(letter, folder, role, cursor)
            self._state.save(cursors={folder: cursor._replace(next_uid=letter.uid + 1)})
        self._state.save(cursors={folder: cursor._replace(next_uid=end.next_uid)})

    def _try_again(self, folder: str, role: Role, cursor: Cursor) -> None:
        refusals, here = self._mailbox.troubles.refusals, (folder, cursor.validity)
        due = [place for place, tries in refusals.items() if place[:2] == here and tries < _TRIES]
        if due and self._open(folder, role).validity == cursor.validity:
            before = {place: refusals[place] for place in due}
            for letter in self._mailbox.letters(place[2] for place in due):
                self._met(letter, folder, role, cursor._replace(next_uid=letter.uid))
            for place in due:
                if refusals[place] == before[place]:  # it came, or it has gone
                    del refusals[place]

    def _met(self, letter: Letter, folder: str, role: Role, cursor: Cursor) -> None:
        if role == "junk":
            self._met_in_junk(letter, folder, cursor)
        else:
            self._met_outside(letter, folder, role, cursor)

    def _met_in_junk(self, letter: Letter, folder: str, cursor: Cursor) -> None:
        record = self._state.find(letter.digest)
        if record and record.state == State.MOVING:
            self._state.save([record._replace(state=State.FILED)])
        elif letter.deleted or (record and record.state in _IN_JUNK):
            return
        elif letter.uid < cursor.renumbered:  # nobody has just put it here
            self._state.save([record or letter.record(State.JUNK)])
        else:
            corrected = record is not None and record.state == State.RESCUED
            filtered = letter.tagged or letter.ours
            if corrected or (not filtered and (record or self._was_moved(letter, folder, cursor))):
                self._learn(letter, spam=True)
            self._state.save([letter.record(State.JUNK)])
            self._just_junked.add(letter.digest)

    def _was_moved(self, letter: Letter, folder: str, cursor: Cursor) -> bool:
        """For mail in Junk that we never met elsewhere. Most of that is the provider's filing."""
        arrivals, slipped = [self._mailbox.last_arrival(cursor.next_uid)], False
        known, end = self._state.cursors().get(INBOX), self._mailbox.open(INBOX)
        if known and known.validity == end.validity:
            arrivals.append(self._mailbox.last_arrival(known.next_uid))
            there = self._mailbox.uids(known.next_uid, end.next_uid, "UNDELETED")
            slipped = len(there) < end.next_uid - known.next_uid
        self._reopen(folder, "junk", cursor)
        # Either it was in the account when we last looked, or it has been read and some mail went
        # through the inbox while we were away.
        older = any(letter.arrived + _DELIVERY_SECONDS < each <= time.time() for each in arrivals)
        return older or (letter.seen and slipped)

    def _met_outside(self, letter: Letter, folder: str, role: Role, cursor: Cursor) -> None:
        record = self._state.find(letter.digest)
        renumbered = letter.uid < cursor.renumbered
        place = (cursor.validity, letter.uid)
        if record and folder == INBOX and (record.validity, record.uid) == place:
            self._finish(letter, record)
        elif letter.deleted or (record and (renumbered or record.state not in _IN_JUNK)):
            return
        elif (letter.ours or record) and self._has_left_junk(letter, folder, role, cursor):
            self._learn(letter, spam=False)
            if not self._dry:
                self._mailbox.mark(letter.uid, junk=False)
            self._state.save([letter.record(State.RESCUED)])
        elif (
            folder == INBOX
            and not (renumbered and self._state.states_of(letter.key))
            and self._may_move(letter)
            and (verdict := self._scan(letter)).spam
        ):
            self._junk(letter, cursor.validity, verdict, move=True)
        else:
            self._state.save([record or letter.record(State.KEPT)])

    def _has_left_junk(self, letter: Letter, folder: str, role: Role, cursor: Cursor) -> bool:
        """A label, Sieve's `:copy` or a second delivery only looks like a rescue."""

        def held() -> bool:
            return any(self._mailbox.holds(junk, letter) for junk in self._junks)

        if (still := held()) and letter.digest not in self._just_junked:
            time.sleep(max(0, self._opened_at + _MOVE_SECONDS - time.monotonic()))
            still = held()
        self._reopen(folder, role, cursor)
        return not still

    def _may_move(self, letter: Letter) -> bool:
        if letter.seen or letter.deleted or letter.marked_not_junk or letter.ours:
            return False
        return State.RESCUED not in self._state.states_of(letter.key)

    def _scan(self, letter: Letter, stored: bool = False) -> Verdict:
        self._follower.follow(self._pipeline, self._store, only=())
        most = self._pipeline.config.limits.message_size
        raw = letter.raw if stored else self._mailbox.whole(letter, most)
        verdict = self._scans.verdict(self._pipeline, raw, stored)
        self._traffic.save(self._store)
        if verdict.unscanned:
            self._say(f"left unscanned ({verdict.unscanned})", letter)
        return verdict

    def _junk(self, letter: Letter, validity: int, verdict: Verdict, move: bool) -> None:
        done = move and not self._dry
        if done:
            record = Record(letter.digest, letter.key, State.MOVING, validity, letter.uid)
            self._state.save([record])
            self._finish(letter, record)
            self._just_junked.add(letter.digest)
        score = f"{verdict.score:.1f}/{verdict.threshold:.1f}"
        self._say(f"{'moved' if done else 'would move'} to {self._mailbox.junk} ({score})", letter)

    def _finish(self, letter: Letter, record: Record) -> None:
        """Take a recorded move on from wherever it stopped."""
        if self._dry:
            return
        gone = False
        if record.state == State.MOVING:
            if letter.deleted:  # by the user, since we delete only what is filed
                return
            self._mailbox.mark(letter.uid, junk=True)
            gone = self._mailbox.put_in_junk(letter.uid)
            self._state.save([record._replace(state=State.FILED)])
        if not gone:
            self._mailbox.remove(letter.uid)

    def _learn(self, letter: Letter, spam: bool) -> None:
        if self._teacher.teach(letter.raw, spam, SITE, "imap").outcome == "learned":
            label = "spam" if spam else "ham"
            self._say(f"{'would learn' if self._dry else 'learned'} as {label}", letter)

    def _say(self, what: str, letter: Letter) -> None:
        message = Message(letter.raw)
        author, subject = message.header("from")[:80], message.header("subject")[:80]
        self._tell(printable(f"{what}: {author}: {subject}"))
