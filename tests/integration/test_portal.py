"""The digest, the users' own page and `mailsift journal`, without Dovecot or a browser."""

import email
import email.policy
import html
import json
import re
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from aiosmtpd.controller import Controller
from msgspec.structs import replace

from mailsift.errors import MailsiftError
from mailsift.learning.own_lists import put_on_list
from mailsift.mail.addresses import Person
from mailsift.mail.evidence import Evidence
from mailsift.portal import links
from mailsift.portal.digest import Digests
from mailsift.portal.server import serve_portal
from mailsift.portal.words import Languages
from mailsift.store import people, personal
from mailsift.store.database import Store
from mailsift.store.secret import secret_of
from tests.support.cli import mailsift, refusal
from tests.support.dashboard import Dashboard, Served, journal_mail, minutes
from tests.support.needs import ROOT
from tests.support.office import ACCOUNTS, ANN, BOB, CY, SUPPLIER, SUSPECT, invoice, letter
from tests.support.ports import free_port
from tests.support.waiting import eventually

POINTS = "".join(
    f'[[rules]]\nname = "p{n}"\npattern = "worth{n} "\npoints = {n}\n' for n in (12, 15, 60)
)
ODD = "<b>Привет</b> & 会議 at https://evil.example/x or www.evil.example or 203.0.113.9"


class Server:
    """A mail server that keeps what it is sent, and may first give other replies."""

    def __init__(self):
        self.mail, self.replies = [], []

    async def handle_DATA(self, server, session, envelope):
        if self.replies:
            return self.replies.pop(0)
        self.mail.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def server():
    controller = Controller(handler := Server(), "127.0.0.1", free_port(), server_hostname="x")
    handler.port = controller.port
    controller.start()
    yield handler
    controller.stop()


@pytest.fixture
def ours(office, server):
    def make(settings="", stage=True):
        own = 'portal.url = "https://spam.firm.test/mail/"\n'
        own += f'sending.relay = "127.0.0.1:{server.port}"\n'
        return office(f"{own}{settings}{POINTS}", stage)

    return make


def worth(points, subject, number=0):
    text = (
        f"The oak boards that you asked about are worth{points} pounds each, and ready at the mill."
    )
    return letter(
        points + number, subject, text, head="Content-Type: text/plain; charset=utf-8\r\n"
    )


def send_digests(office):
    digests, faults = Digests(office.store, office.config), []
    return digests.send(digests.due(), faults.append), faults


@pytest.mark.parametrize("stage", [True, False])
def test_a_digest_lists_the_likeliest_first_and_counts_sure_spam_once(ours, server, stage):
    office = ours(stage=stage)
    for raw in (worth(60, "Sure"), worth(15, "Doubtful"), worth(12, ODD)):
        assert office.junked(raw, "Ann+shop@firm.test")
    assert not office.junked(invoice(1), BOB)
    assert [send_digests(office)[0] for _ in range(2)] == [1, 0]
    (mail,) = server.mail
    assert (mail["To"], mail["Subject"]) == (ANN, "3 messages went to your Junk folder")
    text, page = (mail.get_body([kind]).get_content() for kind in ("plain", "html"))
    for part in (text, html.unescape(page)):
        assert part.index("<b>Привет</b> & 会議") < part.index("Doubtful")
        assert "Sure" not in part and "One message was plainly spam" in part
        assert set(re.findall(r"\w+://[^/]*|www\.\w+|203\.0\.113", part)) == {
            "https://spam.firm.test"
        }
    assert "<b>Привет" not in page and not re.search(r"src=|url\(|<link", page)
    office.junked(worth(12, "Later", 1), ANN)
    send_digests(office)
    assert server.mail[1]["Subject"] == "One message went to your Junk folder"


@pytest.mark.parametrize("client", ["127.0.0.1", "10.0.0.7"])
def test_no_digest_goes_to_an_outsider_whom_a_program_of_ours_wrote_to(ours, server, client):
    office = ours(stage=False)
    office.junked(invoice(1), ANN)
    office.client = client
    assert office.junked(worth(12, "Oak"), "customer@elsewhere.example", BOB)
    send_digests(office)
    assert [mail["To"] for mail in server.mail] == [BOB]


