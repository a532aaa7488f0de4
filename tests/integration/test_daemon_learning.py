"""Lessons and the journal in a running `mailsift serve`, and what a failing store does to it."""

import contextlib
import grp
import http.client
import json
import os
import re
import smtplib
import socket
import sqlite3
import stat
import time
import urllib.request
from pathlib import Path

import pytest

from mailsift.config.file import parse_config
from mailsift.errors import MailsiftError
from mailsift.mail.values import Envelope, Verdict
from mailsift.service.control import ask_status
from mailsift.store.database import Store
from mailsift.store.journal import Entry, prune, write_entries
from tests.support import spamd as spamd_support
from tests.support.cli import letter, mailsift, model_bytes, refusal
from tests.support.waiting import eventually

GROUP = grp.getgrgid(os.getgid()).gr_name
USER = "b@example.org"


def start(site, more=""):
    learning = f'[learning]\nsocket = "learn"\nsocket_group = "{GROUP}"\n'
    site.config.write_text(site.settings(5) + learning + more)
    site.start()


def send(site):
    with site.connect() as client:
        return site.send(client)


def all_say(site, word):
    return all(send(site).startswith(word) for _ in range(6))


def learn(site, *options, **environment):
    options = ("--config", site.config, *options)
    return mailsift("learn", "-", *options, stdin=letter(False), env=os.environ | environment)


def rows(site, query):
    with Store(str(site.folder / "state")) as store:
        return store.rows(query)


def test_the_model_is_fitted_again_soon_after_a_lesson(site):
    learning = f'[learning]\nsocket = "learn"\nsocket_group = "{GROUP}"\nrefit_minutes = 0.01\n'
    site.config.write_text(site.settings(5) + learning)
    (state := site.folder / "state").joinpath("model.safetensors").unlink(missing_ok=True)
    site.start()
    eventually(lambda: ask_status(state).model.starter)
    assert learn(site, "--spam").returncode == 0
    eventually(lambda: not ask_status(state).model.starter)
    site.logged("refit after new lessons: Retrained on 0 samples and 1 lesson.")


def stop(site):
    site.process.terminate()
    assert site.process.wait(30) == 0


