"""A fault in reading one message costs as little as it can."""

import pytest

from mailsift.config.settings import Config
from mailsift.features import extract
from mailsift.learning.training import train
from mailsift.mail.values import Example
from mailsift.model.training import corpus
from mailsift.pipeline import Pipeline
from tests.support.made_mail import examples, message

OFFER = "winner prize casino pills cheap offer loan bonus lottery"


def fail(*_):
    raise ValueError("a bug")


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(Config(), train(examples(60), Config(), from_scratch=True))


@pytest.mark.parametrize("host", ["xn--é.com", "xn--.com", "xn--99999999999a.com", "www.xn--ß-.de"])
def test_a_false_punycode_name_is_a_name_like_any_other(pipeline, host, caplog):
    verdict = pipeline.judge(message(f"{OFFER} http://{host}/", sender=f"a@{host}"))
    assert verdict.spam
    assert not caplog.records


@pytest.mark.parametrize(
    "family",
    ["add_links", "add_punctuation", "add_routing", "add_headers", "add_markup", "unmask"],
)
def test_a_family_that_fails_costs_only_its_own_features(pipeline, family, monkeypatch, caplog):
    raw = message(f"{OFFER} http://example.com/")
    words = pipeline.examine(raw).sample.tokens["WORDS"]
    monkeypatch.setattr(extract, family, fail)
    examined = pipeline.examine(raw)
    assert examined.verdict.spam
    assert examined.sample.tokens["WORDS"] == words
    assert "a bug" in caplog.text


def test_training_skips_and_names_a_message_that_it_cannot_read(monkeypatch, caplog):
    read = corpus.read
    monkeypatch.setattr(
        corpus, "read", lambda raw, *rest: (fail if raw == b"?" else read)(raw, *rest)
    )
    model = train([Example("inbox/7.eml", b"?", False), *examples(40)], Config(), from_scratch=True)
    assert (model.ham, model.spam) == (20, 20)
    assert "inbox/7.eml is skipped" in caplog.text
