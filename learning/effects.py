"""Works out what each lesson does, and keeps that in the store for every worker to read."""

import logging
import zlib
from collections import deque
from collections.abc import Iterable

import numpy as np

from ..config.settings import Config, Features
from ..features.extract import sample_from
from ..features.groups import Slots, vectorise
from ..mail.reading import read
from ..model.authors import author_of, hashed
from ..model.lessons import EFFECT, EFFECT_VERSION, Layer, likeness_of, mark_from
from ..model.near_duplicates import Records, Wording
from ..model.scorer import Model
from ..policy.users import user_named
from ..store import effects, lessons
from ..store.database import Store
from ..store.engine import Row
from ..store.serialise import DamagedError
from .traffic import Commonness

log = logging.getLogger(__name__)

_LAST_REPORTS = 40  # lessons, in which a feature that comes again counts for more


def basis_of(features: Features) -> int:
    return zlib.crc32(f"{EFFECT_VERSION} {lessons.features_name(features)}".encode())


def as_records(rows: Iterable[bytes]) -> Records:
    return np.frombuffer(b"".join(rows), EFFECT)


def marked(owner: str, spam: bool, likeness: bytes, spares_sender: bool, quiet: bool) -> Records:
    """One effect, as yet without its lesson's id, its score and its step."""
    effect = np.zeros(1, EFFECT)
    effect["mark"] = mark_from(likeness)
    effect["mark"]["owner"], effect["mark"]["spam"] = hashed(owner), spam
    effect["mark"]["quiet"] = quiet
    if spares_sender:
        effect["mark"]["vouched"] = effect["mark"]["domain"] = 0
        effect["mark"]["strict"] = True
    return effect


class LayerFitter:
    """Adds lessons to one owner's layer, in the order in which they were given."""

    def __init__(self, model: Model, commonness: Commonness, layer: Layer, last: list[Row]) -> None:
        """`last` are the latest lessons in that layer, with their vectors."""
        self._model, self._commonness, self.layer = model, commonness, layer
        self._last: deque[tuple[bool, Slots]] = deque(_vectors(last, model), _LAST_REPORTS)

    @staticmethod
    def resuming(
        store: Store, model: Model, commonness: Commonness, owner: str, layer: Layer
    ) -> "LayerFitter":
        own = effects.of_owner(basis_of(model.features), owner)
        return LayerFitter(
            model, commonness, layer, effects.with_vectors(store, own, _LAST_REPORTS)
        )

    def add(self, effect: Records, vector: Slots) -> None:
        """Fills in the effect's score and step."""
        from ..model.training.step import step_for  # which only the process that teaches needs

        spam, seen = bool(effect["mark"]["spam"][0]), self._commonness
        reported = [other for was_spam, other in self._last if was_spam]
        effect["slots"] = effect["points"] = 0
        if not effect["mark"]["strict"][0]:  # or it would move what the sender's good mail has too
            slots, points = step_for(
                vector, spam, self._model, self.layer, reported, seen.of(vector), seen.messages
            )
            effect["slots"][0, : len(slots)], effect["points"][0, : len(slots)] = slots, points
        effect["mark"]["score"] = self._model.score(vector)
        self._last.append((spam, vector))
        self.layer = self.layer.plus(effect)


def _vectors(rows: list[Row], model: Model) -> list[tuple[bool, Slots]]:
    name = lessons.features_name(model.features)
    return [
        (bool(as_records([effect])["mark"]["spam"][0]), np.frombuffer(vector, "<u4"))
        for effect, made_with, vector in rows
        if made_with == name
    ]


def _studied(row: Row, model: Model, config: Config) -> tuple[str, bytes, Slots | None]:
    """A lesson's owner, likeness and vector. One without a body has none under other features."""
    if row["likeness"]:
        usable = row["features"] == lessons.features_name(model.features)
        return row["user"], row["likeness"], np.frombuffer(row["vector"], "<u4") if usable else None
    example = lessons.example_of(row)
    reading = read(example.raw, example.envelope, config).given(example.evidence)
    vector = vectorise(sample := sample_from(reading, model.features))
    likeness = likeness_of(Wording(vector, reading.subject).sketch(sample), author_of(reading))
    return user_named(row["user"], reading.message), likeness, vector


def fit_lacking(store: Store, model: Model, config: Config) -> None:
    """Give an effect to each lesson that has none under this model's features."""
    basis, commonness = basis_of(model.features), Commonness()
    fitters: dict[str, LayerFitter] = {}
    for number in effects.lacking(store, basis):
        commonness.refresh(store)
        try:
            if (row := lessons.lesson_numbered(store, number)) is None:
                continue
            owner, likeness, vector = _studied(row, model, config)
        except DamagedError:
            log.warning("lesson %d is damaged, and has no effect", number)
            with store.writing() as db:
                effects.save(db, number, basis, "(damaged)", np.zeros(1, EFFECT).tobytes())
            continue
        if owner not in fitters:
            own = effects.of_owner(basis, owner)
            layer = Layer().plus(
                as_records(effects.between(store, own, 0, effects.revision(store, own)[1]))
            )
            fitters = {owner: LayerFitter.resuming(store, model, commonness, owner, layer)}
        effect = marked(owner, bool(row["spam"]), likeness, row["spares_sender"], row["quiet"])
        effect["mark"]["lesson"] = number
        if vector is not None:
            fitters[owner].add(effect, vector)
        with store.writing() as db:
            if vector is not None:
                lessons.replace_vector(db, number, model.features, vector.astype("<u4").tobytes())
            effects.save(db, number, basis, owner, effect.tobytes())


def refit_layers(store: Store, model: Model, config: Config) -> None:
    """Fit every layer anew on top of a new model, which may have learned much of it by now."""
    basis, commonness = basis_of(model.features), Commonness()
    effects.drop_all_but(store, basis)
    fit_lacking(store, model, config)
    commonness.refresh(store)
    name = lessons.features_name(model.features)
    for owner, (count, _) in effects.revisions(store, basis).items():
        fitter, fitted = LayerFitter(model, commonness, Layer(), []), []
        for stored, made_with, vector in effects.with_vectors(
            store, effects.of_owner(basis, owner), count
        ):
            fitted.append(effect := as_records([stored]).copy())
            if made_with == name:
                fitter.add(effect, np.frombuffer(vector, "<u4"))
        with store.writing() as db:
            for effect in fitted:
                effects.save(db, int(effect["mark"]["lesson"][0]), basis, owner, effect.tobytes())
