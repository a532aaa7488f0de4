"""`mailsift imap` against a server that behaves as the large providers are reported to."""

import base64
import json
import os
import subprocess

import pytest

from mailsift.clients.imap import survey
from mailsift.clients.imap.first_run import first_run
from mailsift.config.file import load_config
from tests.support.cli import MAILSIFT, letter, mailsift, model_bytes, refusal
from tests.support.dovecot import PASSWORD
from tests.support.imap import until
from tests.support.provider import Held, Provider

pytestmark = pytest.mark.client

YAHOO = "NO [UNAVAILABLE] UID FETCH Server error while fetching messages"
GMAIL = "NO Some messages could not be FETCHed (Failure)"


@pytest.fixture
def provider(tmp_path):
    (tmp_path / "state").mkdir()
    with Provider(tmp_path) as server:
        yield server
        server.shutdown()


@pytest.fixture
def with_model(tmp_path, provider):
    (tmp_path / "state/model.safetensors").write_bytes(model_bytes())


def once(provider, *options):
    result = mailsift("imap", "--config", provider.config, "--once", *options)
    assert (result.returncode, result.stderr) == (0, b""), result.stderr.decode()
    return result.stdout.decode()


def mail(spam, numbers, **more):
    return [Held(letter(spam, number), **more) for number in numbers]


@pytest.mark.parametrize("answer", [YAHOO, GMAIL, None], ids=["yahoo", "gmail", "nil"])
def test_a_message_that_is_not_handed_over_is_skipped_and_named(provider, with_model, answer):
    once(provider)
    provider.folders["INBOX"] = [*mail(True, [1], flags=""), Held(None), *mail(True, [3], flags="")]
    provider.refusal = lambda _, uids: answer if 2 in uids else None
    output = once(provider, "--dry-run")
    assert (output.count("skipped message 2 in INBOX"), output.count("would move")) == (1, 2)


def test_a_refusal_that_passes_is_made_up_for(provider, with_model):
    once(provider)
    provider.folders["INBOX"] = mail(False, [1, 2])
    answers = iter([YAHOO] * 3)
    provider.refusal = lambda _, uids: next(answers, None) if 1 in uids else None
    with subprocess.Popen([MAILSIFT, "imap", "--config", provider.config]) as process:
        try:
            until(lambda: provider.fetched == [("INBOX", 2), ("INBOX", 1)])
        finally:
            process.kill()


def test_a_throttled_account_skips_nothing(provider, with_model):
    once(provider)
    provider.folders["INBOX"] = mail(False, [1])
    answers = iter(["NO [THROTTLED] slow down"] * 2)
    provider.refusal = lambda *_: next(answers, None)
    assert "skipped" not in once(provider)
    assert provider.fetched == [("INBOX", 1)]


def test_of_a_huge_folder_only_the_newest_is_fetched(provider, with_model):
    provider.folders["INBOX"] = mail(False, [1]) * 170_000
    once(provider)
    assert sorted(uid for _, uid in provider.fetched) == list(range(168_001, 170_001))
    provider.fetched.clear()
    provider.folders["Renamed"] = provider.folders["INBOX"]
    once(provider)
    assert [uid for _, uid in provider.fetched] == list(range(169_501, 170_001))


def test_the_first_run_stops_at_its_share_of_bytes(provider, monkeypatch):
    monkeypatch.setattr(survey, "MOST_BYTES", 1_000_000)
    for name in ("INBOX", "Work", "Home"):
        provider.folders[name] = [Held(letter(False, n).ljust(100_000, b"\n")) for n in range(30)]
    config = load_config(provider.config)
    first_run(config, list(config.imap.accounts), False, print, print)
    newest = {"INBOX": range(21, 31), "Work": range(26, 31), "Home": range(26, 31)}
    assert sorted(provider.fetched) == sorted((name, n) for name in newest for n in newest[name])


def test_a_first_run_that_was_cut_short_fetches_nothing_twice(provider, with_model, tmp_path):
    provider.folders["INBOX"] = mail(False, range(250))

    def go_down(_, uids):
        if 1 in uids:
            provider.folders["Spare"] = provider.folders.pop("Junk")  # so no connection will do
            raise ConnectionResetError

    provider.refusal = go_down
    assert "no Junk folder" in refusal(mailsift("imap", "--config", provider.config, "--once"))
    assert len(provider.fetched) == 200
    assert (tmp_path / "state/imap.spool").stat().st_mode & 0o777 == 0o700
    provider.folders["Junk"], provider.refusal = [], lambda *_: None
    once(provider)
    assert sorted(uid for _, uid in provider.fetched) == list(range(1, 251))


