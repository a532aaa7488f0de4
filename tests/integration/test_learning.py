import json

import numpy as np
import pytest

from mailsift.config.settings import Config, Features, Training
from mailsift.features.groups import BOUNDS, INDEX
from mailsift.features.signals import SIGNAL_SLOTS
from mailsift.learning.training import train
from mailsift.model.points import STARTING_POINTS
from mailsift.model.scorer import blank_model
from mailsift.model.training import linear
from mailsift.pipeline import Pipeline
from mailsift.workbench.replay import replay
from tests.support.cli import mailsift, refusal, write_corpus
from tests.support.made_mail import examples

UNSEEN = examples(200, seed=9)


def mistakes(model, mail=UNSEEN):
    pipeline = Pipeline(Config(), model)
    return sum(pipeline.judge(example.raw).spam != example.spam for example in mail)


def test_ten_of_each_class_are_enough():
    assert mistakes(train(examples(20, clear=0.5), Config(), from_scratch=True)) <= 20


def test_spam_among_the_good_mail_is_left_out_and_wrong_labels_do_little_harm():
    mail = examples(400)
    for row in range(0, 400, 19):
        mail[row] = mail[row]._replace(spam=not mail[row].spam)
    model = train(mail, Config(), from_scratch=True)
    assert 400 - len(model.held_out.spam) == pytest.approx(11, abs=3)
    assert mistakes(model) <= 2


def test_one_campaign_can_be_all_the_spam():
    ham, spam = examples(40)[::2], examples(2)[1]
    model = train([*ham, *[spam] * 10], Config(), from_scratch=True)
    assert mistakes(model, [spam, *ham]) == 0


def test_fitting_in_rounds_gives_nearly_the_same_model(monkeypatch):
    mail = examples(300, clear=0.15)
    whole = train(mail, Config(), from_scratch=True)
    monkeypatch.setattr(linear, "_FIRST_ROUND", 40)
    assert np.corrcoef(train(mail, Config(), from_scratch=True).weights, whole.weights)[0, 1] > 0.97


def test_the_plain_vocabulary_baseline():
    features = Features(vocabulary=30, word_pairs=False, char_ngrams=False)
    model = train(
        examples(200),
        Config(features=features, training=Training(learner="logistic")),
        from_scratch=True,
    )
    known = model.weights[BOUNDS[INDEX["WORDS"]] : BOUNDS[INDEX["WORDS"] + 1]]
    assert np.count_nonzero(known) == 30
    assert mistakes(model) <= 20


def test_a_signal_that_training_never_saw_keeps_its_starting_points():
    weight = train(examples(40), Config(), from_scratch=True).weights[
        SIGNAL_SLOTS["ATTACHED_PROGRAM"]
    ]
    assert weight == pytest.approx(STARTING_POINTS["ATTACHED_PROGRAM"], abs=0.01)


def test_online_learning_scores_before_it_sees_the_label():
    def online(mail):
        judged = replay(mail, Config(), blank_model(Features()))
        return (examined.verdict for _, examined, _ in judged)

    first = [next(online([UNSEEN[0]._replace(spam=label)])) for label in (False, True)]
    assert first[0] == first[1]
    wrong = [one.spam != example.spam for one, example in zip(online(UNSEEN), UNSEEN, strict=True)]
    assert sum(wrong[100:]) <= 5  # of 50 spams, where the blank model misses all


def test_evaluate_online(tmp_path):
    index = write_corpus(tmp_path, range(30))
    result = mailsift("evaluate", "--online", "--from-scratch", "--json", "--index", index)
    assert json.loads(result.stdout)["auc"] > 0.9
    assert "--online" in refusal(mailsift("evaluate", "--from-scratch", "--index", index))


def test_online_from_scratch_has_the_features_of_the_settings(tmp_path):
    index = write_corpus(tmp_path, range(30))
    off = ("body", "routing", "misspelling", "punctuation", "html", "links", "attachments")
    (config := tmp_path / "blind.toml").write_text("".join(f"features.{n} = false\n" for n in off))
    command = "evaluate", "--online", "--from-scratch", "--json", "--config", config
    assert json.loads(mailsift(*command, "--index", index).stdout)["auc"] < 0.8
