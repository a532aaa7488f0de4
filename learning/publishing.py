"""Putting a model that someone has asked for in force: through the gate, and on record."""

import contextlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..config.settings import Config
from ..errors import MailsiftError
from ..files import write_atomically
from ..mail.values import Example
from ..model.file import STARTER_PATH, dump_model, load_model
from ..model.scorer import Model
from ..model.seen import short_keys
from ..model.training.executor import Executor, in_process
from ..model.training.fit import Progress, labels_of
from ..store.database import Store, StoreError, store_exists
from ..store.history import TURNED_DOWN, Entry, record
from ..store.journal import names_several_people
from ..store.lessons import revision
from ..store.samples import replace_samples, stored_samples
from .candidate import Candidate, fit_candidate
from .effects import refit_layers
from .fingerprints import basis_of, digest_of
from .gate import Trial, try_out
from .material import Material, combine, read_lessons, read_mail, read_samples
from .model_versions import ModelFiles, Models, changing_model
from .sampler import Sampler


class Trained(NamedTuple):
    candidate: Candidate
    sampler: Sampler
    from_scratch: bool
    last_lesson: int


class Decision(NamedTuple):
    trial: Trial | None = None
    objection: str = ""  # if there is one, the model is in force only by `force`
    warning: str | None = None


def train_for_site(
    examples: Iterable[Example],
    config: Config,
    from_scratch: bool = False,
    progress: Progress | None = None,
    executor: Executor = in_process,
    sampler: Sampler | None = None,
) -> Trained:
    """Fit this mail and the lessons. With no `sampler`, it is an experiment without the store."""
    last, lessons, several_people = 0, None, False
    if sampler and store_exists(config.store_place):
        # Training needs no store, and `put_in_force` will say what is wrong with it.
        with contextlib.suppress(StoreError), Store(config.store_place) as store:
            lessons = read_lessons(store, config, last := revision(store)[1])
            several_people = names_several_people(store)
    mail = read_mail(sampler.watch(examples) if sampler else examples, config, executor)
    if not mail.keys:
        raise MailsiftError("there is no message to learn from")
    mail = combine(mail, lessons) if lessons else mail
    candidate = fit_candidate(mail, config, from_scratch, several_people, progress, executor)
    return Trained(candidate, sampler or Sampler(), from_scratch, last)


def put_in_force(
    trained: Trained, config: Config, force: bool = False, replace: bool = True, dry: bool = False
) -> Decision:
    """Without `replace`, a model that is there stays. If `dry`, the gate only says its word."""
    candidate = trained.candidate
    if dry:
        trial = _try_trained(candidate, _in_force(ModelFiles(config)), config)
        return Decision(trial, candidate.objection or trial.objection)
    file = dump_model(candidate.model)
    try:
        with changing_model(config, wait=True) as models:
            if not replace and models.exists():
                return Decision()
            trial = _try_trained(candidate, _in_force(models), config)
            objection = candidate.objection or trial.objection
            if objection and not force:
                record_refusal(candidate.model, objection, config, trial)
                return Decision(trial, objection)
            models.install(file)
            return Decision(trial, objection, _keep_sample(trained, trial, config))
    except StoreError as error:  # hours of training must not be lost with a connection
        spare = config.model_path.with_name(f"{config.model_path.name}.unpublished")
        write_atomically(spare, file)
        raise MailsiftError(f"{error}; publish later: mailsift share --model {spare}") from None


def objection_to_file(model: Model, models: Models, store: Store, config: Config) -> str:
    """For a model that comes without its mail: the gate on this store's samples and lessons."""
    mail = combine(read_samples(store, config), read_lessons(store, config, revision(store)[1]))
    return try_out(model, _in_force(models), [_counted(mail, store)], config).objection


def _counted(mail: Material, store: Store) -> Material:
    return mail.part(np.flatnonzero(labels_of(mail.corpus, names_several_people(store)).counted))


def record_refusal(
    model: Model, objection: str, config: Config, trial: Trial | None = None
) -> None:
    """The refusal stands, whether or not the store can be written."""
    costs = (trial.after.cost, trial.before.cost) if trial else (None, None)
    note = f"A new model was refused: {objection}."
    with contextlib.suppress(MailsiftError), Store(config.store_place) as store:
        record(store, Entry(TURNED_DOWN, model.ham, model.spam, note, *costs))


def refusal(objection: str) -> MailsiftError:
    return MailsiftError(
        f"the new model is refused, and nothing has changed: {objection}. "
        "To use it all the same, add --force."
    )


def _in_force(models: Models) -> Model:
    """A model that is lost or damaged is no measure, so the starter stands in for it."""
    try:
        return models.current()
    except StoreError:
        raise
    except MailsiftError:
        return load_model(STARTER_PATH)


def _try_trained(candidate: Candidate, current: Model, config: Config) -> Trial:
    """The earlier sample counts too, or a model of a few messages could replace a good one."""
    mail = [candidate.counted]
    if store_exists(config.store_place) and (given := candidate.model.seen):
        with contextlib.suppress(StoreError), Store(config.store_place) as store:
            known = set(given.keys.tolist())
            samples = stored_samples(store)
            earlier = read_mail(
                (s for s in samples if short_keys([s.name])[0] not in known), config
            )
            mail.append(_counted(earlier, store))
    return try_out(candidate.model, current, mail, config)


def _keep_sample(trained: Trained, trial: Trial, config: Config) -> str | None:
    model, last = trained.candidate.model, trained.last_lesson
    try:
        with Store(config.store_place) as store:
            replace_samples(store, trained.sampler.drawn())
            entry = Entry("trained", model.ham, model.spam, "", trial.after.cost, trial.before.cost)
            entry = entry._replace(digest=digest_of(model), basis=basis_of(store, config, last))
            record(store, entry._replace(last_lesson=last, from_scratch=trained.from_scratch))
            refit_layers(store, model, config)
    except MailsiftError as error:
        return f"this mail is not kept for retraining: {error}"
    return None
