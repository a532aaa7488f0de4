"""Learning curves, the curve over regularisation, and what they say: bias or variance.

Each point is a model trained just as `train` would train it, on the train part or some of it.
Train and dev error are measured alike: at that model's own threshold, and at the same costs.
Mail that the fit left out is no part of the train error.
"""

from collections.abc import Callable
from functools import partial
from itertools import starmap
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from ..config.settings import Config, Training
from ..learning.training import fit_model
from ..model.scorer import Floats
from ..model.threshold import choose_threshold, error_costs
from ..model.training.corpus import Corpus, Rows
from ..model.training.executor import Executor, in_process, portable, run_trials
from ..model.training.fit import LEAST_OF_A_CLASS, Fitted, Progress
from .intervals import paired_interval
from .judging import judge
from .metrics import Metrics

_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2)  # of the training mail
_FACTORS = (0.1, 10.0, 100.0, 0.01)  # of the regularisation that is set
_STRONGEST = 1e6  # that the settings accept
FEWEST_MISTAKES = 5  # on dev; fewer are chance

Problem = Literal["high bias", "high variance", "threshold", "too little error"]


class Point(NamedTuple):
    messages: int  # trained on
    regularisation: float
    train_error: float
    dev: Metrics
    auto_threshold: float  # the one that "auto" would choose
    auto_dev_error: float  # at that threshold
    losses: Floats  # what each dev message cost


class Curves(NamedTuple):
    fitted: Fitted  # to all the training mail and the settings as they are
    current: Point  # that model's
    by_amount: list[Point]
    by_regularisation: list[Point]


class Conclusion(NamedTuple):
    problem: Problem
    finding: str
    advice: list[str]


def trace_curves(
    train: Corpus,
    dev: Corpus,
    config: Config,
    from_scratch: bool,
    progress: Progress,
    executor: Executor,
) -> Curves:
    progress(f"Training on {len(train):,} messages")
    fitted = fit_model(train, config, from_scratch, executor=executor)
    current = _point(fitted, train, dev, config)

    def trial(mail: Corpus, strength: float) -> Callable[..., Point]:
        progress(f"Training on {len(mail):,} messages with regularisation {strength:g}")
        changed = replace(config, training=replace(config.training, regularisation=strength))
        return partial(_trial, mail, dev, portable(changed), from_scratch)

    now = current.regularisation
    subsets = {
        len(rows): rows for share in _SHARES if len(rows := _thin(train, share)) < len(train)
    }
    plans = [(train.part(rows), now) for rows in subsets.values()]
    # The default is tried too, since what is set may be far from anything sensible.
    strengths = {float(f"{now * factor:.12g}") for factor in _FACTORS} | {Training().regularisation}
    plans += [(train, each) for each in sorted(strengths - {now}) if each <= _STRONGEST]
    points = list(run_trials(executor, starmap(trial, plans), train.features() + dev.features()))
    by_amount, others = points[: len(subsets)], points[len(subsets) :]
    by_strength = sorted([current, *others], key=lambda point: point.regularisation)
    return Curves(fitted, current, [*by_amount, current], by_strength)


def _trial(
    mail: Corpus, dev: Corpus, config: Config, from_scratch: bool, executor: Executor = in_process
) -> Point:
    return _point(fit_model(mail, config, from_scratch, executor=executor), mail, dev, config)


