"""Puts waves on record, for the admin and for recall.

Verdicts do not wait for this: each scan counts the reports on its message for itself.
"""

import time
from collections.abc import Iterator

import numpy as np

from ..config.settings import Recall
from ..model.authors import Author
from ..model.lessons import MARK, SITE, likeness_in, mark_from
from ..model.near_duplicates import Records, Wording
from ..pipeline import Pipeline
from ..store import effects, incidents, lessons
from ..store.database import Store, marks
from ..store.engine import Row
from ..store.journal import latest_entry, likenesses_since
from .effects import as_records, basis_of, fit_lacking
from .follower import Follower

_DAY = 86400
_AT_ONCE = 50  # reports
_MOST_REPORTS = 40  # of one wave, with which mail is compared
_ADMINS_SOURCES = ("learn", "dashboard", "spamc", "rspamc")  # a mail client's user is no admin


def note_waves(store: Store, pipeline: Pipeline, follower: Follower) -> None:
    """Looks at some of the reports that are new."""
    query = f"SELECT * FROM lessons WHERE wave IS NULL ORDER BY id LIMIT {_AT_ONCE}"
    if not (reports := store.rows(query)):
        return
    follower.follow(pipeline, store, only=())
    waves = set()
    for report in reports:
        fellows = _fellows(store, pipeline, report)
        with store.writing() as db:
            joined = f"SELECT max(wave) FROM lessons WHERE id IN ({marks(fellows)}) AND quiet = 0"
            number = db.execute(joined, fellows).fetchall()[0][0] if fellows else 0
            if fellows:
                number = number or incidents.open_incident(db, "wave", report["subject"])
                # With every report, since it may show more of the campaign.
                task = "UPDATE incidents SET task = 'recall', due = ?, node = NULL WHERE id = ?"
                if pipeline.config.recall and not pipeline.config.actions.shadow:
                    db.execute(task, (time.time(), number))
            ids = fellows or [report["id"]]
            db.execute(
                f"UPDATE lessons SET wave = ? WHERE id IN ({marks(ids)})", [number or 0, *ids]
            )
        waves.add(number)
    for wave in filter(None, waves):
        incidents.change(store, wave, messages=sum(1 for _ in entries_of(store, pipeline, wave)))


def _fellows(store: Store, pipeline: Pipeline, report: Row) -> list[int]:
    """The reports that make a wave with this one, if they do."""
    taught, since = pipeline.learned.taught, since_of(pipeline)
    if not (taught and report["spam"]) or report["quiet"] or report["time"] < since:
        return []
    wording = Wording(np.frombuffer(report["vector"], "<u4"), report["subject"])
    bearing = taught.on(wording, Author(), pipeline.learned.aliases.person)
    if report["user"] == SITE:
        # The admin also teaches old mail, by the folder.
        entry = latest_entry(store, report["key"])
        recent = entry["time"] > since if entry else lessons.arrival_of(report) > since
        if not (recent and report["source"] in _ADMINS_SOURCES):
            return []
    elif not bearing.is_wave:
        return []
    return sorted({report["id"], *bearing.reports[-500:]})


def since_of(pipeline: Pipeline) -> float:
    return time.time() - (pipeline.config.recall or Recall()).days * _DAY


def reports_in(store: Store, pipeline: Pipeline, wave: int) -> list[tuple[bytes, Wording]]:
    """The likeness and the wording of its first reports."""
    fit_lacking(store, pipeline.model, pipeline.config)
    rows = effects.of_wave(store, basis_of(pipeline.model.features), wave, _MOST_REPORTS)
    return [
        (likeness_in(as_records([effect])), Wording(np.frombuffer(vector, "<u4"), subject))
        for effect, vector, subject in rows
    ]


def entries_of(store: Store, pipeline: Pipeline, wave: int) -> Iterator[Row]:
    wordings = [wording for _, wording in reports_in(store, pipeline, wave)]
    return entries_like(store, wordings, since_of(pipeline))


def entries_like(store: Store, wordings: list[Wording], since: float) -> Iterator[Row]:
    """The journal's entries that say what any of these does, the latest first."""
    for page in likenesses_since(store, since) if wordings else ():
        sketches: Records = np.concatenate([mark_from(row["likeness"]) for row in page], dtype=MARK)
        alike = np.concatenate([wording.is_like(sketches) for wording in wordings])
        yield from (page[row] for row in np.unique(alike).tolist())


def call_off(store: Store, wave: int, among_nodes: bool) -> None:
    """Its reports hold for their own users alone from now on, and the admin's are taken back."""
    for (key,) in store.rows("SELECT key FROM lessons WHERE wave = ? AND user = ''", wave):
        lessons.forget_lesson(store, SITE, key, among_nodes)
    with store.writing() as db:
        db.execute("UPDATE lessons SET quiet = 1 WHERE wave = ?", [wave])
        db.execute(
            "DELETE FROM effects WHERE lesson IN (SELECT id FROM lessons WHERE wave = ?)", [wave]
        )
        db.execute("UPDATE incidents SET undone = 1, task = '', node = NULL WHERE id = ?", [wave])
