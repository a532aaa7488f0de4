"""What `mailsift setup` prints, followed to the letter on the real programs."""

import base64
import os
import re
import subprocess
import tempfile
from pathlib import Path

import dkim
import pytest

from mailsift.mail.values import GTUBE
from tests.support import needs
from tests.support.cli import MAILSIFT, mailsift, refusal

SPAM = f"From: a@example.net\r\nTo: b@example.test\r\nSubject:  hi\r\n\r\n{GTUBE}\r\n".encode()
MILTER = '[milter]\nlisten = "127.0.0.1:12000"\n'
PROXY = '[proxy]\nlisten = "127.0.0.1:12000"\nrelay = "127.0.0.1:10025"\n'


@pytest.fixture
def folder():
    # Not under pytest's own folder, which the postfix user may not enter.
    with tempfile.TemporaryDirectory(prefix="setup-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


def setup(folder, settings, *arguments):
    (folder / "mailsift.toml").write_text("dns.enabled = false\n" + settings)
    return mailsift("setup", *arguments, "--config", folder / "mailsift.toml")


def printed(folder, settings, *arguments):
    result = setup(folder, settings, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode()


def through_postfix(folder, commands):
    """The delivered mail by recipient, after these commands were run on a stock port 25."""
    needs.root()
    for name in ("postfix", "unshare", "ip"):
        needs.program(name)
    stock = "postconf -MX 127.0.0.1:10026/inet\npostconf -M 'smtp/inet=smtp inet n - n - - smtpd'\n"
    script = stock + commands.replace("postfix reload", "")  # it is not running yet
    driver = [*needs.module("tests.support.drivers.setup"), folder]
    command = ["sh", needs.PRIVATE_POSTFIX, folder / "postfix", *driver]
    subprocess.run(command, env=os.environ | {"POSTFIX_SETUP": script}, check=True)
    mail = [file.read_bytes() for file in (folder / "postfix/mail/new").iterdir()]
    return {re.search(rb"Delivered-To: (\w+)@", raw)[1].decode(): raw for raw in mail}


@pytest.mark.parametrize("before_queue", ["false", "true"])
def test_the_proxy_snippet_filters_incoming_mail_only(folder, before_queue):
    snippet = printed(folder, f"{PROXY}before_queue = {before_queue}\n", "postfix")
    assert ("smtp/inet/smtpd_proxy_filter" in snippet) == (before_queue == "true")
    (folder / "snippet").write_text(snippet)
    (folder / "mail.eml").write_bytes(SPAM)
    append = f'cat {folder}/snippet >>"$MAIL_CONFIG/master.cf"'
    mail = through_postfix(folder, "\n".join([append, *re.findall(r"#   (postconf .*)", snippet)]))
    assert set(mail) == {"incoming", "outgoing"}
    assert b"X-Spam-Flag: YES" in mail["incoming"]
    assert b"X-Spam" not in mail["outgoing"]
    assert re.search(r"ok +next hop", (folder / "doctor").read_text())


def test_the_milter_snippet_works_beside_opendkim_and_defers_while_we_are_down(folder):
    needs.program("opendkim")
    openssl = needs.program("openssl")
    key = subprocess.check_output([openssl, "genrsa", "2048"], stderr=subprocess.DEVNULL)
    public = subprocess.check_output([openssl, "pkey", "-pubout", "-outform", "DER"], input=key)
    record = b"v=DKIM1; k=rsa; p=" + base64.b64encode(public)
    (folder / "key").write_bytes(key)
    (folder / "dns").write_bytes(b"s._domainkey.example.net " + record + b"\n")
    page = (needs.ROOT / "docs/guide/migrating.md").read_text().partition("## Beside OpenDKIM")[2]
    settings, commands = re.findall(r"(?s)```\w*\n(.*?)```", page)
    (folder / "opendkim.conf").write_text(
        settings.replace("/etc/dkimkeys/mail.private", f"{folder}/key")
        + f"RequireSafeKeys no\nTestDNSData file:{folder}/dns\n"
    )
    signature = dkim.sign(SPAM, b"s", b"example.net", key, canonicalize=(b"simple", b"simple"))
    (folder / "mail.eml").write_bytes(signature + SPAM)
    (folder / "own.eml").write_bytes(SPAM.replace(b"example.net", b"example.org"))
    snippet = printed(folder, MILTER, "postfix")

    # Twice, since an admin may well run it again.
    mail = through_postfix(folder, commands.replace("mailsift setup postfix | sh", snippet * 2))

    assert set(mail) == {"incoming", "outgoing"}
    assert (folder / "down").read_text() == "451"
    assert mail["incoming"].count(b"X-Spam-Flag: YES") == 1
    assert b"dkim=pass" in mail["incoming"]
    assert b"d=example.org" in mail["outgoing"]
    assert b"X-Spam" not in mail["outgoing"]
    for raw in mail.values():
        assert dkim.verify(raw, dnsfunc=lambda *_, **__: record)
    assert re.search(r"ok +milter", (folder / "doctor").read_text())


@pytest.mark.parametrize(
    ("listen", "spelled", "chroot_note"),
    [
        ("0.0.0.0:9", "inet:127.0.0.1:9", False),
        ("[::1]:9", "inet:[::1]:9", False),
        ("unix:/var/spool/postfix/mailsift/milter", "unix:mailsift/milter", False),
        ("unix:/run/mailsift/milter", "unix:/run/mailsift/milter", True),
    ],
)
def test_the_milter_is_named_as_postfix_finds_it(folder, listen, spelled, chroot_note):
    result = setup(folder, f'[milter]\nlisten = "{listen}"\n', "postfix")
    assert f"{{ {spelled}, default_action=tempfail }}" in result.stdout.decode()
    assert (b"chroot" in result.stderr) == chroot_note


def after_the_milter_snippet(folder, *services):
    """Its exit status, and the options in master.cf."""
    needs.program("postconf")
    (folder / "main.cf").write_text("smtpd_milters = inet:localhost:8891\n")
    (folder / "master.cf").write_text("".join(f"{service}\n" for service in services))
    script = printed(folder, MILTER, "postfix").replace("postfix reload", ":")
    environment = os.environ | {"MAIL_CONFIG": str(folder)}
    status = subprocess.run(["sh", "-c", script], env=environment).returncode
    options = subprocess.check_output(["postconf", "-P"], env=environment, text=True)
    return status, options.splitlines()


def test_the_milter_snippet_finds_the_server_behind_postscreen(folder):
    services = "smtp inet n - n - 1 postscreen", "smtpd pass - - n - - smtpd"
    options = ["smtpd/pass/smtpd_milters = $incoming_milters"]
    assert after_the_milter_snippet(folder, *services) == (0, options)


def test_the_milter_snippet_does_not_drop_the_ports_own_milters(folder):
    service = "smtp inet n - n - - smtpd -o smtpd_milters=inet:localhost:7357"
    options = ["smtp/inet/smtpd_milters = inet:localhost:7357"]
    assert after_the_milter_snippet(folder, service) == (1, options)


def test_a_trial_in_shadow_mode_defers_no_mail(folder):
    result = setup(folder, "[milter]\n[actions]\nshadow = true\n", "postfix")
    assert b"default_action=accept }" in result.stdout and b"retry" not in result.stdout


def test_exim_gets_the_address_of_spamd(folder):
    assert "spamd_address = 127.0.0.1 1783\n" in printed(
        folder, '[spamd]\nlisten = "127.0.0.1:1783"\n', "Exim"
    )


@pytest.mark.parametrize(
    ("target", "settings", "advice"),
    [
        ("exim", "", "add [spamd]"),
        ("postfix", "[spamd]\n", "add [milter]"),
        ("postfix", '[milter]\nlisten = "127.0.0.1:0"\n', "fixed port"),
        ("postfix", '[milter]\nlisten = "unix:/it\'s"\n', "special characters"),
        ("postfix", '[proxy]\nlisten = "unix:/run/proxy"\n', "needs a port"),
    ],
)
def test_settings_that_cannot_serve_are_refused_with_advice(folder, target, settings, advice):
    assert advice in refusal(setup(folder, settings, target))


def test_a_file_that_differs_is_replaced_only_on_request(folder):
    out = folder / "out"
    write = (folder, "[spamd]\n", "exim", "--write", out)
    assert printed(*write).count("wrote") == 2
    assert printed(*write).count("unchanged") == 2
    (out / "acl.conf").write_text("mine")
    (out / "main.conf").unlink()
    assert "acl.conf" in refusal(setup(*write))
    assert [file.read_text() for file in out.iterdir()] == ["mine"]
    printed(*write, "--force")
    assert (out / "acl.conf").read_text() == (needs.ROOT / "integrations/exim/acl.conf").read_text()


def test_dovecot_opens_a_port_only_if_mailsift_delivers_there(folder):
    plain = printed(folder, MILTER, "dovecot")
    assert "fileinto" in plain
    assert "inet_listener" not in plain
    lmtp = PROXY + 'relay_protocol = "lmtp"\n'
    printed(folder, lmtp, "dovecot", "--write", folder)
    command = [needs.program("doveconf"), "-n", "-c", folder / "dovecot-2.3.conf"]
    assert b"port = 10025" in subprocess.check_output(command)
    assert "mailsift-lmtp:inet:127.0.0.1:12000" in printed(folder, lmtp, "postfix")


def test_systemd_accepts_the_units(folder):
    odd = folder / "100% $odd"
    odd.mkdir()
    settings = PROXY + '[milter]\nlisten = "unix:/run/milter"\n[spamd]\nlisten = "[::1]:783"\n'
    printed(odd, settings, "systemd", "--write", folder)
    units = [folder / "mailsift.service", *sorted(folder.glob("*.socket"))]
    units += [folder / "mailsift-retrain.service", folder / "mailsift-retrain.timer"]
    text = "".join(unit.read_text() for unit in units)
    assert re.findall("ListenStream=(.*)", text) == ["/run/milter", "127.0.0.1:12000", "[::1]:783"]
    assert f'={MAILSIFT} serve --config "{folder}/100%% $$odd/mailsift.toml"\n' in text
    assert f'ReadWritePaths="{folder}/100%% $odd/state"\n' in text
    command = [needs.program("systemd-analyze"), "verify", *units]
    result = subprocess.run(command, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("settings", "daemon", "retraining"),
    [
        ("", [], []),
        ('model = "/srv/models/site"', [], ["/srv/models"]),
        ('model = "/srv/models/site"\nstore = "postgresql:///m"', ["/srv/models"], ["/srv/models"]),
        ('learning.socket = "/run/mailsift/learn"\nmilter.listen = "unix:/srv/milter"', [], []),
        ('learning.socket = "/srv/lessons/learn"', ["/srv/lessons"], []),
    ],
)
def test_each_unit_may_write_where_it_must_and_no_further(folder, settings, daemon, retraining):
    printed(folder, f'state_dir = "/var/lib/mailsift"\n{settings}\n', "systemd", "--write", folder)
    for unit, expected in (("mailsift", daemon), ("mailsift-retrain", retraining)):
        text = (folder / f"{unit}.service").read_text()
        assert re.findall("ReadWritePaths=(/.*)", text) == expected


def test_another_group_for_lessons_reaches_the_unit_and_dovecot(folder):
    settings = '[learning]\nsocket = "/run/mailsift/a b"\nsocket_group = "mail"\n'
    for target in ("systemd", "dovecot"):
        printed(folder, settings, target, "--write", folder)
    assert "$mail_access_groups mail\n" in (folder / "learn-2.3.conf").read_text()
    assert "--socket '/run/mailsift/a b' " in (folder / "mailsift-learn").read_text()
    assert os.access(folder / "mailsift-learn", os.X_OK)
    unit = folder / "mailsift.service"
    assert {"Group=mail", "SystemCallFilter=@chown"} <= set(unit.read_text().splitlines())
    command = [needs.program("systemd-analyze"), "security", "--offline=true", "--threshold=15"]
    subprocess.run([*command, unit], check=True)


def test_postfix_is_told_of_the_outgoing_listener(folder):
    result = setup(folder, PROXY + '[outgoing]\nlisten = "127.0.0.1:12001"\n', "postfix")
    assert b"submission/inet/content_filter=mailsift:[127.0.0.1]:12001" in result.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((), "give --apply, --undo, or one of postfix"),
        (("--apply", "--undo"), "give --apply, --undo"),
        (("postfix", "--apply"), "either name a program"),
        (("--shadow", "--recall"), "moves no mail"),
    ],
)
def test_options_that_contradict_each_other_are_refused(folder, words, cause):
    result = setup(folder, MILTER, *words)
    assert result.returncode == 2
    assert cause in result.stderr.decode()
