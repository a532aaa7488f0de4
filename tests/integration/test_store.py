"""The store's file and schema, and a person's data in it."""

import base64
import json
import multiprocessing
import os
import random
import time

import pytest

from mailsift.config.settings import Config
from mailsift.mail.addresses import Person
from mailsift.mail.values import Envelope
from mailsift.service.upkeep import Upkeep
from mailsift.store import database, personal
from mailsift.store.caught import keep
from mailsift.store.correspondents import remember
from mailsift.store.database import Store, StoreError
from mailsift.store.serialise import pack
from tests.support.cli import mailsift, refusal
from tests.support.made_mail import message


def insert(store, table, **given):
    columns = store.rows(f"PRAGMA table_info({table})")
    values = {c["name"]: 0 if c["type"] != "TEXT" else "" for c in columns if c["notnull"]} | given
    marks = ", ".join("?" * len(values))
    store.rows(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks})", *values.values())


def test_only_the_service_may_read_it(tmp_path):
    with Store(str(tmp_path)):
        assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600] * 3


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_roots_file_belongs_to_the_service(tmp_path):
    os.chown(tmp_path, 4321, 4321)
    with Store(str(tmp_path)):
        assert {path.stat().st_uid for path in tmp_path.iterdir()} == {4321}


def test_several_processes_may_open_a_new_store_at_the_same_moment(tmp_path):
    fork = multiprocessing.get_context("fork")
    together = fork.Barrier(2)

    def open_stores():
        for number in range(20):
            together.wait(10)
            Store(str(tmp_path / str(number))).close()

    workers = [fork.Process(target=open_stores) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0]


def test_an_older_store_is_migrated_and_a_newer_one_refused(tmp_path, monkeypatch):
    with Store(str(tmp_path)) as store:
        insert(store, "models", note="kept")
    with monkeypatch.context() as patch:
        step = "ALTER TABLE models ADD COLUMN extra DEFAULT 7"
        patch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, step))
        with Store(str(tmp_path)) as store:
            assert tuple(store.rows("SELECT note, extra FROM models")[0]) == ("kept", 7)
    with pytest.raises(StoreError, match="newer release"):
        Store(str(tmp_path))


def test_export_and_erasure_take_all_of_one_person_and_nobody_else(tmp_path):
    (tmp_path / "c.toml").write_text(f'state_dir = "{tmp_path}"\n')
    options = "data", "--config", tmp_path / "c.toml"
    with Store(str(tmp_path)) as store:  # stays open, as a daemon's does
        people = {"zoe@a.test": "diary", "chloezoe@a.test": "x", "zoe@a.test.example": "y"}
        for who, text in people.items():
            to, mail = json.dumps([who.replace("@", "+tag@")]), message(text, sender=who)
            insert(store, "journal", recipients=to, subject=text)
            insert(store, "journal", sender=who.upper(), subject=text)
            insert(store, "lessons", user=who, subject=text, mail=pack(message(text)))
            insert(store, "samples", key=text, mail=pack(mail))
            insert(store, "caught", recipients=to, subject=text, mail=pack(mail))
            insert(store, "correspondents", user=who, value=text)

        def exported(who):
            return list(map(json.loads, mailsift(*options, "--export", who).stdout.splitlines()))

        rows = exported("Zoe@a.test")
        assert len(rows) == 6
        assert base64.b64decode(rows[2]["mail"]) == message("diary")
        assert b"next retrain" in mailsift(*options, "--erase", "zoe@a.test").stdout
        assert not any(b"diary" in path.read_bytes() for path in tmp_path.glob("store*"))
        assert [len(exported(who)) for who in people] == [0, 6, 6]
    assert "either" in refusal(mailsift(*options))
    assert "not an address" in refusal(mailsift(*options, "--erase", ""))


