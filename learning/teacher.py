"""Takes a lesson, from whichever source, and says what it changed."""

import time
from typing import Any, NamedTuple

import msgspec

from ..config.settings import parse_networks
from ..mail.addresses import mailbox_of
from ..mail.evidence import Evidence
from ..mail.forwarded import unwrap
from ..mail.reading import Reading, read
from ..mail.values import LONGEST_USER, Envelope, Trace, Verdict
from ..model.lessons import Layer, Taught, likeness_of
from ..model.near_duplicates import Wording
from ..pipeline import Pipeline
from ..policy.case import Case
from ..policy.tracing import case_in, vector_in
from ..policy.users import Addressee, Audience, mailboxes_in, user_named, users_in
from ..store import aliases, effects, lessons
from ..store.copies import copies_of
from ..store.database import Store
from ..store.engine import Row
from ..store.journal import evidence_of, latest_entry
from ..store.serialise import address_of, as_json, envelope_json, message_key, pack
from . import caveats
from .audiences import audience_for, audience_in
from .effects import LayerFitter, basis_of, fit_lacking, marked
from .follower import Follower
from .reach import Reach
from .traffic import Commonness

_LATEST = 2**62  # stands for the id of a lesson that is not stored yet


class Receipt(NamedTuple):
    outcome: str  # learned, known, forgotten, unknown, ignored, or queued for a shared store
    before: float = 0.0  # the message's score for that user, as `check` gives it
    after: float = 0.0
    caveat: str = ""  # what the lesson cannot do, in whole sentences
    spam: bool = False  # the message's verdict afterwards


class _Lesson(NamedTuple):
    owner: str
    spam: bool
    case: Case
    wording: Wording
    likeness: bytes
    audience: Audience  # the owner, as the message reached them
    columns: dict[str, Any]  # those of its row that say which message it is, and who gave it


