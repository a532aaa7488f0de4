"""One fit of the shipped examples and a site's mail, whatever that mail is like."""

import random

import numpy as np
import pytest

from mailsift.config.settings import Config, Features
from mailsift.features.signals import SIGNAL_SLOTS
from mailsift.learning.training import train
from mailsift.mail.values import Example
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.model.training.calibration import shift
from mailsift.model.training.corpus import Corpus
from mailsift.model.training.fit import fit_corpus
from mailsift.model.training.shipped import load_examples
from mailsift.pipeline import Pipeline
from tests.support.made_mail import examples, message, pitch, signing_up, words
from tests.support.needs import ROOT

STARTER = load_model(STARTER_PATH)
GOOD = [path.read_bytes() for path in sorted(ROOT.glob("tests/data/cases/ham/*.eml"))]
SITES = {
    "both classes": examples(160),
    "twenty messages": examples(20),
    "spam alone": examples(120)[1::2],
    "ham alone": examples(120)[::2],
    "one message": examples(2)[1:],
}


def judge_after(mail, config=None):
    config = config or Config()
    return Pipeline(config, train(mail, config)).judge


@pytest.mark.parametrize("site", SITES)
def test_mail_unlike_the_sites_keeps_the_starters_verdict(site):
    judge = judge_after(SITES[site])
    assert [judge(raw).spam for raw in GOOD] == [False] * len(GOOD)
    assert judge(pitch(0).raw).spam


def test_the_sites_own_mail_is_learned():
    judge, later = judge_after(SITES["both classes"]), examples(100, seed=9)
    assert sum(judge(each.raw).spam != each.spam for each in later) <= 2


def test_spam_that_is_filed_as_good_mail_is_doubted():
    mail = [*examples(120), *(pitch(number, spam=False) for number in range(30))]
    fitted = fit_corpus(Corpus.read(mail, Config()), Config())
    assert np.flatnonzero(fitted.labels.doubted).tolist() == list(range(120, 150))
    assert Pipeline(Config(), fitted.model).judge(pitch(99).raw).spam


def test_a_sender_who_is_always_filed_as_good_is_believed():
    def letter(number):
        return pitch(number).raw.replace(b"a%d@gmail.com" % number, b"stories@quorvale.com")

    assert Pipeline(Config(), STARTER).judge(letter(99)).spam
    mail = [*examples(120), *(Example("", letter(number), False) for number in range(8))]
    assert not judge_after(mail)(letter(99)).spam


def test_with_spam_alone_the_sites_own_marks_are_not_learned():
    rng, banner = random.Random(0), "CAUTION: this message came from outside Tarnwick Hall."
    mail = [Example("", message(f"{banner}\n{words(rng, True)}"), True) for _ in range(60)]
    note = message(f"{banner}\nSee you on Thursday.")
    assert judge_after(mail)(note).score < Pipeline(Config(), STARTER).judge(note).score + 1


@pytest.mark.parametrize("changed", [{"stemming": True}, {"case": True}, {"routing": False}])
def test_other_features_do_not_drop_the_starter(changed):
    judge = judge_after(SITES["twenty messages"], Config(features=Features(**changed)))
    assert judge(pitch(0).raw).spam
    assert not any(judge(raw).spam for raw in GOOD)


@pytest.mark.parametrize("from_scratch", [False, True])
def test_no_mail_makes_an_unchecked_signature_worth_more(from_scratch):
    signature = b"DKIM-Signature: d=github.com\n"
    mail = [
        each._replace(
            raw=signature * (not each.spam) + each.raw.replace(b"example.org", b"github.com")
        )
        for each in examples(80, clear=0.05)
    ]
    assert (
        train(mail, Config(), from_scratch).weights[SIGNAL_SLOTS["KNOWN_SENDER_UNVERIFIED"]] >= -2
    )


def test_the_examples_hold_no_feature_of_a_field_that_a_provider_adds():
    raw = message("The minutes are attached.")
    added = b"X-SID-Result: PASS\nX-MS-UserLastLogonTime: 1/1/2027\nX-Sender-IP: 192.0.2.1\n"
    judge = Pipeline(Config(), STARTER).judge
    assert judge(added + raw).score == pytest.approx(judge(raw).score, abs=0.3)


@pytest.mark.parametrize("page", ["<p>{}</p>", "<html><body><div>{}</div></body></html>"])
def test_a_small_page_is_no_sign_of_spam(page):
    text, judge = "Shall we meet at the station at ten?", Pipeline(Config(), STARTER).judge
    assert (
        judge(message(page.format(text), kind="text/html")).score < judge(message(text)).score + 2
    )


def test_the_starter_rests_on_the_examples_that_ship():
    examples = load_examples()
    assert STARTER.ham + STARTER.spam == np.count_nonzero(examples.weights)
    learned = np.setdiff1d(np.flatnonzero(STARTER.weights), examples.signal_slots)
    assert examples.vectors.frequencies()[learned].min() >= 2


def test_scores_are_moved_toward_the_side_with_room():
    spam, none = np.arange(200) % 2 == 1, (np.zeros(0), np.zeros(0, bool))
    assert shift(np.where(spam, 9.0, -14.0), spam, *none) > 2
    assert shift(np.where(spam, 22.0, 2.0), spam, *none) < -2


WAVE = "Your seat at the harbour regatta is held until noon. " + words(random.Random(5), False, 40)


def copy(number, spam, owner):
    raw = message(f"Dear guest{number}, {WAVE} https://r.test/{number}", sender=f"a{number}@r.test")
    return Example(f"copy {number}", raw, spam, owner=owner)


@pytest.mark.parametrize(
    ("copies", "spam"),
    [
        ([copy(n, n >= 60, f"user{n}") for n in range(300)], True),
        ([copy(n, n < 240, "") for n in range(300)], True),
        ([copy(n, n >= 3, f"user{min(n, 3)}") for n in range(300)], False),
        ([copy(n, n >= 1, f"user{n}") for n in range(2)], False),
    ],
    ids=["most people", "most copies of nobody's", "one person's many copies", "a tie"],
)
def test_a_campaign_counts_once_with_the_label_of_most_of_its_people(copies, spam):
    model = train([*examples(120), *copies], Config())
    pipeline = Pipeline(Config(), model)
    assert pipeline.judge(copy(999, spam, "").raw).spam == spam
    assert len(model.held_out.scores) == 121
    assert abs(pipeline.threshold - 5) < 1


def test_one_persons_junk_folder_does_not_get_a_colleagues_mail_tagged():
    others = [each._replace(owner="ann") for each in examples(120)]
    junked = [Example("", signing_up(number), True, owner="bob") for number in range(100)]
    fitted = fit_corpus(Corpus.read(others + junked, Config()), Config())
    assert fitted.labels.distrusted == ("bob",)
    assert not Pipeline(Config(), fitted.model).judge(signing_up(100)).spam


def test_someone_who_is_alone_at_a_site_may_junk_what_they_like():
    junked = [Example("", signing_up(number), True) for number in range(100)]
    mail = [each._replace(owner="ann") for each in examples(120) + junked]
    assert judge_after(mail)(signing_up(100)).spam