def test_gmails_archived_mail_is_ham_and_its_sent_mail_is_not(provider):
    provider.capabilities += " X-GM-EXT-1"
    provider.uses["[Gmail]/All Mail"] = r"\All"
    provider.folders["Junk"] = mail(True, range(12))
    provider.folders["[Gmail]/All Mail"] = [
        *mail(False, range(14)),
        *mail(False, [20], labels=("sent",)),
        *mail(False, [21], labels=("drafts",)),
        *mail(True, [22], flags="", labels=("inbox",)),
    ]
    assert "Trained on 14 ham and 12 spam" in once(provider)


@pytest.mark.parametrize(
    ("names", "read"),
    [
        (["Calendar", "Calendar/Birthdays", "Contacts", "Tasks", "Sync Issues/Conflicts"], []),
        (["Calendar", "Contacts", "Tasks", "Sync Issues", "Work/Tasks"], ["Work/Tasks"]),
        (["Tasks"], ["Tasks"]),
    ],
)
def test_exchanges_other_folders_are_left_out(provider, names, read):
    provider.folders |= {name: mail(False, [n]) for n, name in enumerate(names)}
    assert f"Found {len(read)} ham" in once(provider)
    assert provider.opened == {"INBOX", "Junk", *read}


def test_a_server_that_offers_plain_but_takes_only_login(provider):
    assert "AUTH=PLAIN" in provider.capabilities
    assert "starter model serves" in once(provider)


def test_gmails_request_for_an_app_password_is_shown(provider):
    provider.login = "NO [ALERT] Application-specific password required (Failure)"
    said = "or the password, and says: Application-specific password required"
    assert said in refusal(mailsift("imap", "--config", provider.config, "--once"))
    assert said.encode() in mailsift("doctor", "--json", "--config", provider.config).stdout


def test_an_alert_shows_neither_the_secret_nor_control_characters(provider):
    sasl = base64.b64encode(f"\0ann@example.test\0{PASSWORD}".encode()).decode()
    provider.login = f'NO [ALERT] \x1b[2J "{PASSWORD}" or {sasl} is wrong'
    said = refusal(mailsift("imap", "--config", provider.config, "--once"))
    assert '"***" or *** is wrong' in said
    assert "\x1b" not in said


def test_each_alert_of_a_working_account_is_shown_once(provider, with_model):
    provider.greeting = "* OK [ALERT] Closed on Sunday"
    provider.login = "OK [ALERT] Your password expires soon"
    provider.notices = ["* NO [alert] Mailbox nearly full"]
    provider.folders["INBOX"] = [Held(letter(False) + b"* OK [ALERT] From a sender\r\n")]
    once(provider)
    provider.folders["INBOX"] *= 2
    said = [line.partition("the server says: ")[2] for line in once(provider).splitlines()]
    expected = ["Closed on Sunday", "Your password expires soon", "Mailbox nearly full"]
    assert [*filter(None, said)] == expected


@pytest.mark.parametrize("answer", ["OK done", "BAD not now"])
def test_netease_is_told_who_we_are_before_a_folder_is_opened(provider, answer):
    provider.capabilities += " ID"
    provider.id_answer = answer
    provider.folders["INBOX"] = mail(False, [1])
    assert "Found 1 ham" in once(provider)


def test_doctor_checks_the_add_on_of_someone_with_no_server(tmp_path):
    env = os.environ | {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    config = tmp_path / "mailsift/mailsift.toml"
    config.parent.mkdir()
    config.write_text("dns.enabled = false\n")
    assert not mailsift("setup", "thunderbird", "--install", "--config", config, env=env).returncode

    def checks():
        found = json.loads(mailsift("doctor", "--json", "--config", config, env=env).stdout)
        return {each["check"]: each["status"] for each in found["checks"]}

    good = {"config": "ok", "model": "warning", "state": "ok", "thunderbird": "ok"}
    assert checks() == good
    (config.parent / "thunderbird/mailsift-host").unlink()
    assert checks() == good | {"thunderbird": "failed"}
