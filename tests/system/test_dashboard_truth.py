"""The journal and the pages about many messages say only what happened."""

import html
import re
import shlex
import smtplib
import socket
import sqlite3
import time
from contextlib import closing
from urllib.parse import urlencode

import pytest

from mailsift.config.settings import Actions, Recipient, Senders
from mailsift.mail.printable import printable
from mailsift.mail.values import Copy, Envelope, Fate, Heading, Verdict
from mailsift.milter.entrance import JOURNALLED_A_MINUTE
from mailsift.pipeline import Pipeline
from mailsift.portal.items import item_of
from mailsift.store import overview
from mailsift.store.copies import Delivery, write_copies
from mailsift.store.database import Store
from mailsift.store.journal import Entry, write_entries
from mailsift.store.mailboxes import mail_of
from mailsift.store.schema import MIGRATIONS
from mailsift.store.search import search
from mailsift.store.serialise import envelope_json
from tests.support.cli import letter, mailsift
from tests.support.dashboard import STARTER, Dashboard, add_entry, add_lesson
from tests.support.waiting import eventually

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"


def page(state, path, **settings):
    with Dashboard(state, **settings) as site:
        site.sign_in()
        return html.unescape(site.ask(path).text)


def figures(state):
    found = re.findall(r'([\w ]+)</dt><dd class="value">(\d+)', page(state, "/"))
    return {name: int(number) for name, number in found}


def mail(name, body="See you at noon."):
    return f"Message-ID: <{name}@example.org>\r\nSubject: {name}\r\n\r\n{body}\r\n".encode()


def stopped_journal(site):
    site.process.terminate()
    assert site.process.wait(30) == 0
    with Store(str(site.folder / "state")) as store:
        return store.rows("SELECT * FROM journal ORDER BY time")


def test_traffic_counts_each_message_once_by_what_the_proxy_did(site):
    site.replies = ["451 4.3.0 later"] * 3 + [
        "250 2.0.0 Ok: queued as 9C1D2E",
        "451 later",
        "554 no",
    ]
    settings = site.settings(50).replace("workers = 2", "workers = 1")
    site.config.write_text(
        settings.replace("[proxy]\n", "[proxy]\nbefore_queue = true\n")
        + '[learning]\nhoneypots = ["trap@example.org"]\n'
        + '[recipients."strict@example.org"]\nreject = true\n'
    )
    site.start()
    sent = [(mail("retried"), "b")] * 4 + [(mail("waiting"), "b"), (mail("unwanted"), "b")]
    sent += [(mail("trapped"), "trap"), (mail("junk", GTUBE), "b"), (mail("bad", GTUBE), "strict")]
    codes = []
    for message, user in sent:
        with site.connect() as client:
            try:
                client.sendmail("a@example.org", [f"{user}@example.org"], message)
                codes.append(250)
            except smtplib.SMTPDataError as error:
                codes.append(error.smtp_code)
    assert codes == [451, 451, 451, 250, 451, 554, 250, 250, 550]
    rows = stopped_journal(site)
    assert [row["outcome"] for row in rows[:4]] == ["deferred"] * 3 + ["passed"]
    assert (rows[3]["message_id"], rows[3]["next_queue_id"]) == ("<retried@example.org>", "9C1D2E")
    assert {row["model"] for row in rows} == {STARTER}
    assert figures(site.folder / "state") == {
        "Messages": 6,
        "Let through": 1,
        "Tagged as spam": 1,
        "Refused": 1,
        "Caught by a honeypot": 1,
        "Deferred": 1,
        "Refused by the next hop": 1,
    }


def ask(path, request):
    with socket.socket(socket.AF_UNIX) as sock, sock.makefile("rb") as answer:
        sock.settimeout(30)
        sock.connect(str(path))
        sock.sendall(request)
        return answer.read()


def packets(*all):
    return b"".join(len(one).to_bytes(4) + one for one in all)


@pytest.mark.parametrize(
    ("actions", "outcome"),
    [("", "tagged"), ("reject = 15", "refused"), ("reject = 15\nshadow = true", "passed")],
)
def test_the_other_entrances_record_what_they_did(site, actions, outcome):
    names = ("milter", "rspamd", "spamd")
    listeners = "".join(f'[{name}]\nlisten = "unix:{site.folder}/{name}"\n' for name in names)
    site.config.write_text(f"{site.settings(5)}{listeners}[actions]\n{actions}\n")
    site.start()
    spam = mail("junk", GTUBE)
    length = b"Content-Length: %d\r\n\r\n" % len(spam)
    options = b"O" + b"".join(number.to_bytes(4) for number in (6, 0x1FF, 0))
    steps = b"M<a@example.org>\0", b"R<b@example.org>\0", b"N", b"B" + GTUBE.encode(), b"E", b"Q"
    ask(site.folder / "milter", packets(options, *steps))
    ask(site.folder / "rspamd", b"POST /checkv2 HTTP/1.0\r\n" + length + spam)
    ask(site.folder / "spamd", b"CHECK SPAMC/1.5\r\n" + length + spam)
    said = [(row["entrance"], row["outcome"]) for row in stopped_journal(site)]
    assert said == [("milter", outcome), ("rspamd", outcome), ("spamd", "answered")]


