"""Lessons and settings follow the person, and a report hits no more than it should."""

import asyncio
import random
import re

import pytest

from mailsift.learning.retrain import refit
from mailsift.mail.addresses import Person
from mailsift.mail.evidence import Evidence
from mailsift.mail.tagging import tag
from mailsift.mail.values import Envelope
from mailsift.pacing import Pace
from mailsift.policy.refusal import Refusal
from mailsift.service.delivery import judge_copies
from mailsift.service.seal import seal, seal_key
from mailsift.store import personal
from mailsift.store.correspondents import remember
from tests.support.needs import ROOT
from tests.support.office import (
    ACCOUNTS,
    ANN,
    BANNER,
    BOB,
    CY,
    FRAUD,
    SALES,
    SIGNATURE,
    SUPPLIER,
    SUSPECT,
    delivery_note,
    invoice,
    key_of,
    letter,
    signed,
)

CASES = ROOT / "tests/data/cases"


def test_an_aliass_lesson_holds_for_its_members_and_their_own_wins(office):
    ours = office(SUSPECT)
    assert ours.junked(invoice(1), ACCOUNTS) == [ANN, BOB]
    assert ours.mark(invoice(1), False, ACCOUNTS).caveat == ""
    assert ours.junked(invoice(2), ACCOUNTS) == []
    assert ours.junked(invoice(3), ANN) == [ANN]
    receipt = ours.teach(invoice(2), True, BOB)
    assert receipt.before < 5 <= receipt.after
    assert ours.junked(invoice(4), ACCOUNTS) == [BOB]


@pytest.mark.parametrize(
    ("alias", "own"),
    [
        (f'allow = ["{SUPPLIER}"]', f'block = ["{SUPPLIER}"]'),
        ("threshold = 100", "threshold = 5"),
        ("filter = false", "filter = true"),
    ],
)
def test_an_aliass_settings_hold_for_its_members_and_their_own_win(office, alias, own):
    ours = office(f'{SUSPECT}[recipients."{ACCOUNTS}"]\n{alias}\n[recipients."{BOB}"]\n{own}\n')
    assert ours.junked(invoice(1), ACCOUNTS) == [BOB]
    assert ours.junked(invoice(2), ANN) == [ANN]
    assert ours.junked(invoice(3), ACCOUNTS, SALES) == [BOB, CY]


def test_an_alias_that_may_not_be_the_way_gives_nobody_its_allow_list(office):
    ours = office(f'{SUSPECT}[recipients."{ACCOUNTS}"]\nallow = ["{SUPPLIER}"]\n')
    assert ours.junked(invoice(1), ACCOUNTS, SALES) == [ANN, BOB, CY]
    assert ours.junked(invoice(2), SALES) == [CY]
    assert ours.junked(invoice(3), ACCOUNTS, SALES) == [CY]


def test_a_colleagues_lesson_does_not_pass_for_an_aliass(office):
    ours = office(SUSPECT)
    ours.teach(invoice(1), False, CY)
    assert ours.junked(invoice(2), ACCOUNTS, CY) == [ANN, BOB]


@pytest.mark.parametrize("rescuers", [[ANN], [ANN, BOB]])
def test_a_rescue_holds_for_a_copy_that_serves_several(office, rescuers):
    ours = office(f"actions.reject = 8\n{SUSPECT}", stage=False)
    assert Refusal(ours.config).by_all(ours.arrive(invoice(1), ANN, BOB), [ANN, BOB])
    assert {ours.teach(invoice(1), False, user).caveat for user in rescuers} == {""}
    assert ours.junked(invoice(2), ANN, BOB) == []


def test_a_report_junks_a_shared_copy_only_when_all_agree_and_says_so(office):
    ours = office(stage=False)
    ours.junked(invoice(1), ANN, BOB)
    assert "only if all its people report it" in ours.teach(invoice(1), True, ANN).caveat
    assert ours.junked(invoice(2), ANN, BOB) == []
    ours.teach(invoice(1), True, BOB)
    assert ours.junked(invoice(3), ANN, BOB) == [ANN, BOB]


