"""Visible good words, wherever they stand, do not carry a spam through."""

import math
import random

import pytest

from mailsift.config.settings import Config, Decision, Features
from mailsift.learning.training import train
from mailsift.mail.views import View
from mailsift.model.passages import BLOCK, MAX_SEARCHED, worst_passage
from mailsift.model.points import PASSAGE_LEAD
from mailsift.model.second_look import second_look
from mailsift.pipeline import Pipeline
from tests.support.made_mail import examples, message, words

RNG = random.Random(1)
OFFER = words(RNG, spam=True, count=80, clear=0.5)
GOOD = words(RNG, spam=False, count=600)
MUCH = " ".join([GOOD] * (MAX_SEARCHED // len(GOOD) + 1))
GAP = " \n" * MAX_SEARCHED
PADDED = {
    "first": message(f"{GOOD}\n{OFFER}"),
    "on both sides": message(f"{GOOD}\n{OFFER}\n{GOOD}"),
    "more than is searched": message(f"{MUCH}\n{OFFER}"),
    "with long gaps": message(f"{GOOD}{GAP}{OFFER}{GAP}{GOOD}"),
    "in HTML": message(f"<p>{GOOD}</p><p>{OFFER}</p><p>{GOOD}</p>", kind="text/html"),
}


def trained(**features):
    config = Config(features=Features(**features))
    return Pipeline(config, train(examples(200), config, from_scratch=True))


@pytest.fixture(scope="module")
def pipeline():
    return trained()


def passage_of(verdict):
    return next((reason for reason in verdict.reasons if reason.name == "PASSAGE"), None)


@pytest.mark.parametrize("name", PADDED)
def test_a_spam_among_good_words_is_caught(pipeline, name):
    verdict, _, _, vector, _ = pipeline.examine(PADDED[name])
    assert pipeline.model.score(vector) < pipeline.threshold
    assert verdict.spam
    assert math.fsum(reason.points for reason in verdict.reasons) == pytest.approx(verdict.score)


@pytest.mark.parametrize("features", [{"stemming": True}, {"case": True}, {"misspelling": False}])
def test_it_is_caught_under_other_features(features):
    assert trained(**features).judge(PADDED["on both sides"]).spam


def test_a_passage_leads_only_if_it_is_worse_than_the_opening(pipeline):
    model = pipeline.model
    padded, even = (
        worst_passage(text, model).lead for text in (f"{GOOD} {OFFER}", OFFER[:BLOCK] * 9)
    )
    assert even == pytest.approx(0, abs=0.001) and padded > PASSAGE_LEAD


def test_long_good_mail_passes(pipeline):
    assert not pipeline.judge(message(MUCH)).spam


def test_hidden_text_is_scored_too_since_some_mail_programs_show_it(pipeline):
    page = f"<p>{GOOD}</p><p hidden>{OFFER}</p><p>{GOOD}</p>"
    assert pipeline.judge(message(page, kind="text/html")).spam


def test_the_passage_is_quoted_only_on_request(pipeline):
    plain, quoted = (passage_of(pipeline.judge(PADDED["first"], explain=e)) for e in (False, True))
    assert ":" not in plain.text
    assert quoted.text.partition(": ")[2] in f"{GOOD} {OFFER}"
    assert quoted.points == plain.points


def test_a_model_that_reads_no_words_looks_for_none():
    assert not passage_of(trained(body=False).judge(PADDED["first"]))


@pytest.mark.parametrize("text", ["!" * 3 * BLOCK, "\u200b" * 3 * BLOCK, "字" * 3 * BLOCK, "a"])
def test_any_text_has_a_passage(pipeline, text):
    assert worst_passage(text, pipeline.model)


@pytest.mark.parametrize("name", PADDED)
def test_neither_the_threshold_nor_the_costs_move_a_score(pipeline, name):
    decisions = [Decision(threshold=cut) for cut in (-20.0, 1.0, 5.0, 6.0, 12.0, 90.0)]
    decisions.append(Decision(false_positive_cost=500.0))
    others = (Pipeline(Config(decision=decision), pipeline.model) for decision in decisions)
    assert {other.judge(PADDED[name]).score for other in others} == {
        pipeline.judge(PADDED[name]).score
    }


def test_the_worst_of_several_views_counts(pipeline):
    verdict, reading, _, _, _ = pipeline.examine(message(GOOD[:300]))
    views = (*reading.views, View("a letter", GOOD), View("an attached PDF", OFFER))
    reading = reading._replace(views=views)
    (reason,) = second_look(pipeline.model, reading, None, list(verdict.reasons), False)
    assert reason.text.startswith("an attached PDF")
    assert verdict.score < pipeline.threshold < verdict.score + reason.points