def test_mail_that_is_refused_for_its_size_is_on_record_and_a_flood_of_it_in_part(site):
    listeners = "".join(
        f'[{name}]\nlisten = "unix:{site.folder}/{name}"\n' for name in ("rspamd", "spamd")
    )
    settings = site.settings(5).replace("workers = 2", "workers = 1")
    site.config.write_text(f"{settings}{listeners}[limits]\nmessage_size = 2000\n")
    site.start()
    large = b"Subject: " + b"x" * 3000 + b"\r\n"
    rest = b"Content-Length: %d\r\n\r\n%s" % (len(large), large)
    for verb in (b"TELL", b"CHECK"):  # a lesson is no mail
        assert b" 65 " in ask(
            site.folder / "spamd", verb + b" SPAMC/1.5\r\nUser: s@b.test\r\n" + rest
        )
    assert b" 413 " in ask(
        site.folder / "rspamd", b"POST /checkv2 HTTP/1.0\r\nRcpt: r@b.test\r\n" + rest
    )
    with site.connect() as client:
        client.ehlo()
        client.mail("late@a.test")
        client.rcpt("p@b.test")
        assert client.data(large)[0] == 552
        assert {client.mail("early@a.test", ["SIZE=3000"])[0] for _ in range(300)} == {552}
    rows = stopped_journal(site)
    assert [(row["entrance"], row["sender"], row["recipients"]) for row in rows[:4]] == [
        ("spamd", None, '["s@b.test"]'),
        ("rspamd", None, '["r@b.test"]'),
        ("proxy", "late@a.test", '["p@b.test"]'),
        ("proxy", "early@a.test", "[]"),
    ]
    state, count = site.folder / "state", 2 + JOURNALLED_A_MINUTE
    assert figures(state) == {"Messages": count, "Refused for its size": count}
    assert "refused for its size" in page(state, "/journal?q=late@a.test")
    assert "the client that asked decided" in page(state, "/journal/1")
    assert "larger than the 2,000 bytes" in page(state, "/journal/3")
    with Store(state) as store:
        (item,) = map(item_of, mail_of(store, "p@b.test", 0))
    assert (item.fate, item.why) == ("refused", "too_large")


def test_one_queue_id_is_one_message_and_a_new_one_is_another(place):
    verdict = Verdict(False, 0, 0, 5, heading=Heading("k", "", ""))
    with Store(place) as store:
        for when, queue_id in enumerate(["A", "A", "B", None, None]):
            entry = Entry(when, "proxy", Envelope(queue_id=queue_id), verdict, Fate("passed"))
            write_entries(store, [entry])
        assert overview.traffic(store, [0, 9]).counts == [{"passed": 4}]