@pytest.mark.parametrize("stage", [False, True])
def test_a_members_rescue_keeps_the_milter_from_refusing_the_aliass_mail(office, stage):
    ours = office(SUSPECT, stage)
    assert ours.junked(invoice(1), ACCOUNTS)
    assert ours.teach(invoice(1), False, ANN, "imap").caveat == ""
    assert not ours.arrive(invoice(2), ACCOUNTS).spam
    assert ours.arrive(invoice(3), SALES).spam


def test_mail_that_someone_allows_is_not_refused_for_an_alias(office):
    ours = office(f'actions.reject = 8\n{SUSPECT}[recipients."{ANN}"]\nallow = ["{SUPPLIER}"]\n')
    mail = invoice(1), invoice(2).replace(b"orders@", b"other@")
    refused = [Refusal(ours.config).by_anyone(ours.arrive(raw, ACCOUNTS)) for raw in mail]
    assert refused == [False, True]


def test_a_mark_that_release_0_2_gave_on_the_dashboard_still_holds(office):
    ours = office()
    ours.junked(invoice(1), ANN)
    ours.mark(invoice(1), True, ANN)
    with ours.store.writing() as db:  # its marks had 176 bytes, and its effects another basis
        db.execute("UPDATE lessons SET likeness = substr(likeness, 1, 176)")
        db.execute("UPDATE effects SET basis = 1")
    assert ours.junked(invoice(2), ANN, BOB) == [ANN]


def test_a_members_export_has_their_own_outcome_and_erasure_leaves_the_others(office):
    ours = office(f'[recipients."{ANN}"]\nblock = ["{SUPPLIER}"]\n')
    ours.junked(invoice(1), ACCOUNTS)

    def exported(user):
        rows = personal.export(ours.store, Person(user))
        return [(row["table"], row.get("subject"), row.get("verdict")) for row in rows]

    assert exported(ANN) == [("journal", "Invoice 1", "spam"), ("aliases", None, None)]
    personal.erase(ours.store, Person(ANN))
    assert (exported(ANN), exported(BOB)[0]) == ([], ("journal", "Invoice 1", "ham"))
    personal.erase(ours.store, Person(SUPPLIER))
    assert ours.store.rows("SELECT * FROM copies") == []


def test_a_lesson_that_cannot_work_says_why(office):
    ours = office(f'{SUSPECT}[senders]\nblock = ["spam.example"]\n')
    banned = letter(1, "Hello", "An offer", "eve@spam.example")
    assert "spam.example is on the block list" in ours.teach(banned, False, ANN).caveat
    ours.junked(invoice(2), ACCOUNTS)
    assert f"sent to {ACCOUNTS}" in ours.teach(invoice(2), False, "finance@firm.test").caveat


@pytest.mark.parametrize("name", [ANN, "ann"])
def test_undoing_marks_brings_back_the_users_own_lesson(office, name):
    ours, raw = office(), b"Delivered-To: ann@firm.test\r\n" + invoice(1)
    ours.junked(raw, ANN)
    ours.teach(raw, True, name, "imap")
    (own,) = ours.store.rows("SELECT * FROM lessons")
    for spam in (False, True, False):
        ours.mark(raw, spam, ANN)
    assert ours.junked(invoice(2), ANN) == []
    ours.teacher.undo(ANN, key_of(ours, raw))
    (back,) = ours.store.rows("SELECT * FROM lessons")
    assert tuple(back)[1:] == tuple(own)[1:]
    assert ours.junked(invoice(3), ANN) == [ANN]