@pytest.mark.parametrize("named", [True, False])
def test_digests_go_out_where_mail_comes_through_a_relay(ours, server, named):
    office = ours('trusted_networks = ["10.0.0.7"]\n' * named, stage=False)
    if named:
        office.junked(invoice(1), "kim@branch.test")
    office.client = "10.0.0.7"
    office.junked(worth(12, "Oak"), ANN)
    assert send_digests(office) == (1, [])


def test_a_user_chooses_how_often_and_in_which_language(ours, server, monkeypatch):
    office = ours()
    people.choose(office.store, ANN, digest="weekly", language="de")
    people.choose(office.store, BOB, digest="never")
    for number in range(2):
        office.junked(worth(12, "Oak", number), ACCOUNTS, CY)
        send_digests(office)
    assert [mail["To"] for mail in server.mail] == [ANN, CY, CY]
    later = time.time() + 7 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    send_digests(office)
    assert server.mail[3]["Subject"] == "Eine Nachricht ist in Ihrem Spam-Ordner gelandet"
    assert len(server.mail) == 4


def test_no_digest_goes_twice_and_one_that_was_deferred_is_not_lost(ours, server):
    office = ours()
    office.junked(worth(12, "Oak"), ANN, BOB, CY)
    first, second = (Digests(office.store, office.config) for _ in range(2))
    due, server.replies = second.due(), ["451 later", "550 gone"]
    assert first.send(first.due(), lambda _: None) == 1
    assert second.send(due, pytest.fail) == 1
    assert [mail["To"] for mail in server.mail] == [CY, ANN]


def test_a_digest_waits_for_a_server_that_is_down(ours, server):
    office = ours()
    office.junked(worth(12, "Oak"), ANN)
    down = replace(
        office.config, sending=replace(office.config.sending, relay=f"127.0.0.1:{free_port()}")
    )
    digests = Digests(office.store, down)
    with pytest.raises(MailsiftError, match="Connection refused"):
        digests.send(digests.due(), pytest.fail)
    assert send_digests(office) == (1, [])


def test_translations_are_whole_and_a_site_may_add_its_own(office, tmp_path):
    english, german = ((ROOT / f"portal/words/{code}.toml").read_text() for code in ("en", "de"))
    assert re.findall(r"(?m)^\w+|\$\w+", german) == re.findall(r"(?m)^\w+|\$\w+", english)
    (folder := tmp_path / "words").mkdir()
    (folder / "NL.toml").write_bytes(b'\xef\xbb\xbf\r\ntitle = "Uw post"\r\n')
    config = office('digest.translations = "words"\n').config
    words = Languages(config).first_of("", "nl-BE,en;q=0.5")
    assert (words("title"), words("older")) == ("Uw post", "Older")
    (folder / "fr.toml").write_text('titel = "x"')
    with pytest.raises(MailsiftError, match="titel is not one of"):
        Languages(config)


@pytest.fixture
def page():
    """Opens the page of an office, and gives a function that asks it as a user."""
    served = []

    def serve(office):
        served.append(
            site := Served(lambda sock: serve_portal(sock, lambda: office.pipeline)).__enter__()
        )

        def ask(user, form=None, token=None, path="/"):
            token = token or links.token_for(secret_of(office.store), user)
            answer = site.ask(f"{path}?t={token}&show=all", form)
            if form and answer.status == 303:
                return parse_qs(urlsplit(answer.headers["Location"]).query)["done"][0]
            return answer

        return ask

    yield serve
    for site in served:
        site.__exit__()


def entry_of(office):
    return office.store.rows("SELECT max(id) FROM journal")[0][0]


@pytest.mark.parametrize("traced", [True, False])
def test_not_spam_is_a_lesson_that_can_be_undone_and_is_nobody_elses(ours, page, traced):
    ask = page(office := ours(SUSPECT))
    assert office.junked(invoice(1), ACCOUNTS) == [ANN, BOB]
    if not traced:
        office.store.rows("DELETE FROM traces RETURNING 1")
    assert ask(CY, {"rescue": entry_of(office)}) == "gone"
    assert "Invoice 1" not in ask(CY).text
    assert ask(ANN, {"rescue": entry_of(office)}) == "taught"
    assert office.junked(invoice(2), ACCOUNTS) == [BOB]
    (lesson,) = re.findall(r'name="undo" value="(\d+)', ask(ANN).text)
    assert [ask(user, {"undo": lesson}) for user in (BOB, ANN)] == ["gone", "undone"]
    assert office.junked(invoice(3), ACCOUNTS) == [ANN, BOB]


