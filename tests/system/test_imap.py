"""`mailsift imap` against Dovecot."""

import contextlib
import json
import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from mailsift.clients.imap.workspace import on_a_copy
from mailsift.clients.thunderbird_host import Host, Request
from mailsift.config import file as configfile
from mailsift.errors import MailsiftError
from mailsift.mail.addresses import Person
from mailsift.store import traffic
from mailsift.store.database import Store
from mailsift.store.personal import erase
from tests.support import needs
from tests.support.cli import MAILSIFT, letter, mailsift, model_bytes, refusal
from tests.support.dovecot import PASSWORD
from tests.support.imap import Desk, Relay, tls_dovecot, until

pytestmark = pytest.mark.client

SEEN, DELETED = rb"\Seen", rb"\Deleted"
ABLE = {"full": "", "no-move": "IMAP4rev1 UIDPLUS", "bare": "IMAP4rev1"}
USERS = [f"user{number}@example.test" for number in range(60)]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        started = {}

        def server(kind):
            if kind not in started:
                extra = f"imap_capability = {ABLE[kind]} STARTTLS\n" if ABLE[kind] else ""
                dovecot = tls_dovecot(tmp_path_factory.mktemp("tls"), USERS, extra)
                started[kind] = stack.enter_context(dovecot), iter(USERS)
            return started[kind][0], next(started[kind][1])

        yield server


@pytest.fixture
def new_desk(request, servers, tmp_path):
    desk = Desk(*servers(getattr(request, "param", "full")), tmp_path)
    yield desk
    desk.client.logout()


@pytest.fixture
def desk(new_desk):
    """With a model, and past the first run."""
    (new_desk.folder / "state").mkdir()
    (new_desk.folder / "state/model.safetensors").write_bytes(model_bytes())
    assert "Keeping the model" in new_desk.once()
    return new_desk


@pytest.fixture
def relay(desk):
    with contextlib.closing(Relay(desk.server)) as relay:
        desk.configure(port=relay.port, security="tls")
        yield relay


def lessons(desk):
    with Store(str(desk.folder / "state")) as store:
        return [row[0] for row in store.rows("SELECT spam FROM lessons ORDER BY id")]


def test_the_first_run_trains_on_sorted_mail_and_moves_old_spam_only_if_asked(new_desk):
    desk, add = new_desk, new_desk.client.append
    for number in range(20):
        add("INBOX", letter(False, number), [SEEN])
        add("Junk", letter(True, number))
    add("Junk", b"X-Spam-Status: Yes\n" + letter(True, 50))
    add("Junk", letter(True, 51), [b"$MailsiftFiled"])
    add("Trash", letter(False, 52))
    add("INBOX", letter(True, 53))
    before = desk.flags("INBOX")
    assert "would move to Junk" in desk.once("--dry-run", "--move-existing")
    assert not (desk.folder / "state").exists()
    output = desk.once()
    assert "Trained on 20 ham and 21 spam" in output
    assert output.count("would move") == 1
    assert desk.flags("INBOX") == before
    desk.once("--move-existing")
    assert desk.counts() == (20, 23)
    assert lessons(desk) == []


def test_tagged_junk_is_trained_on_once_there_is_enough(new_desk):
    desk, state = new_desk, new_desk.folder / "state"
    assert "starter model serves" in desk.once()
    for number in range(15):
        desk.client.append("INBOX", letter(False, number), [SEEN])
        desk.client.append("Junk", b"X-Spam-Flag: YES\n" + letter(True, number))
    assert desk.once() == ""
    os.utime(state / "imap.tried", (0, 0))
    assert "Trained on 15 ham and 15 spam" in desk.once()
    assert (state / "model.safetensors").exists()
    assert not (state / "imap.spool").exists()