@pytest.mark.parametrize("record", ["journal", "correspondent", "list", "rescue", None])
@pytest.mark.parametrize("text", [FRAUD, "New bank details enclosed.", ""])
def test_a_report_of_a_suppliers_fraud_marks_that_campaign_alone(office, record, text):
    ours = office('senders.trusted = ["timber.example"]\n' * (record == "list"))
    if record == "journal":
        assert ours.junked(delivery_note(1), CY) == []
    elif record == "correspondent":
        remember(ours.store, BOB, [SUPPLIER], [])
    elif record == "rescue":
        ours.teach(delivery_note(1), False, BOB)
    frauds = [letter(n, "Urgent: payment", f"{text}\r\n\r\n{SIGNATURE}") for n in (2, 3, 4)]
    ours.junked(frauds[0], ANN)
    ours.junked(frauds[1], BOB)  # a copy that nobody reports is no good mail
    assert ("campaign" in ours.teach(frauds[0], True, ANN).caveat) == bool(record)
    assert ours.junked(frauds[2], ANN) == [ANN]
    assert ours.junked(delivery_note(5), ANN) == ([] if record else [ANN])


def test_a_sender_who_is_reported_more_than_wanted_is_stopped(office):
    ours = office()
    texts = ["Have you seen our oak?", FRAUD, "Just bumping this up.", "Shall I close your file?"]
    mail = [letter(n, text, text) for n, text in enumerate(texts)]
    assert [ours.junked(raw, ANN) for raw in mail[:3]] == [[]] * 3
    for raw in mail[1:3]:
        ours.teach(raw, True, ANN)
    assert ours.junked(mail[3], ANN) == [ANN]


@pytest.mark.parametrize("to", [b"orders7@billingdesk-example.onmicrosoft.com", b"sam@example.org"])
def test_a_report_of_a_fraud_through_a_service_spares_its_receipts(office, to):
    ours, sam = office(), "sam@example.org"
    fraud = (CASES / "spam/service-callback.eml").read_bytes()
    fraud = re.sub(rb"(?m)^To: .*", b"To: " + to, fraud)
    receipt = (CASES / "ham/service-receipt.eml").read_bytes()
    session = Envelope("a@mail.example", (sam,), "93.184.216.34")
    before = ours.pipeline.judge(receipt, session, evidence=signed(receipt)).score
    ours.teach(fraud, True, sam)
    assert ours.junked(fraud.replace(b"<1C.", b"<2C.").replace(b"689", b"412"), sam) == [sam]
    assert ours.arrive(receipt, sam).score == before
    refit(ours.store, ours.config, [])
    ours.load()
    assert ours.arrive(receipt, sam).score <= before + 0.5


@pytest.mark.parametrize("sender", ["news@timber.example", "news@paypal.com"])
def test_a_report_stops_a_newsletter_and_not_its_senders_receipts(office, sender):
    ours, head = office(), "List-Unsubscribe: <https://mail.example/leave>\r\n"
    texts = ["The oaks are in leaf.", "Meet our new sawyer.", "Ten uses for sawdust."]
    issues = [letter(n, text, text, sender, head) for n, text in enumerate(texts)]
    assert [ours.junked(raw, ANN) for raw in issues[:2]] == [[], []]
    ours.teach(issues[1], True, ANN)
    assert ours.junked(issues[2], ANN, BOB) == [ANN]
    assert ours.junked(letter(9, "Your receipt", "Thank you for your order.", sender), ANN) == []


@pytest.mark.parametrize(
    ("table", "holds"),
    [
        ("senders", True),
        ('recipients."firm.test"', True),
        (f'recipients."{ACCOUNTS}"', True),
        (f'recipients."{ANN}"', False),
    ],
)
def test_a_report_holds_against_any_allow_list_but_the_users_own(office, table, holds):
    ours = office(f'[{table}]\nallow = ["timber.example"]\n')
    frauds = [letter(n, "Urgent: payment", FRAUD) for n in (1, 2)]
    ours.junked(frauds[0], ACCOUNTS)
    assert ("still let through" in ours.teach(frauds[0], True, ANN).caveat) != holds
    assert ours.junked(frauds[1], ACCOUNTS) == [ANN] * holds
    assert ours.junked(delivery_note(3), ACCOUNTS) == []


