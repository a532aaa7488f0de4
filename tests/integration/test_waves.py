"""Waves, mail bombs and alerts, without Dovecot."""

import email
import email.policy
import json
import re
import time
from email.utils import formatdate

import pytest

from mailsift.learning.follower import Follower
from mailsift.learning.waves import call_off, note_waves
from mailsift.mail.notices import notice
from mailsift.policy.refusal import Refusal
from mailsift.store import incidents
from mailsift.store.correspondents import remember
from mailsift.store.database import Store
from mailsift.store.history import Entry, record
from mailsift.store.outgoing import count
from mailsift.store.secret import secret_of
from tests.support.cli import letter as plain_letter
from tests.support.cli import mailsift
from tests.support.office import ANN, BOB, CY, SALES, SUPPLIER, delivery_note, letter
from tests.support.waiting import eventually

DAN, EVA = "dan@firm.test", "eva@firm.test"
LEAVE = "List-Unsubscribe: <https://mail.example/leave>\r\n"
SIGN_UPS = [
    "Please confirm your subscription",
    "Bitte bestätigen Sie Ihre Anmeldung",
    "Подтвердите регистрацию",
    "会員登録のご案内",
    "Bienvenue chez nous",
]


def lure(number, sender=None, head=""):
    text = (
        f"Dear {('Ann', 'Mr Bob Li', 'colleague')[number % 3]},\r\n\r\nThe rota for next month is "
        "now in the shared folder. Please look over your shifts before the team meets on Friday, "
        f"and tell me of any clash.\r\n\r\nhttps://rota.example/s/{number * 7919}\r\n"
    )
    return letter(number, "The new rota", text, sender or f"hr@host{number}.example", head)


def report(ours, users, **options):
    for number, user in enumerate(users):
        ours.junked(lure(number, **options), user if "@" in user else ANN)
        ours.teach(lure(number, **options), True, user)


def noted(ours):
    note_waves(ours.store, ours.pipeline, Follower())
    return [(each.kind, each.name, each.messages) for each in incidents.of_last_day(ours.store)]


@pytest.mark.parametrize(
    ("users", "wave"),
    [
        ([ANN, BOB, CY], True),
        ([""], True),
        ([ANN, BOB, "(honeypot)"], True),
        ([ANN, BOB], False),
        ([ANN, "(honeypot)", "(honeypot)"], False),
        ([ANN, "Ann+shop@firm.test", "ann@old-name.test"], False),
        ([ANN, CY, SALES], False),
    ],
)
def test_three_people_or_the_admin_make_a_wave(office, users, wave):
    ours = office()
    report(ours, users)
    assert noted(ours) == [("wave", "The new rota", len(users))] * wave
    assert ours.junked(lure(9), DAN) == [DAN] * wave
    assert ours.junked(delivery_note(10), DAN) == []


def test_further_reports_join_their_wave_and_it_can_be_called_off(office):
    ours = office()
    report(ours, [ANN, BOB, CY])
    noted(ours)
    ours.teach(lure(5), True, EVA)
    assert len(noted(ours)) == 1
    call_off(ours.store, 1, among_nodes=False)
    assert ours.junked(lure(9), DAN, ANN) == [ANN]


def test_a_wave_ends_when_a_report_is_taken_back(office):
    ours = office()
    report(ours, [ANN, BOB, CY])
    ours.teach(lure(2), None, CY)
    assert ours.junked(lure(9), DAN) == []


def test_the_admins_lessons_on_old_mail_are_no_incident(office):
    ours = office()
    ours.teach(plain_letter(True), True, "")
    assert noted(ours) == []


def test_a_wave_from_a_suppliers_account_gets_past_all_but_a_users_own_word(office):
    ours = office(f'senders.allow = ["{SUPPLIER}"]\n[recipients."{EVA}"]\nallow = ["{SUPPLIER}"]\n')
    remember(ours.store, DAN, [SUPPLIER], [])
    report(ours, [ANN, BOB, CY], sender=SUPPLIER)
    assert ours.junked(lure(9, SUPPLIER), DAN, EVA) == [DAN]
    assert ours.junked(delivery_note(10), DAN) == []


@pytest.mark.parametrize("tie", ["read", "rescued", "written to", "written to later", None])
def test_a_newsletter_that_three_tire_of_still_reaches_its_readers(office, tie):
    ours, news = office(), {"sender": "news@club.example", "head": LEAVE}
    earlier = letter(20, "Spring walks", "The paths by the river are open again.", **news)
    if tie == "read":
        ours.junked(earlier, DAN)
    elif tie == "rescued":
        ours.teach(earlier, False, DAN)
    elif tie == "written to":
        remember(ours.store, DAN, [news["sender"]], [])
    report(ours, [ANN, BOB, CY], **news)
    if tie == "written to later":
        remember(ours.store, DAN, [news["sender"]], [])
    assert ours.junked(lure(9, **news), DAN, ANN) == ([ANN] if tie else [DAN, ANN])


def sign_up(number, age=0):
    subject = SIGN_UPS[number % len(SIGN_UPS)]
    text = "Thanks for joining our reading group. We meet on the first Monday of each month."
    sender = f"club@group{number}.example"
    return letter(number, subject, text, sender, date=formatdate(time.time() - age))