def test_an_older_releases_rows_claim_no_outcome(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as db:
        db.executescript(
            f"{MIGRATIONS[0]}; PRAGMA user_version = 1; INSERT INTO journal VALUES (1,"
            f" {time.time()}, 'k', 'proxy', '', '', '', '[]', '', 'Счёт', 'spam', 6, 5, '[]',"
            " '{}', NULL)"
        )
    assert figures(tmp_path) == {"Messages": 1, "Judged spam": 1}
    listed = page(tmp_path, "/journal?" + urlencode({"q": "счёт"}))
    assert 'href="/journal/1"' in listed and "tagged" not in listed
    assert "no recent mail that this model can score" in page(tmp_path, "/threshold?at=7")


def test_thresholds_instruction_changes_a_running_daemon(site, tmp_path):
    site.start()
    program, *words = shlex.split(
        re.search("<pre>(.*)</pre>", page(tmp_path, "/threshold?at=-2.5"))[1]
    )
    assert program == "mailsift"
    assert mailsift(*words, "--config", site.config).returncode == 0
    with site.connect() as client:
        eventually(lambda: "required=-2.5" in site.send(client))


def test_lessons_gives_the_verdict_under_todays_settings(tmp_path):
    with Store(tmp_path) as store, store.writing() as db:
        add_lesson(db, "Minutes of the meeting", "ann@example.org", False, -3, -4)
    with Dashboard(tmp_path) as site:
        site.sign_in()
        for threshold, verdict in ((40.0, "ham"), (-40.0, "spam")):
            site.pipeline = Pipeline(site.pipeline.config, site.pipeline.model, None, threshold)
            assert all(f"now {verdict}, at" in site.ask(path).text for path in ("/", "/lessons"))
    assert "now ham, at" in page(tmp_path, "/lessons")
    blocked = Senders(block=("ann@example.org",))
    assert "now spam, at" in page(tmp_path, "/lessons", senders=blocked)
    own = {"sales@example.org": Recipient(threshold=-40.0)}
    assert "now spam, at" in page(tmp_path, "/lessons", recipients=own)


def test_large_lessons_make_shorter_pages_and_none_is_skipped(place, monkeypatch):
    monkeypatch.setattr(overview, "LESSONS_BYTES", 100)
    with Store(place) as store:
        with store.writing() as db:
            for number in range(7):
                add_lesson(db, str(number), "ann@example.org", False, 0, 0)
        pages = [overview.lessons(store, None)]
        while pages[-1].older:
            pages.append(overview.lessons(store, pages[-1].older))
    assert len(pages) > 1
    assert "".join(row["subject"] for each in pages for row in each.rows) == "6543210"


def test_search_finds_text_as_people_type_it(place):
    subjects = [
        "Счёт за май",
        "It\u2019s \u201cfree\u201d",
        "会議\u3000資料",
        "Prix\xa0: 5",
        "[list] a",
    ]
    subjects += ["می\u200cروم", "Straße", "Cafe\u0301"]
    typed = ["счёт", 'it\'s "FREE"', "会議 資料", "prix :", "[", "میروم", "STRASSE", "café"]
    with Store(place) as store:
        with store.writing() as db:
            for subject in subjects:
                add_entry(db, 0, 0, subject)
            ids = {"message_id": "<X1@h>", "next_queue_id": "9C1D2E"}
            add_entry(db, 0, 0, "ids", recipients='["p@q","r@s"]', **ids)

        def found(text):
            return [row["subject"] for row in search(store, text, "", None).rows]

        assert [found(text) for text in typed] == [[subject] for subject in subjects]
        assert [found(text) for text in ("<x1@h>", "9c1d2e", "R@s", "r@s p@q")] == [["ids"]] * 4
        assert [found(text) for text in ('","', "p@qr@s", ".*")] == [[]] * 3


@pytest.mark.parametrize(
    ("typed", "subjects"),
    [
        ("indirim", ["İNDİRİM"]),
        ("ışık", ["IŞIK"]),
        ("προσφορά", ["ΠΡΟΣΦΟΡΑ"]),
        ("été", ["SOLDES D'ETE"]),
        ("하", []),
        ("か", []),
        ("[SPAM] Soldes d\u2019été", ["SOLDES D'ETE"]),
        ("[spam]", ["SOLDES D'ETE"]),
        ("Relay7.Shop.example", ["SOLDES D'ETE"]),
        ("client_name", []),
        ("news@shop.example soldes", ["SOLDES D'ETE"]),
        ("news@shop.example indirim", []),
    ],
)
def test_the_page_and_the_command_find_the_same(tmp_path, typed, subjects):
    with Store(tmp_path) as store, store.writing() as db:
        for subject in ("İNDİRİM", "IŞIK", "ΠΡΟΣΦΟΡΑ", "한국 がっこう"):
            add_entry(db, 1, 0, subject)
        envelope = envelope_json(Envelope(client_name="relay7.shop.example"))
        add_entry(db, 1, 9, "SOLDES D'ETE", "news@shop.example", envelope=envelope)
    actions = Actions(subject_tag="[SPAM]")
    listed = page(tmp_path, f"/journal?{urlencode({'q': typed})}", actions=actions)
    assert re.findall(r'"subject">([^<]*)', listed) == subjects
    config = tmp_path / "mailsift.toml"
    config.write_text(f"state_dir = '{tmp_path}'\nactions.subject_tag = '[SPAM]'\n")
    printed = mailsift("journal", typed, "--config", config)
    assert (printed.returncode, re.findall("Subject: (.*)", printed.stdout.decode())) == (
        0,
        subjects,
    )


def test_a_mailbox_among_the_words_shows_what_that_mailbox_got(place):
    ham = Verdict(False, 1, 0, 5, heading=Heading("k", "", "Win a prize"))
    got = {"ann@a.test": ham, "bob@b.test": ham._replace(spam=True, score=9)}
    with Store(place) as store:
        write_entries(store, [Entry(1, "milter", Envelope(queue_id="Q"), ham)])
        copies = (Copy(mailbox, ((),), (), verdict) for mailbox, verdict in got.items())
        write_copies(store, [Delivery(1, "Q", copy, Fate("passed")) for copy in copies])
        typed = ("prize bob", "ann@a.test prize", "win a prize", "bob lottery")
        found = [[row["verdict"] for row in search(store, text).rows] for text in typed]
    assert found == [["spam"], ["ham"], ["mixed"], []]


@pytest.mark.parametrize(
    "text", ["Prix\xa0: 5\u202f€", "会議\u3000資料", "می\u200cروم\u200f", "👩\u200d💻"]
)
def test_ordinary_text_is_not_escaped(text, tmp_path):
    assert printable(f"{text}\x1b") == f"{text}\\x1b"
    with Store(tmp_path) as store, store.writing() as db:
        add_entry(db, 0, 0, text)
    assert text in page(tmp_path, "/journal")
    (tmp_path / text).write_bytes(letter(False))
    assert text.encode() in mailsift("check", tmp_path / text).stdout


@pytest.mark.parametrize("char", "\0\t\n\x7f\x85\x9b\u2028\u2029\u202a\u202e\u2066\u2069\uffff")
def test_what_acts_on_other_text_is_escaped(char):
    assert printable(f"é{char}") == f"é{ascii(char)[1:-1]}"
