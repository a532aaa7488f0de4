"""The gate that every model passes before it is put in force.

Two models are compared on the same labelled mail, and neither profits from having been trained on
it. A model's loss on a message comes from its held-out score if it has one, from the real scorer
if it never saw the message, and else from its held-out mean for that class.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config.settings import Config
from ..model.scorer import Floats, Model
from ..model.threshold import error_costs
from ..model.training.corpus import Corpus
from ..pipeline import Pipeline
from ..store.history import Entry
from .fingerprints import digest_of
from .retrain_mail import Material, short_keys
from .training import scores_of

_FEW = 5  # messages, of which a share says nothing
_DOUBTED, _DOUBTED_OF_A_CLASS = 1 / 3, 1 / 2  # shares of the labels that are too many
_FAR_MORE = 1.5  # times the mail of the candidate
_BACKWARDS = 0.25  # by which the share of "ham" that is tagged exceeds that of "spam"

_SWAPPED = "Check that ham and spam are not swapped, and that each folder holds what its name says"


class Result(NamedTuple):
    """What one model did."""

    tagged: int  # ham
    caught: int  # spam
    cost: float


class Trial(NamedTuple):
    ham: int
    spam: int
    before: Result
    after: Result
    objection: str  # the cause and the cure; empty if the candidate may go live
    newly_tagged: tuple[str, ...] = ()  # the names of ham, which may be misfiled spam


def objection_to_labels(spam: NDArray[np.bool_], doubted: NDArray[np.bool_]) -> str:
    for name, members, most in (
        ("messages", np.ones(len(spam), bool), _DOUBTED),
        ("messages given as ham", ~spam, _DOUBTED_OF_A_CLASS),
        ("messages given as spam", spam, _DOUBTED_OF_A_CLASS),
    ):
        count, total = int(doubted[members].sum()), int(members.sum())
        if count >= _FEW and count > most * total:
            return f"{count:,} of the {total:,} {name} look like the other kind. {_SWAPPED}"
    return ""


def try_out(
    candidate: Model,
    current: Model,
    mail: Sequence[Material],
    history: list[Entry],
    config: Config,
    misfiled: int = 0,
) -> Trial:
    """Compare the two on as much of this mail as was kept whole.

    `misfiled` spams were found among its ham, and have been taken out.
    """
    parts = [each.part(np.flatnonzero(each.corpus.mail.kept())) for each in mail]
    spam = np.concatenate([part.corpus.spam for part in parts])
    stakes = np.concatenate([_stakes(part.corpus, config) for part in parts])
    before, after = (
        np.concatenate([_errors(model, part, history, config) for part in parts])
        for model in (current, candidate)
    )

    def result(errors: Floats) -> Result:
        tagged, caught = errors[~spam].sum(), (1 - errors[spam]).sum()
        return Result(round(float(tagged)), round(float(caught)), round(float(stakes @ errors), 1))

    trial = Trial(int((~spam).sum()), int(spam.sum()), result(before), result(after), "")
    newly = ~spam & (after == 1) & (before < 1)
    differences = stakes * (after - before)
    differences[np.flatnonzero(newly)[: _still_misfiled(misfiled, trial)]] = 0
    typical = np.concatenate([np.arange(len(part.keys)) < part.samples for part in parts])
    objection = _objection(trial, differences)
    # Little mail makes much noise, behind which a far poorer model would slip through.
    size, new_size = current.ham + current.spam, candidate.ham + candidate.spam
    knows_more = not current.starter and size > _FAR_MORE * new_size
    if not objection and knows_more and differences[typical].sum() > 0:
        objection = (
            f"it does worse on ordinary mail than the model in force, which saw {size:,} messages "
            f"against its {new_size:,}. Give `mailsift train` all your mail"
        )
    names = (name for part in parts for name in part.names)
    return trial._replace(objection=objection, newly_tagged=tuple(compress(names, newly)))


def _still_misfiled(found: int, trial: Trial) -> int:
    """Spam that the model in force misses hides among the ham, and a better model will tag it."""
    caught = max(trial.before.caught, trial.spam / 2, 1)
    return round(found * max(trial.spam - caught, 0) / caught)


def _objection(trial: Trial, differences: Floats) -> str:
    ham, spam, before, after, *_ = trial
    # A model that is fitted to swapped labels beats any sound model on those labels.
    if min(ham, spam) >= _FEW and before.tagged / ham - before.caught / spam > _BACKWARDS:
        return (
            f"the model in force tags {before.tagged:,} of the {ham:,} messages given as ham, "
            f"but only {before.caught:,} of the {spam:,} given as spam. {_SWAPPED}"
        )
    excess = float(differences.sum())
    if excess <= np.sqrt(differences @ differences):  # within the noise
        return ""
    if after.tagged > before.tagged:
        return (
            f"it tags {after.tagged:,} of {ham:,} good messages, and the model in force "
            f"{before.tagged:,}. If those are really spam, move them to Junk; "
            "if not, take good mail out of the spam, or give it more good mail"
        )
    if after.caught < before.caught:
        return (
            f"it catches {after.caught:,} of {spam:,} spams, and the model in force "
            f"{before.caught:,}. Take spam out of the good mail, or give it more spam"
        )
    return (
        f"its mistakes cost {after.cost:g}, and those of the model in force {before.cost:g}. "
        "Give it more mail of both kinds"
    )


def _stakes(corpus: Corpus, config: Config) -> Floats:
    costs = error_costs(corpus.spam, corpus.categories, config.decision)
    return costs if corpus.importance is None else costs * corpus.importance


def _errors(model: Model, mail: Material, history: list[Entry], config: Config) -> Floats:
    """For each message, the chance that the model would get it wrong if it were new."""
    threshold, spam = Pipeline(config, model).threshold, mail.corpus.spam
    seen, scores = _recalled(model, mail, history)
    errors = np.full(len(spam), np.nan)
    for label in (False, True):
        if len(own := model.held_out.scores[model.held_out.spam == label]):
            errors[seen & (spam == label)] = np.mean((own >= threshold) != label)
    unknown = np.flatnonzero(np.isnan(scores) & np.isnan(errors))
    new = mail.corpus.part(unknown)
    vectors = new.vectors if model.features == config.features else ()
    scores[unknown] = scores_of(model, new.mail, config, vectors)
    return np.where(np.isnan(scores), errors, (scores >= threshold) != spam)


def _recalled(
    model: Model, mail: Material, history: list[Entry]
) -> tuple[NDArray[np.bool_], Floats]:
    """Which messages the model was trained on, and their held-out scores, or else NaN."""
    scores = np.full(len(mail.keys), np.nan)
    if model.starter:
        return np.zeros(len(scores), bool), scores
    if model.seen is None:  # it does not say, so take it to know all but the newer lessons
        digest = digest_of(model)
        last = next((each.last_lesson for each in history if each.digest == digest), 0)
        known = [True] * mail.samples + [lesson.id <= last for lesson in mail.lessons]
        return np.array(known, bool), scores
    keys = short_keys(mail.keys)
    seen = np.isin(keys, model.seen.keys)
    scores[seen] = model.seen.scores[model.seen.keys.searchsorted(keys[seen])]
    return seen, scores
