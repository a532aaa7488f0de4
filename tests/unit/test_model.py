import dataclasses

import numpy as np
import pytest
import safetensors.numpy

from mailsift.config.settings import Config, Decision, Features
from mailsift.errors import MailsiftError
from mailsift.learning.training import train
from mailsift.model import file
from mailsift.model.scale import EVEN
from mailsift.model.scorer import HeldOut
from mailsift.model.threshold import choose_threshold
from mailsift.model.training.corpus import Corpus
from mailsift.pipeline import Pipeline
from tests.support.made_mail import examples


@pytest.fixture(scope="module")
def model():
    return train(examples(80), Config(), from_scratch=True)


def mistakes(model, mail):
    pipeline = Pipeline(Config(), model)
    return sum(pipeline.judge(example.raw).spam != example.spam for example in mail)


def test_it_learns(model):
    assert mistakes(model, examples(100, seed=1)) <= 2


@pytest.mark.parametrize("mail", [[], examples(60)[::2], examples(18)])
def test_too_little_of_a_class_is_refused(mail):
    with pytest.raises(
        MailsiftError, match="at least 10 messages of each class" if mail else "no mail"
    ):
        train(mail, Config(), from_scratch=True)


def test_a_saved_model_is_the_same_model(model):
    loaded = file.parse_model(file.dump_model(model))
    assert np.array_equal(loaded.weights, model.weights)
    assert np.array_equal(loaded.held_out.scores, model.held_out.scores)
    assert (loaded.bias, loaded.features, loaded.ham) == (model.bias, model.features, 40)


def test_a_model_is_scored_with_its_own_features(model):
    raw = examples(1)[0].raw
    other = Config(features=Features(body=False, case=True))
    assert Pipeline(other, model).judge(raw) == Pipeline(Config(), model).judge(raw)


def test_bad_files_are_named_for_what_they_are(model, monkeypatch):
    good = file.dump_model(model)
    broken = dataclasses.replace(model, weights=np.full_like(model.weights, np.nan))
    cases = [
        (b"", "truncated"),
        (good[:-10], "truncated"),
        (good[:-1] + bytes([good[-1] ^ 1]), "checksum"),
        (b"\x80\x04 a pickle, or anything else", "not a mailsift model"),
        (safetensors.numpy.save({"x": np.zeros(2)}), "another program"),
        (file.dump_model(broken), "not finite"),
    ]
    for name, cause in (("FORMAT_VERSION", "newer"), ("FEATURE_VERSION", "train again")):
        with monkeypatch.context() as patch:
            patch.setattr(file, name, 99)
            cases.append((file.dump_model(model), cause))
    for data, cause in cases:
        with pytest.raises(MailsiftError, match=cause):
            file.parse_model(data)


def calibrated(count, shift=0.0):
    rng = np.random.default_rng(0)
    scores = rng.uniform(-10, 20, count)
    spam = rng.random(count) < 1 / (1 + 2 ** (EVEN - scores))
    return HeldOut(scores + shift, spam, ["adult" if is_spam else "" for is_spam in spam])


@pytest.mark.parametrize(
    ("cost", "misses", "expected"), [(9, {}, 5.0), (72, {}, 8.0), (9, {"adult": 8}, 2.0)]
)
def test_the_threshold_follows_the_costs(cost, misses, expected):
    decision = Decision(false_positive_cost=cost, miss_cost=misses)
    assert choose_threshold(calibrated(40_000), decision) == pytest.approx(expected, abs=0.7)


def test_many_mistakes_move_the_threshold_and_few_do_not():
    decision = Decision(miss_cost={})
    assert choose_threshold(calibrated(40_000, 4), decision) == pytest.approx(9, abs=0.7)
    assert choose_threshold(calibrated(20, 4), decision) == pytest.approx(5, abs=1)


def test_near_duplicates_share_a_fold():
    mail = examples(80)
    mail.append(mail[1]._replace(raw=mail[1].raw + b"Reference 4711\n"))
    folds = Corpus.read(mail, Config()).folds(4)
    assert (folds[1], folds[-1], folds[-2]) == (0, 0, 3)
