"""The gate that every model passes before it is put in force. It refuses what is clearly worse.

Two models are compared on the same labelled mail, and neither profits from having been trained on
it: a message counts with a model's held-out score, if that model has seen it.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config.settings import Config
from ..model.scorer import Floats, Model
from ..model.threshold import choose_threshold, error_costs
from ..model.training.linear import Line
from .material import Material
from .training import may_change, scores_of

_FEW = 5  # messages, of which a share says nothing
_MOST_SURPRISING = 1 / 2  # of the labels of a class
_CLEARLY = 2.0  # standard errors
# People delete their spam, and a fit takes it that as much comes as good mail. So the spam on file
# stands for more. And of that which is missing, the new model may well catch this share more.
_UNSEEN_GAIN = 0.09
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


def objection_to_labels(spam: NDArray[np.bool_], surprising: NDArray[np.bool_]) -> str:
    for name, members in (("ham", ~spam), ("spam", spam)):
        count, total = int(surprising[members].sum()), int(members.sum())
        if count >= _FEW and count > _MOST_SURPRISING * total:
            given = f"{count:,} of the {total:,} messages given as {name}"
            return f"{given} look like the other kind. {_SWAPPED}"
    return ""


def try_out(candidate: Model, current: Model, mail: Sequence[Material], config: Config) -> Trial:
    """Compare the two on as much of this mail as was kept whole, and on all lessons."""
    parts = [
        each.part(np.flatnonzero(each.corpus.mail.kept() | each.corpus.taught)) for each in mail
    ]
    spam = np.concatenate([part.corpus.spam for part in parts])
    categories = [each for part in parts for each in part.corpus.categories]
    stakes = error_costs(spam, categories, config.decision)
    before, after = (
        np.concatenate([_errors(model, part, config) for part in parts])
        for model in (current, candidate)
    )

    def result(errors: Floats) -> Result:
        tagged, caught = errors[~spam].sum(), (1 - errors[spam]).sum()
        return Result(round(float(tagged)), round(float(caught)), round(float(stakes @ errors), 1))

    trial = Trial(int((~spam).sum()), int(spam.sum()), result(before), result(after), "")
    names = (name for part in parts for name in part.names)
    stakes[spam] *= max(1, trial.ham / max(trial.spam, 1))
    return trial._replace(
        objection=_objection(trial, stakes * (after - before)),
        newly_tagged=tuple(compress(names, ~spam & (after == 1) & (before < 1))),
    )


def _objection(trial: Trial, differences: Floats) -> str:
    ham, spam, before, after, *_ = trial
    # A model that is fitted to swapped labels beats any sound model on those labels.
    if min(ham, spam) >= _FEW and before.tagged / ham - before.caught / spam > _BACKWARDS:
        return (
            f"the model in force tags {before.tagged:,} of the {ham:,} messages given as ham, "
            f"but only {before.caught:,} of the {spam:,} given as spam. {_SWAPPED}"
        )
    noise = _CLEARLY * np.sqrt(differences @ differences) + 1e-6
    if differences.sum() <= noise + _UNSEEN_GAIN * max(0, ham - spam):
        return ""
    if after.tagged > before.tagged:
        return (
            f"it tags {after.tagged:,} of {ham:,} good message{'s' * (ham != 1)}, and the model "
            f"in force {before.tagged:,}. If those are really spam, move them to Junk; "
            "if not, take good mail out of the spam, or give it more good mail"
        )
    if after.caught < before.caught:
        return (
            f"it catches {after.caught:,} of {spam:,} spam{'s' * (spam != 1)}, and the model in "
            f"force {before.caught:,}. Take spam out of the good mail, or give it more spam"
        )
    return (
        f"its mistakes cost {after.cost:g}, and those of the model in force {before.cost:g}. "
        "Give it more mail of both kinds"
    )


def _errors(model: Model, mail: Material, config: Config) -> Floats:
    """For each message, the chance that the model would get it wrong if it were new."""
    threshold, corpus = choose_threshold(model.held_out, config.decision), mail.corpus
    scores, errors = np.full(len(corpus), np.nan), np.full(len(corpus), np.nan)
    seen = ~corpus.taught  # unless its file says otherwise
    if model.seen is not None:
        seen, scores = model.seen.find(mail.keys)
    for label in (False, True):  # for mail that it has seen, and has no score of
        if len(own := model.held_out.scores[model.held_out.spam == label]):
            errors[seen & (corpus.spam == label)] = np.mean((own >= threshold) != label)
    unknown = np.flatnonzero(np.isnan(scores) & np.isnan(errors))
    new, same_features = corpus.part(unknown), model.features == config.features
    scores[unknown] = first = Line(model.weights, model.bias).scores(new.vectors)
    again = np.flatnonzero(may_change(new, first, config) if same_features else new.mail.kept())
    vectors = new.vectors.part(again) if same_features else ()
    scores[unknown[again]] = scores_of(model, new.mail.part(again), config, vectors)
    return np.where(np.isnan(scores), errors, (scores >= threshold) != corpus.spam)
