"""The store in PostgreSQL: its setting, what differs from SQLite, and the way there."""

import contextlib
import json
import sqlite3
import time
from collections import Counter

import numpy as np
import pytest

from mailsift.config import file as configfile
from mailsift.config.settings import Account, Config
from mailsift.errors import MailsiftError
from mailsift.learning.effects import as_records
from mailsift.learning.publishing import put_in_force, train_for_site
from mailsift.mail.values import Envelope, Heading, Verdict
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.store import nodes, overview
from mailsift.store.caught import keep
from mailsift.store.correspondents import remember
from mailsift.store.database import Store, StoreError
from mailsift.store.imap_state import AccountState, Cursor, Record, State
from mailsift.store.journal import Entry, prune, write_entries
from mailsift.store.schema import MIGRATIONS
from mailsift.store.search import search
from mailsift.store.transfer import copy_table
from tests.support.cli import letter, mailsift, model_bytes, refusal, write_corpus
from tests.support.dashboard import add_entry
from tests.support.made_mail import examples
from tests.support.postgres import PASSWORD

cluster = pytest.mark.cluster


def settings(folder, url=None):
    folder.mkdir(exist_ok=True)
    shared = f'store = "{url}"\nnode = "{folder.name}"\n' if url else ""
    (folder / "c.toml").write_text(f"{shared}dns.enabled = false\n")
    return lambda *command, **more: mailsift(*command, "--config", folder / "c.toml", **more)


def count(store, table):
    return store.rows(f"SELECT count(*) FROM {table}")[0][0]


@pytest.mark.parametrize(
    "url", ["mysql://a:secret@db/x", "postgresql://a:secret@x@db/x", "postgres://a:secret/x@db", ""]
)
def test_a_bad_url_is_refused_without_quoting_it(tmp_path, url):
    with pytest.raises(MailsiftError, match="store: expected a URL") as error:
        configfile.parse_config(f'store = "{url}"'.encode(), tmp_path / "c.toml")
    assert "secret" not in str(error.value)


def test_the_url_is_tidied_and_a_missing_extra_is_named(tmp_path, monkeypatch):
    text = b'store = " Postgres://db/Mail "'
    assert configfile.parse_config(text, tmp_path / "c.toml").store == "postgresql://db/Mail"
    monkeypatch.setattr(configfile, "find_spec", lambda name: None)
    with pytest.raises(MailsiftError, match=r"\[postgresql\]"):
        configfile.parse_config(text, tmp_path / "c.toml")


@cluster
def test_failures_name_the_cause_and_never_the_password(postgres):
    for url, cause in [
        (postgres.url("absent"), '"absent" does not exist'),
        (postgres.url("postgres").replace(PASSWORD, f"{PASSWORD}2"), "authentication failed"),
        (postgres.url("postgres").replace(PASSWORD, f"{PASSWORD}%zz"), "write % as %25"),
        (postgres.database("ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"), "make it in UTF8"),
    ]:
        with pytest.raises(StoreError, match=cause) as error:
            Store(url)
        assert PASSWORD not in str(error.value)


@cluster
def test_a_frozen_server_is_given_up(postgres):
    with Store(postgres.database(), deadline=0.5) as store, postgres.frozen():
        for _ in range(2):
            with pytest.raises(StoreError):
                write_entries(store, [Entry(0, "proxy", Envelope(), Verdict(False, 0, 0, 5))])


def test_a_store_of_the_first_version_opens_whole(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "store.sqlite")) as db:
        db.executescript(f"{MIGRATIONS[0]}; PRAGMA user_version = 1")
        add_entry(db, 1, 7, "kept")
        db.commit()
    with Store(str(tmp_path)) as store:
        assert [(r["subject"], r["node"]) for r in search(store, "", "", None).rows] == [
            ("kept", "")
        ]


def test_any_text_from_mail_is_kept_and_found_as_text(store):
    subject = "Скидка\0 100% '?1 user LIKE"
    verdict = Verdict(True, 7, 0.9, 5, heading=Heading("k", "", subject))
    write_entries(store, [Entry(1, "proxy", Envelope("a\0\udc80@b", ("c\0@d",)), verdict)], "mx")
    (row,) = search(store, "Скидка", "spam", None).rows
    assert row["subject"].replace("\ufffd", "\0") == subject
    assert not search(store, "1%0", "", None).rows


def test_entries_that_come_late_are_counted_at_their_own_time(store):
    with store.writing() as db:
        for when in (11, 21, 22, 12, 13, 23):
            add_entry(db, when, 9 * (when > 20), "")
    assert overview.traffic(store, [10, 20, 30]).counts == [Counter(ham=3), Counter(spam=3)]


def test_no_node_prunes_what_another_would_keep(store):
    with store.writing() as db:
        for days in (1, 50, 100):
            add_entry(db, time.time() - days * 86400, 0, "")
    nodes.report(store, "patient", 60, "{}")
    prune(store, 0)
    assert count(store, "journal") == 2


def test_copying_twice_changes_nothing(store, tmp_path):
    with Store(str(tmp_path / "own")) as own:
        with own.writing() as db:
            for n in range(1200):
                add_entry(db, n + 0.1, 0, "", recipients='["a\0"]')
        keep(own, letter(True), Envelope(None, ("t@example.org",)))
        remember(own, "a@example.org", [f"{n}@example.org" for n in range(700)], [])
        for table, rows in [("journal", 1200), ("caught", 1), ("correspondents", 700)] * 2:
            assert copy_table(own, store, table) == count(store, table) == rows


