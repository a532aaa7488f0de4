"""What a user can do on their page. Each act touches their own mailbox alone."""

import logging
import time
from collections.abc import Mapping

from ..errors import MailsiftError
from ..learning.own_lists import NoSenderError, TooWideError, put_on_list
from ..learning.teacher import Teacher
from ..pipeline import Pipeline
from ..recall.agent import mailboxes_of
from ..recall.recalls import release
from ..store import lessons, people, traces
from ..store.database import Store
from ..store.mailboxes import Received, mail_of
from .items import item_of

log = logging.getLogger(__name__)

SHOWN_DAYS = 31
OUTCOMES = (
    "moved", "taught", "overruled", "allowed", "blocked", "removed", "undone", "saved",
    "gone", "banned", "no_sender", "too_wide", "full",
)  # fmt: skip


def recent_mail(store: Store, user: str) -> list[Received]:
    return mail_of(store, user, time.time() - SHOWN_DAYS * 86400)


def act(
    store: Store, pipeline: Pipeline, user: str, form: Mapping[str, str], languages: list[str]
) -> str:
    """Returns one of OUTCOMES."""
    if "rescue" in form:
        return _rescue(store, pipeline, user, form["rescue"])
    if "undo" in form:
        for lesson in lessons.of_owner(store, user):
            if str(lesson["id"]) == form["undo"]:
                Teacher(store, pipeline).undo(lesson["user"], lesson["key"])
                return "undone"
    elif "remove" in form:
        people.remove_entry(store, user, form["remove"])
        return "removed"
    elif form.get("list") in ("allow", "block"):
        try:
            put_on_list(
                store, pipeline.config, user, form.get("sender", ""), form["list"] == "allow"
            )
        except (NoSenderError, TooWideError, people.FullError) as error:
            return {NoSenderError: "no_sender", TooWideError: "too_wide"}.get(type(error), "full")
        return f"{form['list']}ed"
    elif form.get("digest") in people.FREQUENCIES and form.get("language") in languages:
        people.choose(store, user, digest=form["digest"], language=form["language"])
        return "saved"
    return "gone"


def _rescue(store: Store, pipeline: Pipeline, user: str, number: str) -> str:
    own = next((each for each in recent_mail(store, user) if str(each["id"]) == number), None)
    entry = own and traces.entry_numbered(store, own["id"])
    if not (own and entry):
        return "gone"
    if own["banned"]:
        return "banned"
    holds = True
    if trace := traces.trace_for(store, entry):
        receipt = Teacher(store, pipeline).teach_entry(entry, trace, False, user, "portal")
        holds = not receipt.spam
    if pipeline.config.recall and item_of(own).fate == "junk":
        try:
            if release(store, mailboxes_of(pipeline.config), pipeline.config, user, own):
                return "moved" if holds else "overruled"
        except MailsiftError as error:
            log.warning("cannot move a message of %s to their inbox: %s", user, error)
    return "taught" if holds else "overruled"
