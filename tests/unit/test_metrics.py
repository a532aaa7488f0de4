"""Metrics against scikit-learn's, intervals against their promise, and the sweep."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as sk

from mailsift.config.settings import Decision
from mailsift.model.scale import EVEN
from mailsift.workbench.intervals import (
    intervals,
    messages_to_show,
    paired_interval,
    share_interval,
)
from mailsift.workbench.metrics import measure
from mailsift.workbench.scored import Scored, columns
from mailsift.workbench.sweep import at_threshold, best_threshold, sweep


def made(seed, count=None):
    """Scores with ties, skewed classes, and both classes present."""
    rng = np.random.default_rng(seed)
    spam = np.append([True, False], rng.random(count or rng.integers(1, 200)) < rng.random())
    scores = (rng.normal(6 * spam, 3)).round(rng.integers(0, 3))
    kinds = rng.choice(["adult", "other"], len(spam))
    rows = zip(spam.tolist(), scores.tolist(), kinds, strict=True)
    return [Scored("", label, score, score >= 5, score, kind) for label, score, kind in rows]


@pytest.mark.parametrize("seed", range(25))
def test_metrics_match_scikit_learn(seed):
    spam, scores, verdicts, costs = columns(made(seed), Decision())
    ours = measure(spam, scores, verdicts, costs)
    counts = ours.true_negatives, ours.false_positives, ours.false_negatives, ours.true_positives
    assert list(counts) == sk.confusion_matrix(spam, verdicts).ravel().tolist()
    theirs = sk.precision_recall_fscore_support(spam, verdicts, average="binary", zero_division=0)
    assert (ours.precision or 0, ours.recall, ours.f1) == pytest.approx(theirs[:3])
    assert ours.auc == pytest.approx(sk.roc_auc_score(spam, scores))
    assert ours.accuracy == pytest.approx(sk.accuracy_score(spam, verdicts))
    loss = sk.zero_one_loss(spam, verdicts, normalize=False, sample_weight=costs)
    assert ours.weighted_error == pytest.approx(loss / len(spam))


@pytest.mark.parametrize("seed", range(10))
def test_the_sweep_matches_scikit_learn_at_the_live_share(seed):
    mail, decision = made(seed), Decision(spam_share=0.2)
    spam, scores, _, costs = columns(mail, decision)
    weights = np.where(spam, 0.2 / spam.sum(), 0.8 / (~spam).sum())
    swept = sweep(mail, decision)
    for at in range(0, len(swept.cuts), 40):
        verdicts = scores >= swept.cuts[at]
        assert swept.f1[at] == pytest.approx(sk.f1_score(spam, verdicts, sample_weight=weights))
        assert swept.weighted_error[at] == pytest.approx((weights * costs)[verdicts != spam].sum())


@pytest.mark.parametrize("seed", range(10))
def test_no_threshold_does_better_than_the_chosen_one(seed):
    mail = [one._replace(tipping_point=round(one.score, 1)) for one in made(seed)]
    spam, scores, _, _ = columns(mail, Decision())

    def at(goal):
        cut = best_threshold(mail, Decision(), goal, 0.05)
        return measure(*columns(at_threshold(mail, cut), Decision()))

    alarms, recall, cuts = sk.roc_curve(spam, scores, drop_intermediate=False)
    assert at("recall").recall == pytest.approx(recall[alarms <= 0.05].max())
    assert at("recall").false_positive_rate <= 0.05
    f1 = [2 * (spam & (scores >= cut)).sum() / (spam.sum() + (scores >= cut).sum()) for cut in cuts]
    assert at("f1").f1 == pytest.approx(max(f1))


def test_the_threshold_follows_the_odds_when_spam_is_rarer_or_dearer():
    rng = np.random.default_rng(0)
    spam = np.arange(20_000) % 2 == 0
    scores = EVEN + rng.normal(np.where(spam, 4.5, -4.5), 3) / np.log(2)  # calibrated
    mail = [Scored("", a, b, False, b, "x") for a, b in zip(spam, scores, strict=True)]
    for decision, odds in [
        (Decision(), 9),
        (Decision(spam_share=0.2), 36),
        (Decision(miss_cost={"x": 9}), 1),
    ]:
        found = best_threshold(mail, decision, "cost", 0)
        assert found == pytest.approx(EVEN + np.log2(odds), abs=0.7)


@pytest.mark.parametrize(("part", "whole"), [(0, 10), (3, 50), (999, 1000), (7, 7)])
def test_share_intervals_match_scipy(part, whole):
    theirs = binomtest(part, whole).proportion_ci(method="wilson")
    assert share_interval(part, whole) == pytest.approx(tuple(theirs))


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.1])
def test_the_error_interval_covers_the_truth_even_with_few_mistakes(rate):
    rng = np.random.default_rng(1)
    spam = np.arange(400) % 2 == 0
    costs = np.where(spam, 1, 9)
    found = [intervals(spam, spam ^ (rng.random(400) < rate), costs) for _ in range(400)]
    bounds = [one["weighted_error"] for one in found]
    assert np.mean([low <= 5 * rate <= high for low, high in bounds]) >= 0.93


def test_a_few_disagreements_prove_nothing_and_many_do():
    for wins, proven in ((0, False), (2, False), (15, True)):
        low, high = paired_interval(np.arange(500) < wins, np.zeros(500))
        assert (low > 0, high > wins / 500) == (proven, True)


def test_the_stated_number_of_messages_is_just_enough():
    need = messages_to_show(0.001)
    assert share_interval(0, need)[1] <= 0.001 < share_interval(0, need - 1)[1]