def test_own_lists_hold_and_come_after_the_admins_bans(ours, page):
    ask = page(
        office := ours(
            f'senders.block = ["spam.example"]\nsenders.allow = ["club.example"]\n{SUSPECT}'
        )
    )
    for sender, name in (
        (f"Orla <{SUPPLIER.upper()}>", "allow"),
        ("spam.example", "allow"),
        ("@club.example", "block"),
    ):
        assert ask(ANN, {"sender": sender, "list": name}) == f"{name}ed"
    assert office.junked(invoice(1), ACCOUNTS) == [BOB]
    assert office.junked(letter(2, "Walks", "Come along", "kim@club.example"), ACCOUNTS) == [ANN]
    (copy,) = office.copies(letter(3, "Offer", "Come along", "eve@spam.example"), ANN)
    assert copy.verdict.spam and copy.verdict.banned
    assert ask(ANN, {"rescue": entry_of(office)}) == "banned"
    assert ask(ANN, {"remove": SUPPLIER}) == "removed"
    assert office.junked(invoice(4), ACCOUNTS) == [ANN, BOB]


@pytest.mark.parametrize(
    ("sender", "outcome"),
    [
        ("gmail.com", "too_wide"),
        ("co.uk", "too_wide"),
        ("com", "no_sender"),
        ("0.0.0.0/0", "no_sender"),
        ("file:/etc/passwd", "no_sender"),
        ("", "no_sender"),
    ],
)
def test_an_entry_must_name_a_sender(ours, page, sender, outcome):
    assert page(ours())(ANN, {"sender": sender, "list": "allow"}) == outcome


def test_mail_that_a_member_allows_is_not_refused_for_the_alias(ours):
    office = ours(SUSPECT)
    office.junked(invoice(1), ACCOUNTS)
    put_on_list(office.store, office.config, ANN, SUPPLIER, allow=True)
    assert office.arrive(invoice(2), ACCOUNTS).action == "junk"


def test_an_expired_or_altered_link_opens_nothing(ours, page, monkeypatch):
    ask = page(office := ours(SUSPECT))
    office.junked(invoice(1), ANN)
    good, others = (links.token_for(secret_of(office.store), user) for user in (ANN, BOB))
    user, expiry, mac = good.split(".")
    monkeypatch.setattr(links, "DAYS", -1)
    expired = links.token_for(secret_of(office.store), ANN)
    for token in (
        expired,
        f"{user}.{others.partition('.')[2]}",
        f"{user}.9{expiry}.{mac}",
        good[:-1],
        "%FF.1.x",
    ):
        for form in (None, {"sender": SUPPLIER, "list": "allow"}):
            answer = ask(ANN, form, token)
            assert (answer.status, "Invoice" in answer.text) == (403, False)
    assert people.all_entries(office.store) == []
    assert [
        ask(ANN, token=good, path=path).status for path in ("/mail/", "/journal", "/login")
    ] == [200, 404, 404]


def test_a_new_link_goes_only_to_a_real_mailbox_and_the_answer_is_the_same(ours, page, server):
    ask = page(office := ours())
    office.junked(invoice(1), ANN, BOB)
    names = ("nobody@firm.test", "Ann@firm.test", ANN, "a@b\r\nBcc: c@d", BOB)
    answers = {ask(ANN, {"address": name}, "old").text for name in names}
    eventually(lambda: len(server.mail) == 2)
    assert (len(answers), [mail["To"] for mail in server.mail]) == (1, [ANN, BOB])
    token = re.search(r"t=(\S+)", server.mail[0].get_content())[1]
    assert "Invoice 1" in ask(ANN, token=token).text


def test_an_outsider_whom_a_program_of_ours_wrote_to_gets_no_link(ours, page, server):
    ask = page(office := ours())
    office.junked(invoice(1), ANN)
    office.client = "127.0.0.1"
    office.arrive(invoice(2), "customer@elsewhere.example")
    for name in ("customer@elsewhere.example", ANN):
        ask(ANN, {"address": name}, "old")
    eventually(lambda: server.mail)
    assert server.mail[0]["To"] == ANN


