"""Takes a lesson, from whichever source, and says what it changed."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..config.settings import parse_networks
from ..features.extract import sample_from
from ..features.groups import Slots, vectorise
from ..mail.evidence import Evidence
from ..mail.forwarded import unwrap
from ..mail.reading import read
from ..mail.values import LONGEST_USER, Envelope, Trace, total_points
from ..model.authors import Author, author_of
from ..model.lessons import MARK, Layer, Taught, likeness_of
from ..model.packing import unpacked
from ..pipeline import Pipeline
from ..policy.users import user_named
from ..store import effects
from ..store.database import Store
from ..store.engine import Row
from ..store.journal import evidence_of
from ..store.lessons import features_name, forget_lesson, renew_lesson, save_lesson
from ..store.serialise import as_json, envelope_json, message_key, pack
from .effects import LayerFitter, basis_of, marked
from .follower import Follower
from .traffic import Commonness

_LATEST = 2**62  # stands for the id of a lesson that is not stored yet


class Receipt(NamedTuple):
    outcome: str  # learned, known, forgotten, unknown, ignored, or queued for a shared store
    before: float = 0.0  # the message's score for that user, as `check` gives it
    after: float = 0.0


class _Lesson(NamedTuple):
    owner: str
    spam: bool
    likeness: bytes
    vector: Slots
    columns: dict[str, Any]  # those of its row that say which message it is, and who gave it


class Teacher:
    """For one thread. Every method may raise StoreError."""

    def __init__(self, store: Store, pipeline: Pipeline) -> None:
        self._store, self._served = store, pipeline
        # One of its own, since it tries each lesson out before it is stored.
        self._pipeline = Pipeline(pipeline.config, pipeline.model, pipeline, pipeline.threshold)
        self._follower, self._commonness = Follower(), Commonness()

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
        config, model, store = self._pipeline.config, self._pipeline.model, self._store
        user = user.strip().lower()
        reading = read(raw, envelope or Envelope(), config)
        key = message_key(reading.message)
        queued = Receipt("queued") if config.store and not store.shared else None
        if len(user) > LONGEST_USER:
            return Receipt("ignored")
        owner = user_named(user, reading.message)
        earlier = self._earlier(user, owner, key)
        if spam is None:
            found = [
                forget_lesson(store, name, key, bool(config.store)) for name in {user, *earlier}
            ]
            return queued or Receipt("forgotten" if any(found) else "unknown")
        if envelope is None:
            evidence = evidence or evidence_of(store, key) or reading.evidence
        sample = sample_from(reading := reading.given(evidence), model.features)
        if reading.is_test_spam or not raw.strip():
            return Receipt("ignored")

        envelope = envelope or Envelope()
        to_user = envelope._replace(recipients=(owner,) if owner else ())
        vector = vectorise(sample)
        columns = {
            "user": user,
            "key": key,
            "source": source,
            "author": reading.message.header("from")[:200],
            "subject": reading.subject[:200],
            "envelope": envelope_json(envelope),
            "evidence": as_json(evidence),
            "features": features_name(model.features),
            "mail": pack(raw),
        }
        likeness = likeness_of(sample, vector, author_of(reading))
        lesson = _Lesson(owner, spam, likeness, vector, columns)
        receipt = self._learn(
            lesson, earlier, lambda: self._pipeline.judge(raw, to_user, evidence=evidence).score
        )
        return queued or receipt

    def teach_entry(self, entry: Row, trace: Trace, spam: bool, user: str, source: str) -> Receipt:
        """Learn a message of the journal by its trace. `user` is one of the trace's, or "".

        The receipt's scores take lists, rules and correspondents as they were when it arrived.
        """
        pipeline, vector = self._pipeline, unpacked(trace.vector)
        mark = np.frombuffer(trace.likeness, MARK)[0]
        author = Author(*(int(mark[name]) for name in Author._fields))

        def score() -> float:
            if trace.rest is None:
                return float(entry["score"])
            untaught, taught = pipeline.model.score(vector) + trace.rest, pipeline.learned.taught
            threshold = pipeline.threshold_for(user)
            reasons = taught.reasons(vector, author, user, untaught, threshold) if taught else []
            return untaught + total_points(reasons)

        columns = {name: entry[name] for name in ("key", "author", "subject", "envelope")}
        columns |= {"user": user, "source": source, "evidence": entry["evidence"]}
        columns |= {"features": trace.features, "mail": pack(b""), "likeness": trace.likeness}
        lesson = _Lesson(user, spam, trace.likeness, vector, columns)
        return self._learn(lesson, self._earlier(user, user, entry["key"]), score)

    def _earlier(self, user: str, owner: str, key: str) -> dict[str, bool]:
        """Brings the owner's lessons up to date, and gives their word on a message, by name."""
        self._follower.follow(self._pipeline, self._store, only=owner)
        names = dict.fromkeys((user, owner, owner.partition("@")[0]))
        basis = basis_of(self._pipeline.model.features)
        return dict(map(tuple, effects.on_message(self._store, basis, owner, key, names)))

    def _learn(
        self, lesson: _Lesson, earlier: dict[str, bool], score: Callable[[], float]
    ) -> Receipt:
        """`score` gives the message's score under the lessons that the pipeline then has."""
        pipeline, store, model = self._pipeline, self._store, self._pipeline.model
        owner, spam, likeness, vector, columns = lesson
        before = score()
        if [*earlier.values()] == [spam]:
            if pipeline.config.store:
                renew_lesson(store, next(iter(earlier)), columns["key"])
            return Receipt("known", before, before)
        for name in earlier:
            forget_lesson(store, name, columns["key"], among_nodes=False)
            self._follower.follow(pipeline, store, only=owner)

        effect = marked(owner, spam, likeness)
        effect["mark"]["lesson"] = _LATEST
        taught = pipeline.learned.taught or Taught({}, Layer())
        self._commonness.refresh(store)
        layer = taught.layers.get(owner, Layer())
        fitter = LayerFitter.resuming(store, model, self._commonness, owner, layer)
        fitter.add(effect, vector)
        taught = taught._replace(layers={**taught.layers, owner: fitter.layer})
        pipeline.learned = pipeline.learned._replace(taught=taught)
        after = score()
        columns = columns | {
            "time": time.time(),
            "spam": spam,
            "score_before": before,
            "score_after": after,
            "vector": vector.astype("<u4").tobytes(),
        }
        with store.writing() as db:
            effect["mark"]["lesson"] = number = save_lesson(db, columns)
            effects.save(db, number, basis_of(model.features), owner, effect.tobytes())
        return Receipt("learned", before, after)