def test_a_bomb_on_a_new_site_is_junked_and_known_senders_get_through(office, monkeypatch):
    ours = office('actions.reject = 6\nsenders.trusted = ["bank.example"]\n')
    ours.junked(delivery_note(1000), ANN)
    remember(ours.store, ANN, ["kim@friends.example"], [])
    junked = [bool(ours.junked(sign_up(number), ANN)) for number in range(40)]
    assert junked == [False] * 20 + [True] * 20
    verdict = ours.arrive(sign_up(40), ANN)
    assert verdict.reasons[0].name == "MAIL_BOMB"
    assert not Refusal(ours.config).by_all(verdict, [ANN])
    assert noted(ours) == [("bomb", ANN, 20)]

    assert ours.junked(sign_up(41), ANN, BOB) == [ANN]
    for sender in (SUPPLIER, "kim@friends.example", "alerts@bank.example", "service@paypal.com"):
        assert (
            ours.junked(
                letter(1001, "Minutes", "We met on Monday and agreed the plan.", sender), ANN
            )
            == []
        )
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert ours.junked(sign_up(42), ANN) == []


def test_a_queue_that_empties_is_no_bomb(office):
    ours = office()
    assert not any(ours.junked(sign_up(n, age=300 * (60 - n)), ANN) for n in range(60))


@pytest.mark.parametrize("head", ["", LEAVE])
def test_many_new_senders_on_a_first_day_are_no_bomb(office, head):
    ours = office()
    for number in range(80):
        subject = "I cannot confirm my order" if number % 3 == 0 else f"Question on order {number}"
        raw = letter(number, subject, "Could you look at it?", f"a@shop{number}.example", head)
        assert ours.junked(raw, ANN) == []


@pytest.mark.parametrize(("a_day", "bomb"), [(0, True), (300, False)])
def test_a_burst_of_any_machines_mail_is_a_bomb_only_if_it_is_unusual(office, a_day, bomb):
    ours = office()
    with ours.store.writing() as db:
        times = [time.time() - 5 * 86400 * (1 - n / (5 * a_day + 1)) for n in range(5 * a_day + 1)]
        rows = [(ANN, f"old{n}.example", when, when) for n, when in enumerate(times)]
        db.executemany("INSERT INTO acquaintances VALUES (?, ?, ?, ?, 'machine', 1)", rows)
    for number in range(55):
        sender = f"noreply@site{number}.example"
        junked = ours.junked(letter(number, "Hyvää päivää", "Hei!", sender, date=formatdate()), ANN)
    assert junked == [ANN] * bomb


def test_our_own_mail_is_never_junked_or_learned_and_a_forged_one_is(office):
    ours = office('[[rules]]\nname = "all"\npattern = "."\naction = "junk"\n')
    own = notice(
        secret_of(ours.store), "postmaster@firm.test", ANN, "Спам", "Cheap pills", "<p>a</p>"
    )
    assert ours.junked(b"Received: from x\r\n" + own, ANN) == []
    assert ours.teach(own, True, ANN).outcome == "ignored"
    for forged in (
        own.replace(b"Cheap", b"Dear"),
        own + b"more",
        own.replace(b"\r\n\r\n", b"\r\nSubject: other\r\n\r\n", 1),
        notice(b"another site's", "postmaster@firm.test", ANN, "Spam", "Cheap pills"),
    ):
        assert ours.junked(forged, ANN) == [ANN]


def test_the_admin_hears_once_of_each_incident(site):
    site.config.write_text(f'alerts.to = "admin@example.org"\n{site.settings(5)}')
    site.start()
    port = re.search(r"proxy listening on \S+:(\d+)", site.log_file.read_text())[1]
    site.config.write_text(f'sending.relay = "127.0.0.1:{port}"\n{site.config.read_text()}')
    site.logged("reloaded:")
    with Store(str(site.folder / "state")) as store:
        count(store, "eve@example.org", "deferred")
        record(store, Entry("refused", 1, 1, "It tags more good mail."))
    for user in (ANN, BOB, CY):
        mailsift("learn", "--config", site.config, "--spam", "--user", user, "-", stdin=lure(1))
    eventually(lambda: len(site.delivered) == 3)
    mail = [email.message_from_bytes(raw, policy=email.policy.default) for raw in site.delivered]
    assert sorted(each["Subject"] for each in mail) == [
        "mailsift: A wave of spam: The new rota",
        "mailsift: Retraining was refused: It tags more good mail.",
        "mailsift: The outgoing mail of eve@example.org is being deferred",
    ]
    assert f"Reported by: {ANN}, {BOB}, {CY}" in mail[-1].get_content()
    site.logged("incident 3: A wave of spam: The new rota")
    status = json.loads(mailsift("status", "--config", site.config, "--json").stdout)
    assert [each["kind"] for each in status["incidents"]] == ["account", "retraining", "wave"]
    assert b"The new rota (incident 3" in mailsift("status", "--config", site.config).stdout
    assert len(site.delivered) == 3
