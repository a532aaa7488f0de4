"""Lessons in the store: one for each user and message, the latest word standing."""

import sqlite3
from collections.abc import Sequence

import msgspec
import numpy as np

from ..config import Config, Features
from ..features.extract import read, sample_from
from ..features.groups import FEATURE_VERSION, Slots, vectorise
from ..model.lessons import Lesson
from .database import Store
from .kept import envelope_from, evidence_from, unpack

MOST_OF_A_USER = 2000  # the oldest beyond this are dropped


def features_name(features: Features) -> str:
    """Stored vectors serve only under the features that they were made with."""
    return f"{FEATURE_VERSION} {msgspec.json.encode(features).decode()}"


def vector_of(row: sqlite3.Row, features: Features, config: Config) -> Slots:
    """A lesson's features, made anew from its mail."""
    reading = read(unpack(row["mail"]), envelope_from(row["envelope"]), config)
    return vectorise(sample_from(reading, evidence_from(row["evidence"]), features))


def revision(store: Store) -> tuple[int, int]:
    """Changes whenever a lesson is given, changed or forgotten."""
    count, last = store.rows("SELECT count(*), coalesce(max(id), 0) FROM lessons")[0]
    return count, last


def load_lessons(
    store: Store, features: Features, config: Config, known: Sequence[Lesson] = ()
) -> list[Lesson]:
    """All lessons, oldest first. `known` are some that were loaded under the same features."""
    vectors = {lesson.key: lesson.vector for lesson in known}
    lessons, name = [], features_name(features)
    for number, user, key, spam in store.rows(
        "SELECT id, user, key, spam FROM lessons ORDER BY id"
    ):
        if key not in vectors:
            for row in store.rows("SELECT features, vector FROM lessons WHERE id = ?", number):
                if row["features"] == name:
                    vectors[key] = np.frombuffer(row["vector"], "<u4")
                    continue
                for whole in store.rows("SELECT * FROM lessons WHERE id = ?", number):
                    vectors[key] = vector_of(whole, features, config)
        if key in vectors:  # unless it was forgotten just now
            lessons.append(Lesson(user, key, bool(spam), vectors[key]))
    return lessons


def save_lesson(store: Store, columns: dict[str, object]) -> None:
    """Put this lesson in place of any that the user gave on the same message."""
    marks = ", ".join(f":{name}" for name in columns)
    with store.writing() as db:
        db.execute(
            f"INSERT OR REPLACE INTO lessons ({', '.join(columns)}) VALUES ({marks})", columns
        )
        db.execute(
            "DELETE FROM lessons WHERE id IN"
            " (SELECT id FROM lessons WHERE user = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
            (columns["user"], MOST_OF_A_USER),
        )


def forget_lesson(store: Store, user: str, key: str) -> bool:
    with store.writing() as db:
        return (
            db.execute("DELETE FROM lessons WHERE user = ? AND key = ?", (user, key)).rowcount > 0
        )