@cluster
def test_erasure_reaches_the_store_that_share_left_behind(postgres, tmp_path):
    settings(tmp_path)("learn", "--spam", "--user", "kim@firm.test", "-", stdin=letter(True))
    node = settings(tmp_path, postgres.database())
    node("share")
    assert node("data", "--export", "kim@firm.test").stdout.count(b"\n") == 1
    assert node("data", "--erase", "kim@firm.test").returncode == 0
    assert b"kim@firm.test" not in (tmp_path / "state/store.sqlite").read_bytes()
    node("share")
    assert node("data", "--export", "kim@firm.test").stdout == b""


@cluster
def test_share_merges_two_machines_and_the_first_model_stays(postgres, tmp_path):
    url, index = postgres.database(), write_corpus(tmp_path, range(20))
    assert "no shared store" in refusal(settings(tmp_path / "a")("share"))
    assert "no store to copy" in refusal(settings(tmp_path / "a", url)("share"))
    for number, name in enumerate("ab"):
        alone = settings(tmp_path / name)
        alone("train", "--index", index)
        alone("learn", "--spam", "-", stdin=letter(True, 50 + number))
        alone("learn", "--spam" if name == "a" else "--ham", "-", stdin=letter(False, 60))
        with Store(str(tmp_path / name / "state")) as own, own.writing() as db:
            add_entry(db, time.time(), 0, name)
    first, second = (settings(tmp_path / name, url) for name in "ab")
    assert b"The model is published" in first("share").stdout
    for run in (second, first):
        assert b"published already" in run("share").stdout
    with Store(url) as store:
        assert [count(store, t) for t in ("samples", "models", "published")] == [40, 1, 2]
        assert sorted(row[0] for row in store.rows("SELECT spam FROM lessons")) == [0, 1, 1]
        assert [tuple(r) for r in store.rows("SELECT subject, node FROM journal ORDER BY id")] == [
            ("a", "a"),
            ("b", "b"),
        ]
    assert json.loads(second("retrain", "--json").stdout)["event"] in ("retrained", "refused")
    assert "the store's" in refusal(second("retrain", "--model", STARTER_PATH))


@cluster
def test_a_model_that_cannot_be_published_is_not_lost(postgres, tmp_path):
    config = Config(state_dir=str(tmp_path), store=postgres.url("absent"))
    with pytest.raises(MailsiftError, match="mailsift share --model") as error:
        put_in_force(train_for_site(examples(20), config), config)
    assert not config.model_path.exists()
    published = settings(tmp_path / "a", postgres.database())(*str(error.value).split()[-3:])
    assert b"Published" in published.stdout


@cluster
def test_lessons_are_fitted_anew_on_a_published_model(postgres, tmp_path):
    url, file = postgres.database(), tmp_path / "model"
    file.write_bytes(model_bytes())
    run = settings(tmp_path, url)
    run("learn", "--spam", "-", stdin=letter(True, 50))
    assert run("share", "--force", "--model", file).returncode == 0
    with Store(url) as store:
        ((effect, vector),) = store.rows("SELECT effect, vector FROM effects, lessons")
    expected = load_model(file).score(np.frombuffer(vector, "<u4"))
    assert as_records([effect])["mark"]["score"][0] == pytest.approx(expected, abs=0.001)


@cluster
def test_a_person_is_erased_from_the_store_and_the_outbox(postgres, tmp_path):
    url, who = postgres.database(), "zoe@a.test"
    for place, number in [(url, 1), (postgres.url("absent"), 2)]:
        run = settings(tmp_path, place)
        for user in (who, f"chloe{who}"):
            run("learn", "--spam", "--user", user, "-", stdin=letter(True, number))
    run = settings(tmp_path, url)
    run("learn", "--forget", "--user", who, "-", stdin=letter(True, 3))
    with Store(url) as store, store.writing() as db:
        add_entry(db, time.time(), 0, "", who.upper())
    tables = [
        json.loads(line)["table"] for line in run("data", "--export", who).stdout.splitlines()
    ]
    assert Counter(tables) == {"lessons": 2, "journal": 1, "forgotten": 1}
    assert b"lessons 2" in run("data", "--erase", who).stdout
    assert not run("data", "--export", who).stdout
    assert len(run("data", "--export", f"chloe{who}").stdout.splitlines()) == 2


def test_the_retraining_unit_may_reach_a_shared_store(tmp_path):
    for url, closed in [(None, True), ("postgresql://127.0.0.1:1/mail", False)]:
        assert (b"PrivateNetwork" in settings(tmp_path, url)("setup", "systemd").stdout) == closed


def test_the_imap_companions_state_is_replaced_row_by_row(store):
    state = AccountState(store, Account(host="h", user="u"))
    for uid, what in [(1, State.MOVING), (2**32 - 1, State.FILED)]:
        state.save([Record("d", "k", what, uid, uid)], {"INBOX": Cursor(uid, uid)})
    assert (state.states_of("k"), state.find("d").uid) == ({State.FILED}, uid)
    assert state.cursors() == {"INBOX": Cursor(uid, uid)}
