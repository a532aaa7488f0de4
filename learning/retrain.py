"""Retraining and rollback. Each outcome that involved a model is recorded in the store."""

from collections.abc import Iterable
from typing import NamedTuple

from ..config.settings import Config
from ..errors import MailsiftError
from ..mail.values import Example
from ..model.file import (
    STARTER_PATH,
    MissingModelError,
    StaleModelError,
    dump_model,
    load_model,
    load_or_starter,
    previous_path,
)
from ..model.scorer import Model
from ..store.database import Store, store_exists
from ..store.history import Entry, entries, record, seconds_since_last
from ..store.journal import names_several_people
from ..store.lessons import lessons_after, revision
from ..store.samples import add_samples
from .effects import refit_layers
from .filing import follow_folders
from .fingerprints import basis_of, digest_of
from .model_versions import BusyError, Models, changing_model
from .sampler import packed

LESSONS_AFTER_ROLLBACK = 20  # with fewer, a retrain would make much the same model again
DAYS_AFTER_ROLLBACK = 7  # for the folders to be put right, where they are followed

_INSTALLED = ("trained", "retrained", "rebuilt")
_TOO_LITTLE = (
    "Too little mail is kept to retrain on: give `mailsift train` some, or set training.mailboxes."
)


class Outcome(NamedTuple):
    event: str  # retrained, refused, rebuilt or skipped
    message: str
    ham: int = 0
    spam: int = 0
    lessons: int = 0
    left_out: int = 0
    cost: float | None = None
    cost_before: float | None = None


def retrain(config: Config, folders: bool = True) -> Outcome:
    """Take in what has changed in the `folders`, and refit."""
    if not (config.training.mailboxes or store_exists(config.store_place)):
        load_or_starter(config)  # a lost model that cannot be rebuilt is an error
        return Outcome("skipped", _TOO_LITTLE)
    with Store(config.store_place) as store:
        if folders and config.training.mailboxes:
            follow_folders(store, config)
        return refit(store, config)


def refit(store: Store, config: Config, mail: Iterable[Example] = ()) -> Outcome:
    """Add newly labelled mail to the sample, and put a model of sample and lessons to the gate."""
    if samples := [packed(example, number) for number, example in enumerate(mail)]:
        add_samples(store, samples)
    try:
        with changing_model(config, wait=False) as models:
            return _refit(store, config, models)
    except BusyError as error:
        return Outcome("skipped", str(error))


def roll_back(config: Config, to_starter: bool = False) -> Model:
    """Put the model before this one in force, or the starter model, and return it."""
    # Looking must not make a folder.
    if to_starter or config.store or config.model_path.parent.exists():
        with changing_model(config, wait=True) as models:
            if model := load_model(STARTER_PATH) if to_starter else models.previous():
                models.install(dump_model(model))
                return model
    where = "in the shared store" if config.store else f"({previous_path(config.model_path)})"
    raise MailsiftError(f"there is no earlier model to bring back {where}")


def record_rollback(config: Config, model: Model) -> None:
    with Store(config.store_place) as store:
        note = "back to the " + ("starter model" if model.starter else f"model of {model.created}")
        entry = Entry("rolled back", model.ham, model.spam, note, last_lesson=revision(store)[1])
        record(store, entry._replace(digest=digest_of(model)))
        refit_layers(store, model, config)


def _many(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _reason_to_wait(store: Store, config: Config, history: list[Entry], basis: str) -> str:
    if history and history[0].event == "rolled back":
        missing = LESSONS_AFTER_ROLLBACK - lessons_after(store, history[0].last_lesson)
        days = DAYS_AFTER_ROLLBACK - seconds_since_last(store) / 86400
        waits = f"The model was rolled back: retraining waits for {_many(missing, 'more lesson')}"
        if missing > 0 and not config.training.mailboxes:
            return f"{waits}."
        if missing > 0 and days > 0:
            return f"{waits}, or for {days:.1f} days."
    if history and history[0].basis == basis:
        return "Nothing is new since the last training."
    return ""


def _refit(store: Store, config: Config, models: Models) -> Outcome:
    current, fault = None, None
    try:
        current = models.current()
    except StaleModelError as error:
        fault = error
    history, last = entries(store), revision(store)[1]
    basis = basis_of(store, config, last)
    # As when `model` names a new place: the starter serves, though the last run gave a model.
    displaced = current and current.starter and history and history[0].event in _INSTALLED
    if current and not displaced and (reason := _reason_to_wait(store, config, history, basis)):
        return Outcome("skipped", reason)

    # scikit-learn is imported only when there is work for it.
    from ..model.training.fit import LEAST_OF_A_CLASS
    from .candidate import fit_candidate
    from .gate import try_out
    from .material import combine, read_lessons, read_samples

    mail = combine(read_samples(store, config), read_lessons(store, config, last))
    from_scratch = next((each.from_scratch for each in history if each.event == "trained"), False)
    lessons = int(mail.corpus.taught.sum())
    samples = len(mail.keys) - lessons
    # A model of lessons alone would forget the mail that the one in force was trained on.
    forgets = not samples and current and len(current.held_out.scores)
    if forgets or not mail.keys or (from_scratch and min(mail.corpus.classes()) < LEAST_OF_A_CLASS):
        if fault:
            raise MailsiftError(f"{fault}. {_TOO_LITTLE}")
        return Outcome("skipped", _TOO_LITTLE)

    candidate = fit_candidate(mail, config, from_scratch, names_several_people(store))
    model, used = candidate.model, f"{_many(samples, 'sample')} and {_many(lessons, 'lesson')}"
    cause = (
        "as the model was missing" if isinstance(fault, MissingModelError) else "for new features"
    )
    entry = Entry("rebuilt", model.ham, model.spam, f"Rebuilt from {used}, {cause}.")
    if current:
        trial = try_out(model, current, [candidate.counted], config)
        event, note = "retrained", f"Retrained on {used}."
        if objection := candidate.objection or trial.objection:
            event, note = "refused", f"The model of {used} was refused: {objection}."
        entry = Entry(event, model.ham, model.spam, note, trial.after.cost, trial.before.cost)
    entry = entry._replace(note=f"{entry.note} {candidate.warning()}".strip())
    if entry.event != "refused":
        models.install(dump_model(model))
        entry = entry._replace(digest=digest_of(model))
    record(store, entry._replace(basis=basis, last_lesson=last, from_scratch=from_scratch))
    if entry.event != "refused":
        refit_layers(store, model, config)
    counts = model.ham, model.spam, lessons, len(candidate.doubted.keys)
    return Outcome(entry.event, entry.note, *counts, entry.cost, entry.cost_before)
