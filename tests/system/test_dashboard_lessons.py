"""Each lesson has a page and can be undone there, and a reason leads to what it rests on."""

import re

import pytest
from msgspec import structs

from mailsift.learning.follower import Follower
from mailsift.learning.teacher import Teacher
from mailsift.learning.waves import note_waves
from mailsift.mail.values import Copy, Envelope, Fate, Heading, Reason, Verdict
from mailsift.model.citing import cited_in, citing
from mailsift.pipeline import Pipeline
from mailsift.store.copies import Delivery, write_copies
from mailsift.store.database import Store, is_shared
from mailsift.store.journal import Entry, prune, write_entries
from mailsift.store.transfer import copy_table
from tests.support.dashboard import Dashboard, add_entry, journal_mail, minutes, words_of

ALICE, BOB, CAROL, DAN = (f"{name}@example.test" for name in ("alice", "bob", "carol", "dan"))


@pytest.fixture
def site(tmp_path, place):
    settings = {"store": place} if is_shared(place) else {}
    with Dashboard(tmp_path / "state", **settings) as running:
        running.sign_in()
        yield running


def leads(page):
    return re.findall(r'class="lead" href="(/\w+/\d+)"', page)


def test_the_verdict_beside_a_lesson_is_the_one_that_the_message_would_get(site, store):
    journal_mail(store, site.pipeline, minutes(1), ALICE)
    site.ask("/journal/1", {"mark": "spam", "user": ALICE})
    for threshold in (5.0, 30.0, -30.0):
        site.pipeline = Pipeline(
            site.pipeline.config, site.pipeline.model, site.pipeline, threshold
        )
        real = site.pipeline.judge(minutes(1), Envelope(recipients=(ALICE,)))
        assert real.spam
        said = f"would score {real.score:.1f}, which is spam at the threshold of {threshold:g}."
        assert said in words_of(site.ask("/journal/1").text)
        assert f"now spam, at {real.score:.1f}" in site.ask("/lessons").text
        assert f"spam Score {real.score:.1f}," in words_of(site.ask("/lessons/1").text)


def test_a_lesson_is_undone_after_its_entry_has_gone(site, store):
    journal_mail(store, site.pipeline, minutes(1), ALICE)
    Teacher(store, site.pipeline).teach(minutes(1), False, ALICE, "imap")
    site.ask("/journal/1", {"mark": "spam", "user": ALICE})
    listed = site.ask("/lessons").text
    assert 'href="/lessons/2"' in listed and 'href="/journal/1"' in listed
    assert site.ask("/lessons/1", {"mark": "undo"}).status == 404  # it was replaced
    prune(store, 0)
    assert "/journal/1" not in site.ask("/lessons").text
    assert f"again: not spam, by {ALICE} in their mailbox" in words_of(site.ask("/lessons/2").text)
    assert site.ask("/lessons/2", {}).status == 400
    assert site.ask("/lessons/2", {"mark": "undo"}, Origin="http://other.example").status == 403

    onward = site.ask("/lessons/2", {"mark": "undo"}).headers["Location"]
    assert "The lesson is undone" in site.ask(onward).text
    assert [tuple(row) for row in store.rows("SELECT id, spam FROM lessons")] == [(3, 0)]
    site.ask("/lessons/3", {"mark": "undo"})
    assert not store.rows("SELECT 1 FROM lessons")
    assert {site.ask(f"/lessons/{number}").status for number in (3, 10**30)} == {404}


def test_the_admins_mark_is_not_shown_as_the_users(site, store):
    for number in (1, 2):
        journal_mail(store, site.pipeline, minutes(number), ALICE)
    assert "Marked as" not in site.ask("/uncertain").text
    site.ask("/journal/1", {"mark": "spam", "user": ALICE})
    for path in ("/", "/lessons", "/lessons/1", "/journal/1", "/uncertain"):
        assert f"by the admin for {ALICE}" in words_of(site.ask(path).text)
    Teacher(store, site.pipeline).teach(minutes(2), False, ALICE, "imap")
    entries = site.ask("/uncertain").text.split('<a class="entry row" href="')[1:]
    marks = {each[:10]: re.findall(r"Marked as .*?test", words_of(each)) for each in entries}
    assert marks == {
        "/journal/1": [f"Marked as spam by the admin for {ALICE}"],
        "/journal/2": [f"Marked as not spam by {ALICE}"],
    }


def test_a_reason_leads_to_its_lesson_and_a_wave_to_its_incident(site, store):
    def pages(number, user):
        site.follow()
        journal_mail(store, site.pipeline, minutes(9), user)
        checked = site.ask("/check", {"message": minutes(9), "user": user})
        return leads(site.ask(f"/journal/{number}").text), leads(checked.text)

    teacher = Teacher(store, site.pipeline)
    teacher.teach(minutes(1), True, ALICE, "imap")
    assert pages(1, ALICE) == (["/lessons/1"],) * 2
    assert pages(2, DAN) == (["/lessons/1"],) * 2  # a vote
    for number, user in enumerate((BOB, CAROL), 2):
        teacher.teach(minutes(number), True, user, "imap")
    note_waves(store, site.pipeline, Follower())
    assert pages(3, DAN) == (["/incidents/1", "/lessons/1", "/lessons/2", "/lessons/3"],) * 2
    assert 'href="/lessons/2"' in site.ask("/incidents/1").text
    assert 'href="/incidents/1"' in site.ask("/lessons/2").text

    site.ask("/lessons/1", {"mark": "undo"})
    page = site.ask("/journal/1").text
    assert not leads(page) and "Lesson 1 no longer stands" in page


def test_a_mailboxs_own_reason_leads_to_its_lesson(site, store):
    Teacher(store, site.pipeline).teach(minutes(1), True, ALICE, "imap")
    site.follow()
    verdict = site.pipeline.judge(minutes(2), Envelope(recipients=(ALICE,)))
    plain = Verdict(False, 0, 0, 5, heading=Heading("k"))
    write_entries(store, [Entry(1, "milter", Envelope(queue_id="Q"), plain)])
    copy = Copy(ALICE, ((),), (), verdict._replace(heading=plain.heading))
    write_copies(store, [Delivery(1, "Q", copy, Fate("tagged"))])
    assert leads(site.ask("/journal/1").text) == ["/lessons/1"]


def test_only_our_own_words_cite_a_lesson():
    reason = Reason("WAVE", 1, citing("reported", [7, 2, 9, 4]))
    assert cited_in(reason) == ("reported", [4, 7, 9])
    assert cited_in(structs.replace(reason, name="WORDS")) == (reason.text, [])
    assert cited_in(Reason("LEARNED_SPAM", 1, "like a lesson in spam"))[1] == []


def test_in_another_store_an_entry_cites_no_lesson_since_they_are_numbered_anew(store, tmp_path):
    with Store(str(tmp_path / "own")) as own:
        with own.writing() as db:
            add_entry(db, 1, 8, "", reasons=[["LEARNED_SPAM", 8, citing("like it", [4])]])
        copy_table(own, store, "journal")
    assert store.rows("SELECT reasons FROM journal")[0][0] == '[["LEARNED_SPAM",8.0,"like it"]]'
