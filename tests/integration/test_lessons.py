import random

import pytest
from msgspec.structs import replace

from mailsift.config.settings import Config, Features
from mailsift.learning.effects import refit_layers
from mailsift.learning.follower import Follower
from mailsift.learning.teacher import Teacher
from mailsift.learning.traffic import Traffic
from mailsift.learning.training import train
from mailsift.mail.evidence import Evidence, Signature
from mailsift.mail.tagging import tag
from mailsift.mail.values import GTUBE, Envelope, Verdict
from mailsift.model.lessons import SITE
from mailsift.pipeline import Pipeline
from mailsift.store import lessons as stored
from tests.support.made_mail import examples, message, words

MODEL = train(examples(80), Config(), from_scratch=True)
SAM = "sam@example.test"
PITCH = (
    "Thanks for the meeting notes. After review of the draft report, our orchard has room for "
    "one more partner who can bring forty crates of pears to the harbour by Friday, ticket {}."
)
FIRST, NEXT = (message(PITCH.format(n), "Meeting agenda") for n in (1, 2))
OTHER_HAM = [example.raw for example in examples(60, seed=3) if not example.spam]
OTHER_SPAM = [example.raw for example in examples(60, seed=3) if example.spam]
BANNER = (
    "CAUTION: This email originated from outside of the organisation. Do not click links or open "
    "attachments unless you recognise the sender and know that the content is safe. If in doubt, "
    "forward it to the help desk and wait for their answer before you do anything else."
)
SHORT = ["Lunch at noon?", "The build is fixed, thanks.", "See you at the review on Monday."]


class Site:
    """A model, a store and the pipeline that serves mail."""

    def __init__(self, store, model=MODEL):
        self.store, self.follower, self.traffic = store, Follower(), Traffic()
        self.pipeline = Pipeline(Config(), model, threshold=5.0, on_scored=self.traffic.note)
        self.teacher = Teacher(store, self.pipeline)

    def teach(self, raw, spam, user=SAM, evidence=None):
        return self.teacher.teach(raw, spam, user, "test", evidence=evidence)

    def judge(self, raw, *users, evidence=None):
        self.follower.follow(self.pipeline, self.store)
        return self.pipeline.judge(raw, Envelope(recipients=users or (SAM,)), evidence=evidence)

    def passes(self, mail):
        for raw in mail:
            self.judge(raw)
        self.traffic.save(self.store)

    def labels(self):
        lessons = stored.stored_lessons(self.store, stored.revision(self.store)[1])
        return [(user, example.spam) for user, _, example in lessons]


@pytest.fixture
def ours(store):
    return Site(store)


def signed(domain):
    dkim = (Signature("pass", domain),)
    return Evidence(dkim=dkim, dmarc="pass", dmarc_policy="reject", from_domain=domain)


def forged(domain):
    return Evidence(spf="fail", dkim=(), dmarc="fail", dmarc_policy="reject", from_domain=domain)


def through(host, address):
    return f"Received: from {host} ({host} [{address}]) by mx.example.test with ESMTP id 1\n"


def worded(seed, spam, sender, headers=""):
    dice = random.Random(seed)
    return message(words(dice, spam), words(dice, spam, 4), headers, sender)


def test_one_lesson_settles_its_kind_for_that_user_alone(ours):
    plain = ours.judge(NEXT).score
    ours.teach(FIRST, True)
    assert plain < 0
    assert ours.judge(NEXT, "Sam+shop@Example.test").score == pytest.approx(8)
    assert ours.judge(NEXT, "kim@example.test").score == pytest.approx(plain + 0.25)
    assert ours.judge(NEXT, SAM, "kim@example.test").score == pytest.approx(plain + 0.25)
    assert not any(ours.judge(raw).spam for raw in OTHER_HAM)


def test_a_login_is_the_same_user_as_its_address_and_no_one_else(ours):
    ours.teach(FIRST, True, "sam")
    ours.teach(OTHER_SPAM[0], True, SAM)
    assert ours.judge(NEXT, SAM).spam and ours.judge(NEXT, "sam").spam
    assert not ours.judge(NEXT, "sam@other.test").spam
    assert ours.teach(FIRST, True, SAM).outcome == "known"


def test_the_admins_lesson_holds_for_all_but_a_user_who_disagrees(ours):
    ours.teach(FIRST, False)
    ours.teach(FIRST, True, SITE)
    assert ours.judge(NEXT, "kim@example.test", "lee@example.test").spam
    assert not ours.judge(NEXT).spam


def test_many_reports_from_one_user_are_one_vote_and_several_users_count_more(ours):
    plain = ours.judge(NEXT, "kim").score
    for number in range(10, 30):
        ours.teach(message(PITCH.format(number), "Meeting agenda"), True)
    assert ours.judge(NEXT, "kim").score == pytest.approx(plain + 0.25)
    ours.teach(FIRST, True, "lee")
    assert ours.judge(NEXT, "kim").score == pytest.approx(plain + 1.75)


@pytest.mark.parametrize("frame", [BANNER + "\n\n{}", "{}\n-- \n" + BANNER])
@pytest.mark.parametrize("known_site", [False, True])
def test_sharing_a_banner_or_a_footer_with_a_spam_junks_nothing(ours, frame, known_site):
    if known_site:
        dice = random.Random(0)
        ours.passes(message(frame.format(words(dice, False))) for _ in range(60))
    pitch = "Our orchard has room for one more partner with forty crates of pears, ticket {}."
    spam = [message(frame.format(pitch.format(n)), "Pears", sender="eve@pears.test") for n in "12"]
    good = [message(frame.format(text), "Notes") for text in SHORT]
    assert not any(ours.judge(raw).spam for raw in good)
    ours.teach(spam[0], True)
    assert ours.judge(spam[1]).spam
    assert not any(ours.judge(raw).spam for raw in good)


