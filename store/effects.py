"""What each lesson does to scores, as its owner's layer of the model holds it.

An effect is derived from its lesson, and goes with it. It serves only under the `basis` that it
was made with. A changed effect is a new row, so a count and the last id show every change.
"""

from collections.abc import Iterable
from typing import NamedTuple

from .database import Store
from .engine import Engine, Row

RECENT = 3000  # lessons, and up to a third more


class Selection(NamedTuple):
    where: str
    values: tuple[object, ...]


def of_all(basis: int) -> Selection:
    return Selection("basis = ?", (basis,))


def of_owner(basis: int, owner: str) -> Selection:
    return Selection("basis = ? AND owner = ?", (basis, owner))


def of_late(store: Store, basis: int) -> Selection:
    """Its start moves in steps, so that it mostly just grows."""
    last = store.rows("SELECT coalesce(max(id), 0) FROM lessons")[0][0]
    return Selection("basis = ? AND lesson > ?", (basis, last - last % (RECENT // 3) - RECENT))


def revision(store: Store, of: Selection) -> tuple[int, int]:
    query = f"SELECT count(*), coalesce(max(id), 0) FROM effects WHERE {of.where}"
    count, last = store.rows(query, *of.values)[0]
    return count, last


def revisions(store: Store, basis: int) -> dict[str, tuple[int, int]]:
    query = "SELECT owner, count(*), max(id) FROM effects WHERE basis = ? GROUP BY owner"
    return {owner: (count, last) for owner, count, last in store.rows(query, basis)}


def owners_of(store: Store, of: Selection) -> list[str]:
    query = f"SELECT DISTINCT owner FROM effects WHERE {of.where}"
    return [owner for (owner,) in store.rows(query, *of.values)]


def of_wave(store: Store, basis: int, wave: int, most: int) -> list[Row]:
    """The effect, the vector and the subject of its first reports."""
    joined = "lessons JOIN effects ON lesson = lessons.id WHERE wave = ? AND basis = ?"
    query = f"SELECT effect, vector, subject FROM {joined} ORDER BY lesson LIMIT {most}"
    return store.rows(query, wave, basis)


def owners_after(store: Store, basis: int, last: int) -> set[str]:
    rows = store.rows("SELECT owner, basis FROM effects WHERE id > ?", last)
    return {owner for owner, made_with in rows if made_with == basis}


def between(store: Store, of: Selection, after: int, last: int) -> list[bytes]:
    query = f"SELECT effect FROM effects WHERE {of.where} AND id > ? AND id <= ? ORDER BY id"
    return [row[0] for row in store.rows(query, *of.values, after, last)]


def with_vectors(store: Store, of: Selection, most: int) -> list[Row]:
    """The latest effects, each with its lesson's `features` and `vector`. The oldest is first."""
    latest = f"SELECT lesson, effect FROM effects WHERE {of.where} ORDER BY id DESC LIMIT {most}"
    joined = f"({latest}) AS latest JOIN lessons ON lessons.id = lesson"
    return store.rows(f"SELECT effect, features, vector FROM {joined} ORDER BY lesson", *of.values)


def on_message(store: Store, basis: int, owner: str, key: str, users: Iterable[str]) -> list[Row]:
    """The `user` and `spam` of the owner's lessons on a message, given under any of these names."""
    query = (
        "SELECT user, spam FROM lessons JOIN effects ON lesson = lessons.id"
        " WHERE user = ? AND key = ? AND basis = ? AND owner = ?"
    )
    return [row for user in users for row in store.rows(query, user, key, basis, owner)]


def lacking(store: Store, basis: int) -> list[int]:
    """The lessons that have no effect yet: those of an earlier release, or of another store."""
    if store.rows("SELECT count(*) FROM lessons")[0][0] == revision(store, of_all(basis))[0]:
        return []
    query = "SELECT id FROM lessons EXCEPT SELECT lesson FROM effects WHERE basis = ? ORDER BY 1"
    return [number for (number,) in store.rows(query, basis)]


def save(db: Engine, lesson: int, basis: int, owner: str, effect: bytes) -> None:
    """In place of any before it. Nothing is saved if the lesson has gone meanwhile."""
    db.execute("DELETE FROM effects WHERE basis = ? AND lesson = ?", (basis, lesson))
    db.execute(
        "INSERT INTO effects (lesson, basis, owner, effect) SELECT id, ?, ?, ? FROM lessons"
        " WHERE id = ?",
        (basis, owner, effect, lesson),
    )


def drop_all_but(store: Store, basis: int) -> None:
    with store.writing() as db:
        db.execute("DELETE FROM effects WHERE basis != ?", (basis,))