def test_an_export_names_no_other_recipient_and_holds_nobody_elses_mail(tmp_path):
    both = ["zoe@a.test", "hidden@a.test"]
    envelope, mail = json.dumps({"recipients": both}), pack(message("x", sender="zoe@a.test"))
    with Store(str(tmp_path)) as store:
        insert(store, "journal", recipients=json.dumps(both), envelope=envelope)
        insert(store, "lessons", user="hidden@a.test", envelope=envelope, mail=mail, spam=1)
        insert(store, "samples", owner="hidden", mail=mail)
        insert(store, "correspondents", user="hidden@a.test", value="zoe@a.test")
        rows = list(personal.export(store, Person("zoe@a.test")))
    assert [row["table"] for row in rows] == ["journal", "lessons", "samples", "correspondents"]
    assert rows[0]["recipients"] == rows[0]["envelope"]["recipients"] == ["zoe@a.test"]
    assert "hidden" not in json.dumps(rows)
    assert not any("mail" in row for row in rows)


@pytest.mark.parametrize(
    ("head", "found"),
    [
        (b"Reply-To: zoe@a.test", 1),
        (b"Envelope-To: ZOE@a.test", 1),
        (b"Resent-To: Zoe <zoe+x@a.test>", 1),
        (b"Disposition-Notification-To: zoe@a.test", 1),
        (b"Received: from x\r\n\tby y for <zoe@a.test>; Mon, 1 Jan 2024", 1),
        (b"Cc: " + b"other@a.test,\r\n " * 5000 + b"zoe@a.test", 1),
        (b"To: other@a.test\r\n" * 1500 + b"To: zoe@a.test\r\n" + b"X: y\r\n" * 1500 + b"X:", 1),
        (b"Subject: about\r\n zoe@a.test", 0),
        (b"Reply-To: chloezoe@a.test", 0),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_person_is_found_in_any_field_but_the_subject(tmp_path, head, found):
    with Store(str(tmp_path)) as store:
        insert(store, "samples", mail=pack(head + b"\r\n\r\nzoe@a.test\r\n"))
        assert len(list(personal.export(store, Person("zoe@a.test")))) == found
        assert personal.erase(store, Person("zoe@a.test"))["samples"] == found


def test_damaged_mail_is_searched_as_far_as_it_goes_and_stops_nothing(tmp_path):
    (tmp_path / "c.toml").write_text(f'state_dir = "{tmp_path}"\n')
    options = "--config", tmp_path / "c.toml"
    hers = pack(message(random.Random(1).randbytes(3000).hex(), sender="zoe@a.test"))
    with Store(str(tmp_path)) as store:
        for key, mail in enumerate([hers[:-500], hers[:-4] + b"xxxx", b"noise", "text", b""]):
            insert(store, "samples", key=key, mail=mail)
        insert(store, "lessons", user="zoe@a.test", envelope="{", mail=b"noise")
        insert(store, "caught", time=time.time(), recipients="[]", mail=b"noise")
    assert "damaged" in refusal(mailsift("caught", *options, 1))
    assert len(mailsift("data", *options, "--export", "zoe@a.test").stdout.splitlines()) == 3
    erased = mailsift("data", *options, "--erase", "zoe@a.test")
    assert b"lessons 1, forgotten 0, samples 2, caught 0" in erased.stdout
    assert b"samples 3 is damaged" in erased.stderr


def test_a_clock_that_has_leapt_deletes_nothing_until_it_has_held_for_a_day(tmp_path, monkeypatch):
    def pass_days(wall, steady):
        for name, days in (("time", wall), ("monotonic", steady)):
            clock = getattr(time, name)
            monkeypatch.setattr(time, name, lambda clock=clock, days=days: clock() + days * 86400)

    def left():
        upkeep._look(store)
        tables = "journal", "caught", "correspondents"
        return [store.rows(f"SELECT count(*) FROM {table}")[0][0] for table in tables]

    def mail(name):
        insert(store, "journal", time=time.time())
        keep(store, message(name), Envelope())
        remember(store, "zoe@a.test", [], [name])

    config = Config(state_dir=str(tmp_path))
    with Store(str(tmp_path)) as store:
        upkeep = Upkeep(lambda: config, list)
        mail("before")
        pass_days(2, 2)
        assert left() == [1, 1, 1]
        pass_days(100, 0.1)  # while the daemon runs
        assert left() == [1, 1, 1]
        mail("after")
        upkeep = Upkeep(lambda: config, list)  # and at a start
        assert left() == [2, 2, 2]
        pass_days(1.1, 1.1)
        assert left() == [1, 1, 1]
        pass_days(40, 40)  # no mail comes, but the clock is right
        assert left() == [0, 0, 1]
