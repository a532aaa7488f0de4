"""The dashboard lets only its admin in, tells the truth, and shows mail as text."""

import html
import re
import time
from urllib.parse import urlencode

import pytest
from msgspec.structs import replace

from mailsift.config.settings import Rule
from mailsift.dashboard import gate, pages
from mailsift.mail.values import Envelope
from mailsift.pipeline import Pipeline
from mailsift.store import outgoing, overview, search
from mailsift.store.database import Store
from tests.support import needs
from tests.support.dashboard import (
    STARTER,
    Browser,
    Dashboard,
    add_entry,
    add_lesson,
    fill,
    journal_mail,
)

PATHS = [*pages.PAGES, "/check"]
HOSTILE = '</bdi><img src=x><script>x()</script>" \x1b[2J\u202e' + "W" * 300
ARABIC = "مؤسسة 2 <info@gulf.example>"


@pytest.fixture
def site(tmp_path):
    with Dashboard(tmp_path) as running:
        running.sign_in()
        yield running


def test_no_page_without_the_token(tmp_path, caplog):
    caplog.set_level("DEBUG")
    with Dashboard(tmp_path) as site:
        assert site.token_file.stat().st_mode & 0o777 == 0o600
        for cookie in ("", f"{gate.COOKIE}=99999999999.00", f"{gate.COOKIE}=é"):
            assert {site.ask(path, Cookie=cookie).status for path in PATHS} == {303}
        assert site.ask("/check", {"message": "x"}).status == 303
        assert [site.ask("/login", {"token": wrong}).status for wrong in ("", "é")] == [403, 403]
        cookie = site.sign_in().headers["Set-Cookie"]
        token = site.token_file.read_text().strip()
        assert "HttpOnly" in cookie and "SameSite=strict" in cookie
        assert token not in cookie + caplog.text
        assert {site.ask(path).status for path in PATHS} == {200}
        assert "default-src 'none'" in site.ask("/").headers["Content-Security-Policy"]
        site.token_file.unlink()
        assert site.ask("/").status == 303


def test_outgoing_mail_is_listed_by_user_as_text(site, tmp_path):
    assert "Outgoing mail" not in site.ask("/").text
    with Store(str(tmp_path)) as store:
        for outcome in ("ham", "spam", "spam", "deferred"):
            outgoing.count(store, "<b>eve", outcome)
    cells = re.findall(r"<td[^>]*>(?:<bdi>)?([^<]*)", site.ask("/").text)
    assert cells == ["&lt;b&gt;eve", "3", "2", "2", "1"]


@pytest.mark.parametrize("asked", ["/incidents/3", "/journal?q=a%26b+%C3%A9", "/?period=7+days"])
def test_sign_in_leads_to_the_page_that_was_asked_for(site, asked):
    door = site.ask(site.ask(asked, Cookie="").headers["Location"], Cookie="")
    action = html.unescape(re.search(r'action="(/login.*?)"', door.text)[1])
    assert site.ask(action, {"token": site.token_file.read_text()}).headers["Location"] == asked


def test_sign_in_leads_nowhere_else(site):
    foreign = ["//other.example", "//1", "/\\other.example", "/\t/other.example", "/logout"]
    foreign += ["https://other.example/", "other.example", "/?\r\nSet-Cookie: a=b", "/é", ""]
    form = {"token": site.token_file.read_text()}
    for asked in foreign:
        assert site.ask(f"/login?{urlencode({'next': asked})}", form).headers["Location"] == "/"
    assert site.ask("//other.example", Cookie="").headers["Location"] == "/login"


def test_a_session_runs_out(monkeypatch):
    monkeypatch.setattr(gate, "SESSION", -1)
    sessions = gate.Sessions()
    assert not sessions.holds(b"token", sessions.open(b"token"))


def test_an_emptied_token_file_lets_nobody_in(site):
    site.token_file.write_text("\n")
    assert site.ask("/login", {"token": ""}).status == 503


def test_host_and_origin_are_checked(site):
    for host in ("localhost:8000", "[::1]:11334", "mail.example.ORG"):
        assert site.ask("/", Host=host).status == 200
    assert site.ask("/", Host="other.example").status == 421
    for origin in ("http://other.example", "null", "http://127.0.0.1:1", ""):
        assert site.ask("/check", {"message": "x"}, Origin=origin).status == 403


def test_allow_holds_whatever_a_header_says(tmp_path):
    with Dashboard(tmp_path, allow=("192.0.2.0/24",)) as site:
        assert site.ask("/login", **{"X-Forwarded-For": "192.0.2.1"}).status == 403


def test_bad_input_is_refused(site):
    for path in ("/?period=x", "/lessons?before=-1", "/threshold?at=nan", "/journal?q=%00"):
        assert site.ask(path).status == 400
    assert site.ask("/check", {}, **{"Content-Length": "9000000"}).status == 413
    assert "nothing to check" in site.ask("/check", {"message": " \n"}).text


def test_words_for_a_terminal_are_set_as_code(site):
    assert "<code>before</code>" in site.ask("/lessons?before=x").text