def test_a_lesson_holds_through_a_new_model_and_a_restart_until_it_is_forgotten(site):
    start(site, '[metrics]\nlisten = "127.0.0.2:0"\n')
    path = site.folder / "learn"
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    assert all_say(site, "No")
    options = ("--user", USER, "--socket", path, "--config", "/no/such/file")
    result = learn(site, "--spam", *options, PYTHONPROFILEIMPORTTIME="1")
    assert re.match(rb"learned as spam, score \S+ -> \S+", result.stdout), result
    assert b"click" in result.stderr and b"numpy" not in result.stderr
    eventually(lambda: all_say(site, "Yes"))
    eventually(lambda: ask_status(site.folder / "state").lessons == {"spam": 1, "ham": 0})
    address = re.search(r"metrics listening on (\S+)", site.log_file.read_text())[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/metrics") as page:
        assert b'mailsift_lessons{class="spam"} 1.0' in page.read()

    (site.folder / "state/model.safetensors").write_bytes(model_bytes())
    site.logged("reloaded:")
    eventually(lambda: all_say(site, "Yes"))
    stop(site)
    site.log_file.write_text("")
    site.start()
    assert all_say(site, "Yes")
    assert learn(site, "--forget", "--user", USER).stdout.startswith(b"forgotten")
    eventually(lambda: all_say(site, "No"))


def test_the_model_that_took_a_lesson_is_let_go_at_a_reload(site):
    start(site, 'tell = true\n[spamd]\nlisten = "127.0.0.1:0"\n')
    site.logged("spamd listening")
    host, port = re.search(r"spamd listening on (\S+):(\d+)", site.log_file.read_text()).groups()
    with socket.create_connection((host, int(port))) as client:
        headers = "Message-class: spam", "Set: local", f"User: {USER}"
        client.sendall(spamd_support.request("TELL", letter(False), *headers))
        assert b"DidSet" in client.makefile("rb").read()
    (site.folder / "state/model.safetensors").write_bytes(model_bytes())
    site.logged("reloaded:")
    maps = [Path(f"/proc/{w.pid}/maps") for w in ask_status(site.folder / "state").workers]
    assert maps
    eventually(lambda: all(each.read_text().count("mailsift-model") == 1 for each in maps))


def test_check_and_filter_apply_lessons_but_make_no_store(site):
    def run(*command):
        return mailsift(*command, "--config", site.config, stdin=letter(False))

    assert run("check", "-").returncode == 0
    assert not (site.folder / "state").exists()
    learn(site, "--spam", "--user", USER)
    assert [run("check", "-", "--user", u).returncode for u in (USER, "c@example.org")] == [1, 0]
    learn(site, "--spam")
    assert b"X-Spam-Status: Yes" in run("filter").stdout
    (site.folder / "state/store.sqlite").write_bytes(b"damaged" * 1000)
    result = run("filter")
    assert b"X-Spam-Status: No" in result.stdout and b"without lessons" in result.stderr


def test_learn_refuses_what_is_unclear(site):
    assert "one of" in refusal(learn(site, "--spam", "--ham"))
    assert "not an address" in refusal(learn(site, "--spam", "--user", " "))
    assert "needs --ham" in refusal(learn(site, "--spam", "--moved-to", "Junk"))
    absent = ("--spam", "--socket", site.folder / "learn")
    assert "needs --user" in refusal(learn(site, *absent))
    assert "nothing listens" in refusal(learn(site, *absent, "--user", USER))


def test_the_socket_takes_a_users_lesson_and_nothing_else(site):
    start(site)
    for request in (
        b"status\n",
        b"\xff\n",
        b'{"spam":true,"user":" ","size":1}\nx',
        b'{"spam":true,"user":"a","size":99999999999}\n',
    ):
        with socket.socket(socket.AF_UNIX) as sock, sock.makefile("rb") as answer:
            sock.connect(str(site.folder / "learn"))
            sock.sendall(request)
            assert json.loads(answer.readline())["error"]
    assert not rows(site, "SELECT id FROM lessons")


def test_the_journal_is_flushed_at_the_end_and_has_no_body(site):
    start(site)
    with site.connect() as client:
        client.sendmail("a@example.org", ["B@Example.org"], b"Subject: hi\r\n\r\nzanzibar\r\n")
    stop(site)
    (row,) = rows(site, "SELECT * FROM journal")
    assert (row["entrance"], row["subject"], row["recipients"]) == ("proxy", "hi", f'["{USER}"]')
    assert sum(each[1] for each in json.loads(row["reasons"])) == pytest.approx(row["score"])
    assert "zanzibar" not in str(tuple(row))


@pytest.mark.parametrize("fault", ["locked", "damaged"])
def test_a_failing_store_is_logged_once_and_recovers(site, fault):
    path = site.folder / "state/store.sqlite"
    rows(site, "SELECT 1")
    with contextlib.ExitStack() as mend:
        if fault == "locked":
            mend.enter_context(contextlib.closing(sqlite3.connect(path))).execute("BEGIN IMMEDIATE")
        else:
            path.write_bytes(b"damaged" * 1000)
            mend.callback(path.unlink)
        start(site)
        assert all_say(site, "No")
        site.logged("mail goes on")
        assert "store.sqlite" in ask_status(path.parent).problems[0]
    site.logged("the store works again")
    eventually(lambda: len(rows(site, "SELECT id FROM journal")) == 6)
    assert site.log_file.read_text().count("warning") == 1


def test_a_store_that_is_deleted_takes_its_lessons_along_and_is_made_anew(site):
    learn(site, "--spam")
    start(site)
    assert all_say(site, "Yes")
    eventually(lambda: len(rows(site, "SELECT id FROM journal")) == 6)
    for path in (site.folder / "state").glob("store.sqlite*"):
        path.unlink()
    eventually(lambda: all_say(site, "No"))
    stop(site)
    assert len(rows(site, "SELECT id FROM journal")) >= 6


def test_old_rows_are_pruned_and_odd_bytes_are_kept(tmp_path):
    envelope = Envelope("\udcff@example.org", ("\udcfe@example.org",))
    times = (time.time() - 8 * 86400, time.time())
    with Store(str(tmp_path)) as store:
        write_entries(store, [Entry(t, "proxy", envelope, Verdict.failed("error")) for t in times])
        assert [prune(store, 7), prune(store, 7)] == [True, False]
        (row,) = store.rows("SELECT sender, verdict FROM journal")
    assert tuple(row) == ("?@example.org", "unscanned")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[outgoing]\nrelay = "localhost:10027"', "outgoing.relay: .* outgoing.listen"),
        ('[outgoing]\nrelay = "127.0.0.1:10025"', "outgoing.relay: .* proxy.listen"),
        ('[outgoing]\nlisten = "127.0.0.1:10026"', "proxy.relay: .* outgoing.listen"),
        ('learning.honeypots = ["@example.org"]', "learning.honeypots: .* not one address"),
        ('learning.socket = "s"\nspamd.listen = "unix:s"', "learning.socket: .* taken"),
        ("proxy.enabled = false\n[web]", "no mail could come in"),
    ],
)
def test_settings_that_would_loop_or_lose_mail_are_refused(tmp_path, text, cause):
    with pytest.raises(MailsiftError, match=cause):
        parse_config(text.encode(), tmp_path / "mailsift.toml")


def test_honeypots_outgoing_mail_and_the_dashboard_are_served(site):
    more = 'honeypots = ["trap@example.org"]\n[outgoing]\nlisten = "127.0.0.2:0"\n'
    start(site, more + '[web]\nlisten = "127.0.0.3:0"\n')
    site.logged("web listening")
    ports = dict(re.findall(r"(\w+) listening on \S+:(\d+)", site.log_file.read_text()))
    mail = letter(False).replace(b"\n", b"\r\n")
    with site.connect() as client:
        client.sendmail("a@example.org", ["trap@example.org"], mail)
    with smtplib.SMTP("127.0.0.2", int(ports["outgoing"]), "client.example", 30) as client:
        client.sendmail(USER, ["friend@example.net"], mail)
    assert site.delivered == [mail]
    web = http.client.HTTPConnection("127.0.0.3", int(ports["web"]), timeout=30)
    with contextlib.closing(web):
        web.request("GET", "/")
        assert web.getresponse().status < 500
    stop(site)
    assert [row[0] for row in rows(site, "SELECT source FROM lessons")] == ["honeypot"]
    assert rows(site, "SELECT 1 FROM correspondents WHERE value = 'friend@example.net'")
    assert "error" not in site.log_file.read_text()