def _thin(corpus: Corpus, share: float) -> Rows:
    """A share of each class, spread over the whole time, so that only the amount differs."""
    chosen = []
    for members in map(np.flatnonzero, (corpus.spam, ~corpus.spam)):
        count = max(LEAST_OF_A_CLASS, round(share * len(members)))
        chosen.append(members[np.arange(count) * len(members) // count])
    return np.sort(np.concatenate(chosen))


def _point(fitted: Fitted, train: Corpus, dev: Corpus, config: Config) -> Point:
    learned = train.part(np.flatnonzero(~fitted.labels.doubted))
    seen, unseen = (judge(fitted.model, mail, config) for mail in (learned, dev))
    auto = choose_threshold(fitted.model.held_out, replace(config.decision, threshold="auto"))
    wrong_at_auto = (unseen.tipping_points >= auto) != dev.spam
    return Point(
        len(train),
        config.training.regularisation,
        seen.metrics.weighted_error,
        unseen.metrics,
        auto,
        float(np.mean(error_costs(dev.spam, dev.categories, config.decision) * wrong_at_auto)),
        unseen.losses,
    )


def conclude(curves: Curves, config: Config) -> Conclusion:
    """The greater part of the dev error decides: that which training shows too, or the rest."""
    now = curves.current
    error, mistakes = now.dev.weighted_error, now.dev.false_positives + now.dev.false_negatives
    figures = f"Weighted error is {now.train_error:.4f} on the training mail and {error:.4f} on dev"
    if mistakes < FEWEST_MISTAKES:
        return Conclusion(
            "too little error",
            f"Too little error to tell bias from variance: the model gets {mistakes} of "
            f"{now.dev.messages:,} dev messages wrong, and it takes {FEWEST_MISTAKES} to say.",
            ["Keep the settings, and look again when there is more mail."],
        )
    if now.auto_dev_error < error / 2:
        return Conclusion(
            "threshold",
            f"The threshold that is set causes most of the error. {figures}; "
            f'"auto" would choose {now.auto_threshold:g}, and bring dev to '
            f"{now.auto_dev_error:.4f}.",
            ['Set decision.threshold = "auto", or run `mailsift tune`; then look again.'],
        )
    weaker = [one for one in curves.by_regularisation if one.regularisation <= now.regularisation]
    stronger = [one for one in curves.by_regularisation if one.regularisation >= now.regularisation]
    # Dev mail may be much harder than the training mail, and so hide that the fit is too tight.
    held_back = any(one.train_error < now.train_error / 2 and _beats(one, now) for one in weaker)
    if now.train_error >= error / 2 or held_back:
        off = [name for name in _FAMILIES if not getattr(config.features, name)]
        limits = [f"switch on features.{name}" for name in off]
        limits += ["raise features.vocabulary"] * bool(config.features.vocabulary)
        return Conclusion(
            "high bias",
            f"High bias (underfitting): the model errs even on mail that it has seen. {figures}.",
            [
                f"Use more features: {', '.join(limits)}."
                if limits
                else "All feature families are on. Check the labels: wrong ones look like bias.",
                _on_regularisation(now, weaker, "lower"),
                "More mail is unlikely to help until the training error falls.",
            ],
        )
    return Conclusion(
        "high variance",
        "High variance (overfitting): the model does far better on mail that it has seen than "
        f"on new mail. {figures}.",
        [
            _on_amount(curves),
            _on_regularisation(now, stronger, "higher"),
            "Try fewer features: `mailsift experiment` measures each family's worth.",
        ],
    )


_FAMILIES = (
    "body", "routing", "misspelling", "punctuation", "html", "links", "attachments", "dns",
    "word_pairs", "char_ngrams",
)  # fmt: skip


def _beats(point: Point, other: Point) -> bool:
    return paired_interval(point.losses, other.losses)[1] < 0


def _on_amount(curves: Curves) -> str:
    now, first = curves.current, curves.by_amount[0]
    if first is now:
        return "Train on more mail: this is the least that training accepts."
    change = (
        f"dev error went from {first.dev.weighted_error:.4f} with {first.messages:,} messages "
        f"to {now.dev.weighted_error:.4f} with {now.messages:,}"
    )
    if _beats(now, first):
        level = now.dev.cost >= curves.by_amount[-2].dev.cost
        caveat = " The last step brought no gain, so prefer recent mail of the kinds it gets wrong."
        return f"Train on more mail: {change}." + caveat * level
    return f"More mail is the usual cure, though the curve shows no clear gain yet: {change}."


def _on_regularisation(now: Point, tried: list[Point], side: str) -> str:
    """`tried` lies on the one side that can cure the problem, so that no advice undoes another."""
    best = min(tried, key=lambda point: point.dev.cost)
    if best.dev.cost >= now.dev.cost:
        return (
            f"Keep training.regularisation at {now.regularisation:g}: no {side} value did better."
        )
    gain = f"dev error {best.dev.weighted_error:.4f} against {now.dev.weighted_error:.4f}"
    if _beats(best, now):
        way = "Raise" if best.regularisation > now.regularisation else "Lower"
        return f"{way} training.regularisation to {best.regularisation:g}: {gain}."
    return (
        f"Keep training.regularisation at {now.regularisation:g}: {best.regularisation:g} did "
        f"best ({gain}), but that may be chance."
    )
