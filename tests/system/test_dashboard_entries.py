"""In Chromium, through nginx with TLS, a daemon's dashboard tells what happened, and cures it."""

import base64
import contextlib
import gzip
import hashlib
import json
import re
import subprocess
import tomllib
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from msgspec import structs
from starlette.exceptions import HTTPException

from mailsift.config.settings import Recipient
from mailsift.dashboard.check import check
from mailsift.features.groups import SIZE
from mailsift.learning import retrain
from mailsift.learning.effects import fit_lacking, refit_layers
from mailsift.learning.retrain import record_rollback
from mailsift.learning.teacher import Teacher
from mailsift.mail.addresses import Person
from mailsift.model.packing import packed, unpacked
from mailsift.service.control import ask_status
from mailsift.store import personal, traces
from mailsift.store.database import Store
from mailsift.store.journal import prune
from tests.support import dkim, needs
from tests.support.cli import mailsift
from tests.support.dashboard import Browser, Dashboard, deliver, journal_mail, minutes
from tests.support.dns import Stub, txt
from tests.support.dovecot import SNIPPETS, Dovecot
from tests.support.ports import free_port
from tests.support.waiting import eventually

ALICE, BOB = "alice@example.test", "bob@example.test"
NAME = "filter.example.test"
CLIENT = "93.184.216.34"
RECORDS = [
    txt("garden.example", f"v=spf1 ip4:{CLIENT} -all"),
    txt("_dmarc.garden.example", "v=DMARC1; p=reject"),
    txt("example.com", f"v=spf1 ip4:{CLIENT} -all"),
    txt("_dmarc.example.com", "v=DMARC1; p=quarantine"),
    txt("rsa._domainkey.example.com", dkim.KEYS["rsa._domainkey.example.com"].decode()),
    f"garden.example A {CLIENT}",
    "35.216.184.93.bl.example A 127.0.0.2",
    "2.0.0.127.bl.example A 127.0.0.2",
]
NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off; client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  server {
    listen 127.0.0.1:%d ssl; ssl_certificate tls.crt; ssl_certificate_key tls.key;
    location / { proxy_pass http://127.0.0.1:%d; proxy_set_header Host $http_host; }
  }
}
"""


class Admin:
    """Sends mail to the daemon, and looks at its dashboard."""

    def __init__(self, site, browser, url):
        self.site, self.browser, self.url, self.sent = site, browser, url, 0

    def sign_in(self):
        self.browser.submit("token", (self.site.folder / "state/dashboard.token").read_text())

    def send(self, to, client=CLIENT):
        """Whether the delivered copy is tagged, and its score."""
        self.sent += 1
        copy = deliver(self.site, minutes(self.sent), "pat@garden.example", to, client)
        said = re.search(rb"X-Spam-Status: (Yes|No), score=(\S+)", copy)
        return said[1] == b"Yes", float(said[2])

    def text(self, selector="main"):
        return self.browser.run(f"document.querySelector('{selector}')?.innerText ?? ''")

    def open_latest(self):
        def shown():
            self.browser.visit(f"{self.url}/journal")
            link = "document.querySelector('a.entry')?.href"
            self.browser.visit(self.browser.run(link) or self.url)
            return f"<{self.sent}@garden.example>" in self.text()

        eventually(shown)

    def press(self, mark, user=None):
        choose = "" if user is None else f"document.querySelector('select').value = '{user}';"
        self.browser.follow(f"{choose} document.querySelector('[value={mark}]').click()")


def certify(folder):
    """Makes a key and a certificate for NAME. Returns the hash by which Chromium knows the key."""
    openssl, key = needs.program("openssl"), folder / "tls.key"
    made = ["-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", folder / "tls.crt"]
    subprocess.run([openssl, "req", "-x509", "-subj", f"/CN={NAME}", *made], check=True)
    public = subprocess.check_output([openssl, "pkey", "-in", key, "-pubout", "-outform", "DER"])
    return base64.b64encode(hashlib.sha256(public).digest()).decode()


@pytest.fixture
def admin(site, tmp_path):
    tls = NAME, certify(tmp_path)
    web, front = free_port(), free_port()
    (tmp_path / "nginx.conf").write_text(NGINX % (front, web))
    with contextlib.ExitStack() as stack:
        dns = stack.enter_context(Stub(RECORDS))
        lookups = f'dns.resolver = "{dns.address}"\ndns.blocklists = ["bl.example"]'
        settings = site.settings(5).replace("dns.enabled = false", lookups)
        more = f'[web]\nlisten = "127.0.0.1:{web}"\nhosts = ["{NAME}"]\n'
        site.config.write_text(settings.replace("workers = 2", "workers = 1") + more)
        site.start()
        site.logged("web listening")
        command = [needs.program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
        stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        token = site.folder / "state/dashboard.token"
        eventually(lambda: (tmp_path / "nginx.pid").exists() and token.exists())
        browser = stack.enter_context(Browser(needs.program("chromium"), tmp_path / "profile", tls))
        browser.screen(360, 800, "light")
        browser.visit(url := f"https://{NAME}:{front}")
        admin = Admin(site, browser, url)
        admin.sign_in()
        yield admin


def test_behind_tls_a_sign_in_leads_to_the_entry_with_its_spf_dkim_and_dmarc(admin):
    browser, signed = admin.browser, dkim.sign()
    sent = [(signed, CLIENT), (signed.replace(b"noon", b"five"), "93.184.216.36")]
    for raw, client in sent:
        deliver(admin.site, raw, "ann@example.com", ALICE, client)
    eventually(lambda: browser.visit(f"{admin.url}/journal") or admin.text().count("Lunch") == 2)
    (cookie,) = browser.call("Network.getCookies")["cookies"]
    assert (cookie["domain"], cookie["secure"], cookie["httpOnly"]) == (NAME, True, True)
    browser.follow("document.querySelector('header button').click()")

    browser.visit(f"{admin.url}/journal/1")
    assert admin.text("h1") == "Sign in"
    browser.submit("token", "not the token")
    admin.sign_in()
    assert browser.run("location.href") == f"{admin.url}/journal/1"
    said = "SPF {0} for example.com DKIM {0} for example.com DMARC {0}, policy quarantine"
    assert said.format("pass") in " ".join(admin.text("#authentication").split())
    assert "trusted = " in admin.text("#lists")
    browser.visit(f"{admin.url}/journal/2")
    assert said.format("fail") in " ".join(admin.text("#authentication").split())
    assert "allow_unverified = " in admin.text("#lists")

    admin.press("spam", ALICE)
    assert browser.run("location.href") == f"{admin.url}/journal/2#lessons"
    assert f"by the admin for {ALICE}" in admin.text("#lessons")


def test_from_complaint_to_cure(admin):
    tagged, score = admin.send(ALICE)
    admin.open_latest()
    assert not tagged and f"It was let through. It scored {score:.1f}," in admin.text("#fate")
    assert re.search("most of all: .*patch", admin.text("#reasons"))
    assert "pass for garden.example" in admin.text("#authentication")
    assert "the starter model, at a threshold of 5" in admin.text(".in-force")
    assert admin.browser.run("document.documentElement.scrollWidth - innerWidth") == 0
    page = admin.browser.run("location.href")

    admin.press("spam", ALICE)
    effect = re.search(
        r"from (\S+) to (\S+)\. Now it would score \2, which is spam", admin.text("#lessons")
    )
    assert float(effect[1]) == score
    eventually(lambda: admin.send(ALICE) == (True, pytest.approx(float(effect[2]), abs=0.11)))
    assert not admin.send(BOB)[0]
    admin.press("undo")
    assert "The lesson is undone" in admin.text()
    eventually(lambda: not admin.send(ALICE)[0])

    admin.browser.visit(f"{admin.url}/uncertain")
    admin.press("spam", "")
    assert "For the whole site" in admin.text("#lessons")
    eventually(lambda: admin.send(BOB)[0])
    admin.press("undo")
    eventually(lambda: not admin.send(BOB)[0])

    admin.browser.visit(page)
    lines = admin.browser.run("[...document.querySelectorAll('pre')].map(p => p.innerText)")
    lists, block = tomllib.loads("\n".join(lines)), lines[-1]
    assert lists == {key: ["pat@garden.example"] for key in ("trusted", "allow", "block")}
    admin.site.config.write_text(f"{admin.site.config.read_text()}[senders]\n{block}\n")
    admin.site.logged("reloaded:")
    assert admin.send(ALICE)[0]
    admin.open_latest()
    assert "It was tagged" in admin.text("#fate")
    admin.press("ham", ALICE)
    assert "still spam: pat@garden.example is on the block list" in admin.text("#lessons")

    admin.send(ALICE, "93.184.216.35")
    admin.open_latest()
    assert "fail, policy reject" in admin.text("#authentication")
    assert "93.184.216.35 on bl.example" in admin.text("#reasons")
    assert "allow_unverified = " in admin.text("#lists")

    admin.site.config.write_text("workers = ")
    eventually(lambda: admin.browser.visit(admin.url) or "mailsift.toml" in admin.text(".problem"))
    assert admin.text(".problem") in ask_status(admin.site.folder / "state").problems
    for file in (admin.site.folder / "state").glob("store*"):
        assert b"meeting on Thursday" not in file.read_bytes()


def test_a_lesson_from_dovecot_shows_on_its_entry_and_can_be_undone(admin):
    admin.send(ALICE)
    admin.open_latest()
    # Dovecot's user cannot reach this Python, so its script hands the lesson over through a file.
    script = '#!/bin/sh\ncat >"@DIR@/home/$1 $2"\n'
    files = {
        "mailsift-bin/mailsift-learn": script,
        "mailsift-learn.sieve": (SNIPPETS / "mailsift-learn.sieve").read_text(),
    }
    snippet = (SNIPPETS / "learn-2.3.conf").read_text().replace("/etc/dovecot", "@DIR@")
    with Dovecot(re.sub(r".*mail_access_groups.*", "", snippet), [ALICE], files) as dovecot:
        with dovecot.imap(ALICE) as client:
            client.append("INBOX", None, None, admin.site.delivered[-1])
            client.select("INBOX")
            assert client.copy("1", "Junk")[0] == "OK"
        moved = (dovecot.folder / f"home/spam {ALICE}").read_bytes()
    options = "--spam", "--user", ALICE, "--config", admin.site.config
    receipt = mailsift("learn", "-", *options, stdin=moved).stdout.decode()
    before, after = re.search(r"score (\S+) -> (-?[\d.]+)", receipt).groups()
    admin.open_latest()
    assert f"For {ALICE}, the score went from {before} to {after}" in admin.text("#lessons")
    eventually(lambda: admin.send(ALICE)[0])
    admin.press("undo")
    eventually(lambda: not admin.send(ALICE)[0])


@pytest.fixture
def quiet(tmp_path):
    """A dashboard without a daemon."""
    with Dashboard(tmp_path) as running:
        running.sign_in()
        yield running


def test_only_a_signed_in_form_of_our_own_teaches(quiet, tmp_path):
    with Store(str(tmp_path)) as store:
        journal_mail(store, quiet.pipeline, minutes(1), ALICE)
        form = {"mark": "spam", "user": ALICE}
        for origin in ("http://other.example", "null", ""):
            assert quiet.ask("/journal/1", form, Origin=origin).status == 403
        assert quiet.ask("/journal/1", form, Cookie="").headers["Location"].startswith("/login")
        assert quiet.ask("/journal/1?mark=spam&user=").status == 200
        for bad in ({"mark": "spam"}, form | {"user": BOB}, form | {"mark": "junk"}):
            assert quiet.ask("/journal/1", bad).status == 400
        for number in (2, 10**30):
            assert quiet.ask(f"/journal/{number}", form).status == 404
        assert not store.rows("SELECT 1 FROM lessons")
        assert quiet.ask("/journal/1", form).status == 303
        assert len(store.rows("SELECT 1 FROM lessons")) == 1
    listed = quiet.ask("/lessons").text
    assert "Re: the patch" in listed and "now spam" in listed
    quiet.ask("/logout", {})
    assert quiet.ask("/").headers["Location"] == "/login"


def test_a_lesson_without_a_body_equals_one_with_and_outlives_its_entry(
    quiet, place, monkeypatch, tmp_path
):
    monkeypatch.setattr(traces, "KEPT", 2)
    pipeline = quiet.pipeline
    with Store(place) as store:
        for number in range(3):
            journal_mail(store, pipeline, minutes(number), ALICE)
        assert [bool(traces.trace_of(store, n)) for n in (1, 2, 3)] == [False, True, True]
        with_body = Teacher(store, pipeline).teach(minutes(2), True, ALICE, "test")
        Teacher(store, pipeline).teach(minutes(2), None, ALICE, "test")
        entry = traces.entry_numbered(store, 3), traces.trace_of(store, 3)
        without = Teacher(store, pipeline).teach_entry(*entry, True, ALICE, "test")
        assert without == pytest.approx(with_body, abs=0.01)

        prune(store, 0)
        assert not store.rows("SELECT 1 FROM traces")
        ((effect,),) = store.rows("SELECT effect FROM effects")
        with store.writing() as db:
            db.execute("DELETE FROM effects")  # as after a move to a shared store
        for refit in (fit_lacking, refit_layers):
            refit(store, pipeline.model, pipeline.config)
            assert store.rows("SELECT effect FROM effects")[0][0] == effect
        elsewhere = structs.replace(pipeline.config, model=str(tmp_path / "new/model"))
        outcome = retrain.refit(store, elsewhere)
        assert (outcome.event, outcome.lessons, outcome.spam) == ("retrained", 1, 1)


def test_an_entry_names_words_and_hosts_and_mail_stays_text(quiet, tmp_path):
    raw = (needs.ROOT / "cli/samples/2-pharmacy.eml").read_bytes()
    with Store(str(tmp_path)) as store:
        journal_mail(store, quiet.pipeline, raw + b"http://pills.example/buy", ALICE)
        journal_mail(
            store, quiet.pipeline, b"Message-ID: <img>\nFrom: <img>@a\n\nx", '"<img>"@b.test'
        )
    page = quiet.ask("/journal/1").text
    assert re.search(r"where the links lead: [^<]*\w\.\w", page) and "most of all: " in page
    for path in ("/journal/2", "/uncertain"):
        page = quiet.ask(path).text
        assert "&lt;img&gt;" in page and "<img" not in page


def test_traces_and_their_lessons_are_exported_and_erased_with_their_author(quiet, tmp_path):
    author = Person("pat@garden.example")
    with Store(str(tmp_path)) as store:
        journal_mail(store, quiet.pipeline, minutes(1), ALICE)
        quiet.ask("/journal/1", {"mark": "spam", "user": ""})
        entry, lesson = json.loads(json.dumps(list(personal.export(store, author))))
        assert "patch" in entry["quotes"]["WORDS"] and lesson["mail"] == ""
        personal.erase(store, author)
        assert not store.rows("SELECT 1 FROM traces UNION SELECT 1 FROM lessons")


@pytest.mark.parametrize("slots", [[], [0], [65535, 65536, SIZE - 1]])
def test_a_packed_vector_comes_back_whole(slots):
    assert unpacked(packed(np.array(slots, np.uint32))).tolist() == slots


@pytest.mark.parametrize(
    ("charset", "text"), [("gb2312", "代开发票，优惠价格"), ("koi8-r", "Счёт за рассылку")]
)
def test_pasted_text_is_scored_in_the_charset_that_it_names(quiet, charset, text):
    message = (
        f"Subject: {text}\r\nContent-Type: text/plain;\r\n charset={charset}\r\n\r\n{text}\r\n"
    )
    score = quiet.pipeline.judge(message.encode(charset)).score
    page = quiet.ask("/check", {"message": message}).text
    assert f"Score {score:.1f}," in page and f">{text}<" in page


def test_check_reads_packed_mboxes_and_heeds_the_recipient(tmp_path):
    mbox = b"".join(b"From a Mon Jan  5 10:00:00 2026\n%s\n" % minutes(n) for n in range(21))
    with Dashboard(tmp_path, recipients={BOB: Recipient(threshold=9)}) as site:
        values = check(site.pipeline, gzip.compress(mbox), "", BOB)
        assert values["more"] and len(values["results"]) == 20
        assert {(s, v.threshold) for s, v in values["results"]} == {("Re: the patch", 9)}
        with pytest.raises(HTTPException, match="cannot be checked"):
            check(site.pipeline, gzip.compress(mbox)[:-30], "", "")
        site.sign_in()
        assert "threshold of 9" in site.ask("/check", {"message": minutes(1), "user": BOB}).text


def test_the_history_names_the_starter_and_gives_local_times(quiet):
    config, starter = quiet.pipeline.config, quiet.pipeline.model
    record_rollback(config, starter)
    record_rollback(config, replace(starter, starter=False, created="2026-01-05T23:30:00+09:00"))
    page = quiet.ask("/models").text
    assert "back to the starter model" in page.lower()
    assert f"model of {datetime.fromtimestamp(1767623400):%Y-%m-%d %H:%M}" in page