class Teacher:
    """For one thread. Every method may raise StoreError."""

    def __init__(self, store: Store, pipeline: Pipeline) -> None:
        self._store, self._served = store, pipeline
        # One of its own, since it tries each lesson out before it is stored.
        self._pipeline = Pipeline(pipeline.config, pipeline.model, pipeline, pipeline.threshold)
        self._follower, self._commonness = Follower(prompt=True), Commonness()
        self._reach = Reach(pipeline.config)

    @staticmethod
    def reusing(last: "Teacher | None", store: Store, pipeline: Pipeline) -> "Teacher":
        """The last one if it still serves, since it remembers the lessons that it has read."""
        if last and (last._store, last._served) == (store, pipeline):
            return last
        return Teacher(store, pipeline)

    def teach(
        self,
        raw: bytes,
        spam: bool | None,
        user: str,
        source: str,
        envelope: Envelope | None = None,
        evidence: Evidence | None = None,
    ) -> Receipt:
        """Learn the message as spam or ham, or with None forget it. The admin's `user` is "".

        A stored copy comes without an envelope, and its evidence is the journal's or its headers'.
        It may be a report, which stands for the messages in it. The receipt is then that of the
        first one that was news.
        """
        if envelope is not None:  # straight from its sender, so nobody has wrapped it
            return self._teach(raw, spam, user, source, envelope, evidence)
        trusted = parse_networks(self._pipeline.config.trusted_networks)

        def looks_like_spam(inner: bytes) -> bool:
            return self._served.judge(inner).spam

        meant = unwrap(raw, spam is True, trusted, looks_like_spam)
        receipts = [self._teach(each, spam, user, source, None, evidence) for each in meant]
        if not spam:  # take back what the same message taught as spam
            for each in unwrap(raw, True, trusted, lambda _: True):
                if each not in meant:
                    receipts.append(self._teach(each, None, user, source, None, None))
        news = "forgotten" if spam is None else "learned"
        return next((each for each in receipts if each.outcome == news), receipts[0])

    def _teach(
        self,
        raw: bytes,
        spam: bool | None,
        user: str,
        source: str,
        envelope: Envelope | None,
        evidence: Evidence | None,
    ) -> Receipt:
        pipeline, store = self._pipeline, self._store
        config, user = pipeline.config, user.strip().lower()
        reading = read(raw, envelope or Envelope(), config)
        key = message_key(reading.message)
        queued = Receipt("queued") if config.store and not store.shared else None
        if len(user) > LONGEST_USER:
            return Receipt("ignored")
        owner = user_named(user, reading.message)
        if spam is None:
            names = {user, *self._earlier(user, owner, key)}
            found = [lessons.forget_lesson(store, name, key, bool(config.store)) for name in names]
            return queued or Receipt("forgotten" if any(found) else "unknown")
        if envelope is None:
            evidence = evidence or evidence_of(store, key) or reading.evidence
        if reading.is_test_spam or not raw.strip():
            return Receipt("ignored")

        envelope = envelope or Envelope()
        to_user = envelope._replace(recipients=(owner,) if owner else ())
        self._follow(())
        examined = pipeline.examine(raw, to_user, evidence=evidence)
        if examined is None or examined.case.is_notice:
            return Receipt("ignored")
        self._note_alias(owner, key, reading, source)
        earlier, case, wording = self._earlier(user, owner, key), examined.case, examined.wording()
        columns = {
            "user": user,
            "key": key,
            "source": source,
            "author": reading.message.header("from")[:200],
            "subject": reading.subject[:200],
            "envelope": envelope_json(envelope),
            "evidence": as_json(evidence),
            "features": lessons.features_name(pipeline.model.features),
            "mail": pack(raw),
        }
        likeness = likeness_of(wording.sketch(examined.sample), case.author)
        audience = audience_for(owner, reading, pipeline.learned.aliases, store)
        lesson = _Lesson(owner, spam, case, wording, likeness, audience, columns)
        receipt = self._learn(lesson, earlier)
        return queued or receipt

    def teach_entry(self, entry: Row, trace: Trace, spam: bool, user: str, source: str) -> Receipt:
        """Learn a message of the journal by its trace, for a user or with "" for the site.

        A lesson of the user's own that it replaces is kept, so that `undo` can bring it back.
        """
        store, key = self._store, entry["key"]
        columns = {name: entry[name] for name in ("key", "author", "subject", "envelope")}
        columns |= {"user": user, "source": source, "evidence": entry["evidence"]}
        columns |= {"features": trace.features, "mail": pack(b""), "likeness": trace.likeness}
        earlier = self._earlier(user, user, key)
        columns["replaced"] = lessons.set_aside(store, earlier, key, source)
        case = case_in(trace, self._pipeline.model, entry["score"])
        wording = Wording(vector_in(trace), entry["subject"])
        if case.is_notice:
            return Receipt("ignored")
        audience = audience_in(store, entry, trace, user)
        lesson = _Lesson(user, spam, case, wording, trace.likeness, audience, columns)
        return self._learn(lesson, earlier)

    def undo(self, user: str, key: str) -> None:
        """Take a lesson back, and put the one that it replaced in force again."""
        pipeline = self._pipeline
        if lessons.restore_replaced(self._store, user, key):
            fit_lacking(self._store, pipeline.model, pipeline.config)
        else:
            lessons.forget_lesson(self._store, user, key, bool(pipeline.config.store))

    def _note_alias(self, owner: str, key: str, reading: Reading, source: str) -> None:
        """Without a delivery stage, only a copy in a mailbox shows where its address leads."""
        entry = latest_entry(self._store, key)
        own = source == "imap" or owner in mailboxes_in(reading.message, "delivered-to")
        if entry and own and "@" in owner and not copies_of(self._store, entry):
            sent_to = msgspec.json.decode(entry["recipients"])
            if len(sent_to) == 1:
                with self._store.writing() as db:
                    aliases.note(db, [(mailbox_of(sent_to[0]), owner)])

    def _follow(self, audience: Audience) -> None:
        self._follower.follow(self._pipeline, self._store, users_in(audience))

    def _earlier(self, user: str, owner: str, key: str) -> dict[str, bool]:
        """Brings the owner's lessons up to date, and gives their word on a message, by name."""
        self._follow((Addressee(owner),))
        names = dict.fromkeys((user, owner, owner.partition("@")[0]))
        basis = basis_of(self._pipeline.model.features)
        return dict(map(tuple, effects.on_message(self._store, basis, owner, key, names)))

    def _verdict(self, lesson: _Lesson) -> Verdict:
        """Under the lessons that the pipeline has by now."""
        hearing = self._pipeline.hearing(lesson.case, lesson.wording)
        return self._pipeline.verdict_of(hearing, lesson.audience)

    def _caveat(self, lesson: _Lesson, verdict: Verdict, spares_sender: bool) -> str:
        known, key = self._pipeline.learned.aliases, lesson.columns["key"]
        found = caveats.overruled(lesson.spam, verdict) or caveats.out_of_reach(
            self._store, known, key, lesson.owner, lesson.spam
        )
        return found or caveats.SPARES_SENDER * spares_sender

    def _learn(self, lesson: _Lesson, earlier: dict[str, bool]) -> Receipt:
        pipeline, store, model = self._pipeline, self._store, self._pipeline.model
        owner, spam, case, wording, likeness, audience, columns = lesson
        self._follow(audience)
        key, before = columns["key"], self._verdict(lesson)
        if [*earlier.values()] == [spam]:
            if pipeline.config.store:
                lessons.renew_lesson(store, next(iter(earlier)), key)
            return Receipt(
                "known",
                before.score,
                before.score,
                self._caveat(lesson, before, False),
                before.spam,
            )
        for name in earlier:
            lessons.forget_lesson(store, name, key, among_nodes=False)
            self._follow(audience)

        spares = spam and self._reach.spares(store, columns["user"], key, case.sender, wording)
        # Others may want a real sender's newsletter. So that it is one must not be a forger's word.
        quiet = spares and case.sender.bulk and (case.sender.vouched or case.evidence is None)
        effect = marked(owner, spam, likeness, spares, quiet)
        effect["mark"]["lesson"] = _LATEST
        taught = pipeline.learned.taught or Taught({}, Layer())
        self._commonness.refresh(store)
        layer = taught.layers.get(owner, Layer())
        fitter = LayerFitter.resuming(store, model, self._commonness, owner, layer)
        fitter.add(effect, wording.vector)
        taught = taught._replace(layers={**taught.layers, owner: fitter.layer})
        pipeline.learned = pipeline.learned._replace(taught=taught)
        after = self._verdict(lesson)
        caveat = self._caveat(lesson, after, spares)
        columns = columns | {
            "time": time.time(),
            "spam": spam,
            "address": address_of(case.sender),
            "score_before": before.score,
            "score_after": after.score,
            "caveat": caveat,
            "spares_sender": spares,
            "quiet": quiet,
            "wave": None,
            "vector": wording.vector.astype("<u4").tobytes(),
        }
        with store.writing() as db:
            effect["mark"]["lesson"] = number = lessons.save_lesson(db, columns)
            effects.save(db, number, basis_of(model.features), owner, effect.tobytes())
        return Receipt("learned", before.score, after.score, caveat, after.spam)
