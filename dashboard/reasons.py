"""Reasons as the pages show them: each with links to the lessons or the wave that it rests on."""

from collections.abc import Iterable
from typing import NamedTuple

from ..mail.values import Reason
from ..model.citing import cited_in
from ..store import overview
from ..store.database import Store


class Lead(NamedTuple):
    label: str
    address: str = ""  # there is none if the lesson has gone


class Told(NamedTuple):
    name: str
    points: float
    text: str
    leads: tuple[Lead, ...] = ()


def told(store: Store | None, reasons: Iterable[Reason]) -> list[Told]:
    """Without a store, they stay as they are."""
    if store is None:
        return [Told(each.name, each.points, each.text) for each in reasons]
    return [_told(store, each) for each in reasons]


def _told(store: Store, reason: Reason) -> Told:
    text, cited = cited_in(reason)
    waves = overview.waves_of(store, cited) if cited else {}
    if reason.name == "LESSONS":  # the sum of many small steps
        leads = [Lead("Lessons", "/lessons")]
    elif reason.name == "WAVE" and (wave := max(waves.values(), default=0)):
        leads = [Lead(f"Incident {wave}", f"/incidents/{wave}")]
    else:
        leads = [
            Lead(f"Lesson {number}", f"/lessons/{number}")
            if number in waves
            else Lead(f"Lesson {number} no longer stands.")
            for number in cited
        ]
    return Told(reason.name, reason.points, text, tuple(leads))