@pytest.mark.parametrize(
    ("earlier", "forgery_is_junked"),
    [
        (Evidence(spf="fail", dkim=(), dmarc="fail"), True),
        (Evidence(spf="temperror", unavailable=True), True),
        (Evidence(spf="none", dkim=(), dmarc="none"), False),
    ],
)
def test_only_mail_that_plainly_lacks_spf_and_dkim_lets_a_user_allow_without_them(
    ours, earlier, forgery_is_junked
):
    office = ours(f'authentication.trusted_ids = ["mx.firm.test"]\n{SUSPECT}')
    office.evidence = lambda _: earlier
    office.junked(invoice(1), ANN)
    put_on_list(office.store, office.config, ANN, SUPPLIER, allow=True)
    office.evidence = lambda _: Evidence(spf="none", dkim=(), dmarc="none")
    assert bool(office.junked(invoice(2), ANN)) == forgery_is_junked


def test_export_and_erasure_cover_what_a_user_has_chosen(ours):
    office = ours()
    put_on_list(office.store, office.config, ANN, SUPPLIER, allow=False)
    people.choose(office.store, ANN, digest="never")
    assert [row["table"] for row in personal.export(office.store, Person(ANN))] == [
        "people",
        "entries",
    ]
    personal.erase(office.store, Person(ANN))
    assert list(personal.export(office.store, Person(ANN))) == []


def test_the_admin_sees_and_changes_a_users_entries(tmp_path):
    with Dashboard(tmp_path) as site:
        site.sign_in()
        site.ask("/users", {"user": "Ann+x@firm.test", "sender": SUPPLIER, "list": "block"})
        assert ANN in site.ask("/users").text
        assert SUPPLIER in site.ask(f"/users?user={ANN}").text
        assert (
            site.ask("/users", {"user": ANN, "sender": "gmail.com", "list": "allow"}).status == 400
        )
        site.ask("/users", {"user": ANN, "remove": SUPPLIER})
    with Store(str(tmp_path)) as store:
        assert people.all_entries(store) == []


def test_a_user_is_told_which_marks_were_the_admins(tmp_path):
    with Dashboard(tmp_path) as site, Store(str(tmp_path)) as store:
        site.sign_in()
        journal_mail(store, site.pipeline, minutes(1), ANN)
        path = f"/?show=all&t={links.token_for(secret_of(store), ANN)}"
        with Served(lambda sock: serve_portal(sock, lambda: site.pipeline)) as portal:
            site.ask("/journal/1", {"mark": "ham", "user": ANN})
            page = portal.ask(path).text
            assert "administrator has said" in page and "administrator did this for you" in page
            portal.ask(path, {"undo": "1"})
            portal.ask(path, {"rescue": "1"})
            page = portal.ask(path).text
            assert "You have said" in page and "administrator" not in page


def test_the_commands_say_where_mail_went(ours, tmp_path):
    office = ours(f'[recipients."{BOB}"]\nfilter = false\n')
    office.junked(worth(12, "Счёт \x1b[2J"), ACCOUNTS)
    office.junked(letter(2, "Walks", "Come along", "kim@club.example"), CY)
    (config := tmp_path / "c.toml").write_text(office.text.replace("portal.url", "# portal.url"))

    def journal(*words):
        lines = mailsift("journal", "--config", config, "--json", *words).stdout.splitlines()
        return [(row["mailbox"], row["outcome"]) for row in map(json.loads, lines)]

    alias = [(ANN, "tagged"), (BOB, "passed")]
    assert journal("--since", "1h") == [(CY, "passed"), *alias]
    assert journal("--user", ACCOUNTS) == journal("--from", "timber.example") == alias
    assert journal("--user", "ANN@firm.test") == journal("СЧЁТ", "ann") == alias[:1]
    assert journal("--since", "2999-01-01") == journal("--user", "eve@firm.test") == []
    shown = mailsift("journal", "--config", config, "--user", ANN).stdout.decode()
    assert "tagged as spam" in shown and "\x1b" not in shown
    assert "--since" in refusal(mailsift("journal", "--config", config, "--since", "soon"))
    for _ in range(2):
        printed = mailsift("digest", "--config", config, "--user", ANN, "--print").stdout.decode()
        assert "Счёт" in printed and "move it from Junk" in printed