def test_a_damaged_store_is_named_and_checking_goes_on(site, tmp_path):
    (tmp_path / "store.sqlite").write_bytes(b"damaged" * 1000)
    for path in pages.PAGES:
        answer = site.ask(path)
        assert answer.status == 503 and "not a database" in answer.text
    message = "Subject: Lunch\n\nSee you at noon."
    clean = site.ask("/check", {"message": message}).text
    assert f"Score {site.pipeline.judge(message.encode()).score:.1f}" in clean
    assert site.ask("/check", {"message": f"\ufeff\n{message}"}).text == clean


def test_following_the_links_finds_each_match_once(site, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "SEARCHED", 70)
    wanted = [*range(3), *range(200, 290)]
    with Store(tmp_path) as store, store.writing() as db:
        for n in range(400):
            add_entry(db, n, 0, f"50{'%' if n in wanted else 'x'} Off #{n}#")
    found, links, query = [], set(), "?q=50%25+off"
    while query:
        page = site.ask(f"/journal{query}").text
        found += map(int, re.findall(r"#(\d+)#", page))
        link = re.search(r'class="button" href="(.*?)">(.*?)<', page)
        query = link and html.unescape(link[1])
        links.add(link and link[2])
    assert found == wanted[::-1]
    assert links == {"Older", "Search older", None}


def test_traffic_is_exact_when_small_and_close_when_sampled(place, monkeypatch):
    fill(place, 4000)
    edges = [0, time.time() - 10 * 86400, time.time(), time.time() + 1]
    with Store(place) as store:
        query = "SELECT outcome, count(*) FROM journal WHERE time < ? GROUP BY outcome"
        truth = dict(store.rows(query, edges[1]))
        exact = overview.traffic(store, edges)
        monkeypatch.setattr(overview, "COUNTED", 2000)
        sampled = overview.traffic(store, edges)
    assert (exact.counts[0], exact.counts[2], exact.estimated) == (truth, {}, False)
    assert sampled.estimated and dict(sampled.counts[0]) == pytest.approx(truth, rel=0.15)


def test_the_closest_come_first(place):
    with Store(place) as store:
        with store.writing() as db:
            for score in (9, 4.8, 5, -3):
                add_entry(db, 0, score, "", model=STARTER)
            add_entry(db, 0, 7, "", reasons=[["SENDER_BLOCKED", 100, ""]], model=STARTER)
            add_entry(db, 0, 5, "", verdict="unscanned")
        assert [row["score"] for row in overview.uncertain(store)] == [5, 4.8, 7, 9, -3]


def test_in_chromium_mail_is_text_a_phone_fits_and_the_slider_works(site, tmp_path):
    with Store(tmp_path) as store, store.writing() as db:
        add_entry(db, time.time(), 6, HOSTILE, HOSTILE, [[HOSTILE, 6, HOSTILE]], model=STARTER)
        add_entry(db, time.time(), -12, "", ARABIC, verdict="unscanned", outcome="bounced")
        add_lesson(db, HOSTILE, HOSTILE, True, 1, 8, HOSTILE)
    with Store(tmp_path) as store:
        outgoing.count(store, HOSTILE, "spam")
    look = """document.querySelectorAll('details').forEach(one => one.open = true);
        [document.querySelectorAll('img, iframe, script:not([src="/slider.js"])').length,
         Math.max(...[...document.querySelectorAll('html, section, .table, pre')].map(
             one => one.scrollWidth - one.clientWidth)), document.body.innerText]"""
    with Browser(needs.program("chromium"), tmp_path / "profile") as browser:
        browser.screen(360, 800, "dark")
        browser.visit(site.url)
        browser.submit("token", site.token_file.read_text())
        with_mail = ("/", "/journal", "/uncertain", "/lessons", "/journal/1", "/lessons/1")
        for path in dict.fromkeys([*with_mail, *PATHS]):
            browser.visit(site.url + path)
            foreign, overflow, text = browser.run(look)
            assert (foreign, overflow) == (0, 0) and "\u202e" not in text
            assert ("<img src=x>" in text) == (path in with_mail)
        browser.visit(f"{site.url}/journal/2")
        name, address = browser.run("""[...document.querySelectorAll('.facts dd')[1].children].map(
            one => one.getBoundingClientRect().left)""")
        assert name < address
        browser.visit(f"{site.url}/check")
        browser.submit("message", f"Content-Type: text/html\nSubject: {HOSTILE}\n\n{HOSTILE}")
        foreign, overflow, text = browser.run(look)
        assert (foreign, overflow) == (0, 0) and "Score" in text

        lunch = b"Subject: Lunch\n\nAt noon?"
        score = site.pipeline.judge(lunch, Envelope(recipients=("ann@example.org",))).score
        rule = Rule(name="lunch", pattern="noon", points=6 - score)
        config = replace(site.pipeline.config, rules=(rule,))
        site.pipeline = Pipeline(config, site.pipeline.model, threshold=5.0)
        with Store(tmp_path) as store:
            journal_mail(store, site.pipeline, lunch, "ann@example.org")
        browser.visit(f"{site.url}/threshold")
        text = browser.run("""new Promise(done => {
            const outcome = document.getElementById('outcome');
            new MutationObserver(() => done(outcome.innerText)).observe(outcome, {childList: true});
            slider.value = 6.5;
            slider.dispatchEvent(new Event('input'));
        })""")
        assert "1 more of the recent messages would be let through" in text
        assert "mailsift tune --set 6.5" in text

        browser.follow("document.querySelector('header button').click()")
        browser.visit(site.url)
        assert browser.run("location.pathname") == "/login"