@pytest.mark.parametrize("copy_flags", [[], [b"$MailsiftFiled"]], ids=["sieve", "shared-flags"])
def test_spam_that_also_lies_in_another_folder_is_no_rescue(desk, copy_flags):
    desk.client.create_folder("Shop")
    now = datetime.now(UTC)
    desk.client.append("INBOX", letter(True, 100), msg_time=now)
    desk.client.append("Shop", letter(True, 100), copy_flags, msg_time=now)
    for folder in ("Junk", "Shop"):  # as the provider filed it
        desk.client.append(folder, letter(True, 101), msg_time=now)
    desk.once()
    desk.client.select_folder("Junk")
    desk.client.copy([1], "Shop")
    desk.once()
    assert (desk.counts(), lessons(desk)) == ((0, 2), [])
    desk.move_last("Junk", "INBOX")
    desk.once()
    assert (desk.counts(), lessons(desk)) == ((1, 1), [0])


def test_good_mail_is_counted_once_and_a_dry_run_has_the_counts_and_the_lessons(desk):
    for number in (100, 101, 102):
        desk.client.append("INBOX", letter(number == 100, number))
    desk.once()
    host = Host(desk.config, None)
    for _ in range(3):
        host.answer(Request("check", letter(False, 103)))
    with on_a_copy(configfile.load_config(desk.config)) as config, Store(config.state_dir) as copy:
        assert traffic.load(copy)[0] == 3
    desk.move_last("INBOX", "Junk")
    desk.once()
    desk.client.append("INBOX", b"Received: by mx.example.org\n" + letter(False, 102))
    assert "would move" in desk.once("--dry-run")
    assert "moved to Junk" in desk.once()


def test_a_move_by_copy_and_delete_is_a_rescue(desk, relay):
    desk.client.append("INBOX", letter(True, 100))
    desk.once()
    desk.client.select_folder("Junk")
    desk.client.copy([1], "INBOX")
    with subprocess.Popen([MAILSIFT, "imap", "--once", "--config", desk.config]):
        until(lambda: b"LARGER" in relay.commands and relay.commands.endswith(b">)\r\n"))
        desk.client.add_flags([1], [DELETED])
    assert lessons(desk) == [0]


def test_the_providers_filing_is_no_lesson_but_a_move_while_we_are_away_is(desk):
    desk.client.append("Junk", letter(True, 100))
    desk.client.append("Junk", letter(True, 101), [SEEN, b"$Junk"])
    desk.once()
    assert lessons(desk) == []
    desk.client.append("INBOX", letter(False, 102), [SEEN])
    desk.move_last("INBOX", "Junk")
    desk.client.append("Junk", letter(True, 103))
    assert desk.once().count("learned as spam: person102@") == len(lessons(desk)) == 1
    # Older than anything that the first run looked at.
    desk.client.append("Junk", letter(False, 104), msg_time=datetime.now(UTC) - timedelta(400))
    desk.once()
    assert lessons(desk) == [1, 1]


def test_a_message_that_dovecot_cannot_read_is_skipped(desk):
    for number in (100, 101, 102):
        desk.client.append("INBOX", letter(True, number))
    home = desk.server.folder / "home" / desk.user
    files = [*home.glob("Maildir/new/*"), *home.glob("Maildir/cur/*")]
    next(file for file in files if b"person101@" in file.read_bytes()).chmod(0)
    assert desk.once().count("skipped message 2 in INBOX") == 1
    assert (list(desk.flags("INBOX")), desk.counts()) == ([2], (1, 2))


def test_a_scan_past_the_time_limit_leaves_the_message_alone(desk):
    desk.config.write_text("limits.scan_time = 1e-6\n" + desk.config.read_text())
    desk.client.append("INBOX", letter(True, 100) + b"cheap http://a.example/pills\n" * 5000)
    assert "left unscanned (timeout): person100@" in desk.once()
    assert desk.counts() == (1, 0)


