"""Every page that a link leads to opens, whatever real mail the journal holds."""

import html
import re
import tarfile
from email.header import Header
from urllib.parse import urldefrag, urlencode, urljoin

import pytest

from mailsift.learning.teacher import Teacher
from mailsift.portal.links import token_for
from mailsift.portal.server import serve_portal
from mailsift.store.database import Store
from mailsift.store.secret import secret_of
from tests.support import needs
from tests.support.dashboard import Dashboard, Served, journal_all, words_of

USER = "alice@example.test"
NAMES = ("Paweł", "Иван", "McDonald\u2019s", "山田", "محمد", "😀")


def real_mail():
    """A thousand of SpamAssassin's corpus, and the odd and the foreign mail of other projects."""
    with tarfile.open(needs.shared("corpora", "spamassassin.tar.xz")) as archive:
        members = (member for member in archive if member.isfile())
        for number, member in enumerate(members):
            if number % 6 == 0:
                yield re.sub(rb"\AFrom .*\n", b"", archive.extractfile(member).read())
    for folder in ("conformance", "cases"):
        yield from (path.read_bytes() for path in sorted(needs.shared(folder).rglob("*.eml")))


def crawl(site, start):
    """The text of each page that can be reached from there, by its address."""
    pages, waiting = {}, [start]
    while waiting:
        if (address := waiting.pop()) not in pages:
            answer = site.ask(address)
            assert answer.status == 200, address
            pages[address] = answer.text
            links = re.findall(r'<a [^>]*?href="([^"]*)"', answer.text)
            waiting += (urldefrag(urljoin(address, html.unescape(link))).url for link in links)
    return pages


def users_pages(site, store):
    with Served(lambda sock: serve_portal(sock, lambda: site.pipeline)) as portal:
        return crawl(portal, f"/?{urlencode({'t': token_for(secret_of(store), USER)})}")


def as_an_older_release_wrote_them(store, where="TRUE"):
    with store.writing() as db:
        db.execute(f"DELETE FROM traces WHERE entry IN (SELECT id FROM journal WHERE {where})")
        db.execute(f"UPDATE journal SET address = '', likeness = NULL WHERE {where}")


def open_every_page(state, messages):
    with Dashboard(state) as site, Store(str(state)) as store:
        site.sign_in()
        teacher = Teacher(store, site.pipeline)
        for number, raw in enumerate(messages[::40]):
            teacher.teach(raw, number % 2 == 0, USER, "imap")
        site.follow()
        journal_all(store, site.pipeline, messages, USER)
        for number in range(2, len(messages), 60):
            assert site.ask(f"/journal/{number}", {"mark": "spam", "user": USER}).status == 303
        as_an_older_release_wrote_them(store, "id % 5 = 0")

        pages = crawl(site, "/")
        expected = {f"/journal/{number + 1}" for number in range(len(messages))}
        expected |= {f"/lessons/{number}" for (number,) in store.rows("SELECT id FROM lessons")}
        assert expected <= pages.keys()
        own = "".join(users_pages(site, store).values())
        assert len({*re.findall(r'id="m(\d+)"', own)}) == len(messages)
        return pages


def test_every_page_opens_for_a_thousand_real_messages(tmp_path):
    messages = [*real_mail()]
    assert len(messages) > 1000
    open_every_page(tmp_path, messages)


@pytest.mark.parametrize("old", [False, True])
def test_a_senders_name_may_be_in_any_script(tmp_path, old):
    spellings = [*NAMES, *(Header(name, "utf-8").encode() for name in NAMES)]
    messages = [f"From: {name} <a@b.example>\nSubject: Hi\n\nHi".encode() for name in spellings]
    with Dashboard(tmp_path) as site, Store(str(tmp_path)) as store:
        site.sign_in()
        journal_all(store, site.pipeline, messages, USER)
        if old:
            as_an_older_release_wrote_them(store)
        own = words_of("".join(users_pages(site, store).values()))
        for number, name in enumerate(NAMES * 2, 1):
            text = words_of(site.ask(f"/journal/{number}").text)
            assert f"{name} <a@b.example>" in text and 'block = ["a@b.example"]' in text
            assert name in own