def test_a_trusted_sender_gets_a_credit_that_plain_spam_outweighs(office):
    plain, trusting = office().pipeline, office('senders.trusted = ["timber.example"]\n').pipeline
    spam = re.sub(rb"(?m)^From: .*", b"From: " + SUPPLIER.encode(), PHARMACY)
    for raw, evidence, credit in [
        (invoice(1), signed(invoice(1)), 6),
        (invoice(1), Evidence(spf="none", dkim=()), 0),
        (spam, signed(spam), 6),
    ]:
        before, after = (each.judge(raw, evidence=evidence) for each in (plain, trusting))
        assert before.score - after.score == pytest.approx(credit)
    assert after.spam


PHARMACY = (ROOT / "cli/samples/2-pharmacy.eml").read_bytes()
NOTES = [
    ("Lunch", "Lunch at noon?"),
    ("Slides", "See attached, thanks."),
    ("Photo", ""),
    ("Встреча", "Давайте встретимся завтра в десять у входа в библиотеку, я принесу наши чертежи."),
    (
        "Keys",
        "I left the keys of the van with Maria at the front desk, and the tank is nearly full.",
    ),
]


@pytest.mark.parametrize("frame", [f"{BANNER}\n\n{{}}", f"{{}}\n\n{BANNER}", "{}"])
@pytest.mark.parametrize(
    "lure", ["Are you available?", "", *(f"Call me now.\n\n{text}" for _, text in NOTES[3:])]
)
def test_a_report_junks_no_short_note_that_shares_its_banner_or_its_padding(office, frame, lure):
    ours = office()
    spam = [letter(n, "Quick favour", frame.format(lure), "eve@lure.example") for n in (1, 2)]
    ours.teach(spam[0], True, ANN)
    assert ours.junked(spam[1], ANN) == [ANN]
    for number, (subject, text) in enumerate(NOTES):
        note = letter(number, subject, frame.format(text), "kim@club.example")
        assert ours.junked(note, ANN) == []


def test_the_milters_score_crosses_the_queue_and_the_seal_names_nobody(office):
    ours = office()
    verdict = ours.arrive(PHARMACY, ANN, "hidden@firm.test")
    sealed = seal(seal_key(ours.config.state_dir), ours.envelope, verdict)
    other = tag(invoice(1), verdict._replace(seal=sealed))  # which would score far less
    (copy, _) = asyncio.run(judge_copies(ours.pipeline, Pace(), other, ours.envelope)).copies
    assert [(r.name, r.points) for r in copy.verdict.reasons] == [
        (r.name, r.points) for r in verdict.reasons
    ]
    assert max(map(len, sealed.split())) <= 76
    moved = ours.envelope._replace(queue_id="other")
    assert asyncio.run(judge_copies(ours.pipeline, Pace(), other, moved)).unscanned == "unsealed"


@pytest.mark.parametrize("seed", range(8))
def test_a_copy_among_many_gets_what_it_would_alone(office, seed):
    dice, people = random.Random(seed), [f"user{n}@firm.test" for n in range(24)]
    own = [
        "threshold = 90",
        "filter = false",
        *(f'{k} = ["{SUPPLIER}"]' for k in ("block", "trusted")),
    ]
    tables = "".join(f'[recipients."{to}"]\n{dice.choice(own)}\n' for to in dice.sample(people, 5))
    rule = f'[[rules]]\nname = "r"\naction = "junk"\nwhen.recipient = "{dice.choice(people)}"\n'
    ours = office(f'protected.names."Orla Finch" = ["orla@firm.test"]\n{rule}{tables}')
    for user in dice.sample(people, 5):
        ours.teach(invoice(1), dice.random() < 0.5, user)
    for user in dice.sample(people, 5):
        remember(ours.store, user, [SUPPLIER], [])
    together = [copy.verdict[:5] for copy in ours.copies(invoice(2), *people)]
    assert together == [ours.copies(invoice(2), user)[0].verdict[:5] for user in people]
    assert len(set(together)) > 4