def test_doctor_checks_the_account_and_no_server(desk):
    def checks():
        result = mailsift("doctor", "--json", "--config", desk.config)
        found = json.loads(result.stdout)["checks"]
        return result.returncode, {each["check"]: each["status"] for each in found}

    good = dict.fromkeys(("config", "model", "state", "imap"), "ok") | {"resolver": "skipped"}
    assert checks() == (0, good)
    desk.configure(junk="Nowhere")
    assert checks() == (1, good | {"imap": "failed"})


def test_an_account_with_little_spam_keeps_the_starter(new_desk):
    assert "starter model serves" in new_desk.once()
    assert not (new_desk.folder / "state/model.safetensors").exists()


def test_moves_by_the_user_teach_and_ours_do_not(desk):
    desk.client.create_folder("Archive")
    with desk.running():
        assert "another `mailsift imap`" in refusal(mailsift("imap", "--config", desk.config))
        desk.client.append("INBOX", letter(False, 100))
        for number in (101, 102, 103):
            desk.client.append("INBOX", letter(True, number))
        until(lambda: desk.counts() == (1, 3))
        assert list(desk.flags("INBOX").values()) == [set()]
        assert all(flags == {b"$Junk", b"$MailsiftFiled"} for flags in desk.flags("Junk").values())
        desk.client.append("Junk", b"X-Spam-Flag: YES\n" + letter(True, 104))
        desk.move_last("Junk", "Trash")
        desk.move_last("Junk", "Trash")
        desk.move_last("INBOX", "Junk")
        until(lambda: lessons(desk) == [1])
        desk.move_last("Junk", "Archive")
        until(lambda: lessons(desk) == [0])
        desk.move_last("Junk", "INBOX")
        until(lambda: list(desk.flags("INBOX").values()) == [{b"$NotJunk"}])
    desk.client.append("INBOX", letter(True, 102))  # the rescued one, sent again
    desk.once("--move-existing")
    assert (desk.counts(), lessons(desk)) == ((2, 1), [0, 0])
    assert (desk.folder / "state/model.safetensors").read_bytes() == model_bytes()
    with Store(str(desk.folder / "state")) as store:
        assert erase(store, Person(desk.user))["imap_messages"] >= 4


def test_spam_that_comes_twice_is_no_rescue(desk):
    for _ in range(2):
        desk.client.append("INBOX", letter(True, 100), msg_time=datetime(2026, 1, 5, tzinfo=UTC))
    assert desk.once("--dry-run").count("would move") == 2
    desk.once()
    desk.client.append("INBOX", letter(True, 100))
    desk.once()
    assert (desk.counts(), lessons(desk)) == ((0, 3), [])


@pytest.mark.parametrize("new_desk", ["no-move", "bare"], indirect=True)
def test_a_plain_server_is_polled_and_the_users_deleted_mail_stays(desk, relay):
    desk.client.append("INBOX", letter(False, 100), [DELETED])
    with desk.running():
        desk.client.append("INBOX", letter(True, 101))
        until(lambda: DELETED in desk.flags("INBOX").get(2, {DELETED}) and desk.flags("Junk"))
    desk.once()
    uidplus = desk.client.has_capability("UIDPLUS")
    assert desk.counts() == (1 if uidplus else 2, 1)
    assert relay.commands.count(b"EXPUNGE") == relay.commands.count(b"UID EXPUNGE 2\r")
    assert (b"EXPUNGE" in relay.commands) == uidplus
    assert not any(word in relay.commands for word in (b" MOVE", b" IDLE", b" CLOSE", b"BODY["))