def test_mail_that_a_spam_has_quoted_is_not_junked(ours):
    text = words(random.Random(5), False, 150)
    lure = "Kindly open the enclosed ledger and confirm your banking password before noon today."
    ours.teach(message(f"{lure}\n\n{text}", "Re: Minutes", sender="eve@pears.test"), True)
    assert not ours.judge(message(text, "Minutes")).spam


def test_a_rescue_vouches_for_that_senders_mail_and_for_no_forgery(ours):
    def letter(seed, host="mail.shop.example", address="93.184.216.34"):
        return worded(seed, True, "news@shop.example", through(host, address))

    true, false = signed("shop.example"), forged("shop.example")
    assert ours.judge(letter(3), evidence=true).spam
    for seed in (1, 2):
        ours.teach(letter(seed), False, evidence=true)
    assert not ours.judge(letter(3), evidence=true).spam
    for seed in (1, 3):  # be it the very words that were rescued
        assert ours.judge(letter(seed, "vps.elsewhere.example", "45.9.20.7"), evidence=false).spam


def test_twenty_rescues_leave_other_spam_caught(ours):
    before = [ours.judge(raw).spam for raw in OTHER_SPAM]
    for seed in range(20):
        domain = f"shop{seed}.example"
        ours.teach(worded(100 + seed, True, f"news@{domain}"), False, evidence=signed(domain))
    assert [ours.judge(raw).spam for raw in OTHER_SPAM] == before
    assert sum(before) > 25


@pytest.mark.parametrize(
    ("reported", "later", "headers", "evidence", "sticks"),
    [
        ("eve@pears.example", "eve@pears.example", "", signed, True),
        ("eve@gmail.com", "eve@gmail.com", "", signed, True),
        ("eve@gmail.com", "bob@gmail.com", "", signed, False),
        ("eve@pears.example", "eve@pears.example", "", forged, False),
        (
            "all@list.example",
            "all@list.example",
            "List-Post: <mailto:a@list.example>\n",
            signed,
            False,
        ),
    ],
)
def test_a_report_sticks_to_an_authenticated_sender(
    ours, reported, later, headers, evidence, sticks
):
    found = evidence(reported.partition("@")[2])
    ours.teach(message(PITCH, "Pears", headers, reported), True, evidence=found)
    reasons = ours.judge(worded(7, False, later, headers), evidence=found).reasons
    assert bool({"LEARNED_SPAM", "REPORTED_DOMAIN"} & {each.name for each in reasons}) == sticks
    if sticks:
        rewordings = [worded(seed, False, later) for seed in range(5)]
        assert all(ours.judge(raw, evidence=found).spam for raw in rewordings)


def test_lessons_are_idempotent_and_reversible(ours):
    plain = ours.judge(NEXT).reasons
    first = ours.teach(FIRST, True, "Sam")
    assert (first.outcome, first.before < 0, first.after >= 5) == ("learned", True, True)
    delivered = b"Delivered-To: sam\n" + tag(FIRST, Verdict(False, 1.0, 0.4, 5.0))
    assert ours.teach(delivered.replace(b"\n", b"\r\n"), True, "sam").outcome == "known"
    assert ours.teach(FIRST, False, "sam").after < 5
    assert ours.labels() == [("sam", False)]
    assert [ours.teach(FIRST, None, "sam").outcome for _ in range(2)] == ["forgotten", "unknown"]
    assert (ours.labels(), ours.judge(NEXT).reasons) == ([], plain)


def test_the_test_string_is_never_learned(ours):
    assert ours.teach(message(GTUBE), False, SITE).outcome == "ignored"


def test_a_lesson_holds_under_a_model_of_other_features(ours):
    ours.teach(FIRST, True)
    other = Site(
        ours.store,
        train(examples(80), Config(features=replace(Features(), case=True)), from_scratch=True),
    )
    assert other.judge(NEXT).spam and not other.judge(NEXT, "kim").spam


def test_a_new_model_that_has_learned_a_lesson_does_not_get_it_twice(ours):
    ours.teach(FIRST, True)
    knowing = train(
        [*examples(80), *(examples(2)[1]._replace(raw=raw) for raw in [FIRST, NEXT])], Config()
    )
    later = Site(ours.store, knowing)

    def moved():
        return sum(each.points for each in later.judge(NEXT).reasons if each.name == "LESSONS")

    before = moved()
    refit_layers(ours.store, knowing, Config())
    assert moved() < before and later.judge(NEXT).spam


def test_a_user_past_the_limit_loses_only_their_own_oldest(ours, monkeypatch):
    monkeypatch.setattr(stored, "MOST_OF_A_USER", 2)
    ours.teach(FIRST, True, "kim")
    for raw in OTHER_HAM[:4]:
        ours.teach(raw, True, "sam")
    assert [user for user, _ in ours.labels()] == ["kim", "sam", "sam"]


def test_following_changes_gives_what_a_new_start_would(ours, monkeypatch):
    monkeypatch.setattr(stored, "MOST_OF_A_USER", 4)
    dice = random.Random(1)
    mail = [FIRST, NEXT, *(b"Message-ID: <%d@x>\n" % n + FIRST for n in range(6))]
    users = [SITE, *(f"user{n}" for n in range(15))]
    for step in range(120):
        label = dice.choice([True, True, False, None])
        ours.teach(dice.choice(mail), label, dice.choice(users[: 2 + step]))
        ours.judge(NEXT)
        if step % 10 == 9:
            fresh = Site(ours.store)
            for user in users[1:4]:
                assert ours.judge(NEXT, user).reasons == fresh.judge(NEXT, user).reasons