@pytest.mark.parametrize(
    ("new_desk", "points"),
    [
        ("full", [(b"UID MOVE", False), (b"UID MOVE", True)]),
        ("no-move", [(b"$Junk", True), (b"UID COPY", True), (DELETED, False), (DELETED, True)]),
    ],
    indirect=["new_desk"],
)
def test_a_kill_in_the_middle_of_a_move_loses_and_doubles_nothing(desk, relay, points):
    for number, (relay.trigger, relay.carried_out) in enumerate(points, 1):
        desk.client.append("INBOX", letter(True, 100 + number))
        with subprocess.Popen([MAILSIFT, "imap", "--once", "--config", desk.config]) as process:
            relay.fault = process.kill
        assert process.returncode == -9
        desk.once()
        assert (desk.counts(), lessons(desk)) == ((0, number), [])


def test_it_connects_again_after_a_drop(desk, relay):
    with desk.running():
        for number, relay.trigger in enumerate((b"IDLE", b"UID MOVE"), 1):
            desk.client.append("INBOX", letter(True, 100 + number))
            until(lambda n=number: relay.trigger is None and desk.counts() == (0, n))
    assert lessons(desk) == []


def test_a_new_uidvalidity_moves_only_new_mail_and_teaches_nothing(desk):
    desk.client.append("INBOX", letter(True, 100))
    desk.client.append("INBOX", letter(True, 101), [SEEN])
    desk.once()
    desk.client.select_folder("INBOX")
    desk.client.remove_flags([2], [SEEN])
    desk.client.unselect_folder()
    desk.client.append("INBOX", letter(True, 102))
    doveadm = [needs.program("doveadm"), "-c", desk.server.config, "mailbox", "update"]
    for folder in ("INBOX", "Junk"):
        subprocess.run([*doveadm, "-u", desk.user, "--uid-validity", "7", folder], check=True)
        assert desk.client.folder_status(folder)[b"UIDVALIDITY"] == 7
    desk.once()
    assert (desk.counts(), lessons(desk)) == ((1, 2), [])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ca_file": None}, "certificate is not trusted"),
        ({"host": "localhost"}, "certificate is not trusted"),
        ({"secret_command": "echo hunter2; echo hunter2 >&2; false"}, "failed with status 1"),
        ({"secret_command": None, "secret_credential": "imap"}, "LoadCredential"),
        ({"password": "hunter2"}, "use secret_command"),
        ({"junk": "Nowhere"}, "no usable folder 'Nowhere'"),
        ({"secret_command": "echo hunter2"}, "refused the user name or the password"),
    ],
)
def test_a_refusal_is_one_line_without_the_secret(new_desk, changes, cause):
    new_desk.configure(**changes)
    result = mailsift("imap", "--config", new_desk.config)
    assert cause in refusal(result)
    assert b"hunter2" not in result.stdout + result.stderr


def test_a_token_from_a_credential_logs_in(desk):
    (desk.folder / "imap").write_text(f"{PASSWORD}\r\n")
    desk.configure(auth="oauth2", secret_command=None, secret_credential="imap")
    desk.once(env=os.environ | {"CREDENTIALS_DIRECTORY": str(desk.folder)})
    until(lambda: f"user=<{desk.user}>, method=XOAUTH2" in desk.server.log())


def test_the_users_settings_come_before_the_systems_but_not_for_root(tmp_path, monkeypatch):
    monkeypatch.delenv("MAILSIFT_CONFIG")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setattr(configfile, "SYSTEM_CONFIG", tmp_path / "none")
    (tmp_path / "mailsift").mkdir()
    configfile.user_config().write_text('[[imap.accounts]]\nhost = "a.test"\nuser = "ann"\n')
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert configfile.find_config() is None
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(MailsiftError, match="needs one of secret_command and secret_credential"):
        configfile.load_config()


def test_systemd_accepts_the_user_unit(tmp_path):
    (tmp_path / ".local/bin").mkdir(parents=True)
    (tmp_path / ".local/bin/mailsift").symlink_to(MAILSIFT)
    unit = shutil.copy(needs.ROOT / "systemd/mailsift-imap.service", tmp_path)
    env = {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    command = [needs.program("systemd-analyze"), "--user", "verify", unit]
    result = subprocess.run(command, env=env, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
