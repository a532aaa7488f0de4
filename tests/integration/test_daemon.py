"""`mailsift serve` as a process of its own, between an SMTP client and a sink."""

import os
import re
import signal
import socket
import time

from mailsift.mail.printable import printable
from mailsift.model.file import dump_model, parse_model
from mailsift.service.watch import POLL, SETTLE
from tests.support.cli import mailsift, model_bytes, refusal
from tests.support.dns import unbound
from tests.support.waiting import eventually


def test_every_way_of_saving_takes_effect_on_an_open_connection(site):
    def in_place(text):
        site.config.write_text(text)

    def by_rename(text):
        (site.folder / "new").write_text(text)
        (site.folder / "new").replace(site.config)

    def by_deleting_first(text):
        site.config.unlink()
        site.config.write_text(text)

    def by_swapping_a_link(text):
        (site.folder / "releases").mkdir()
        (site.folder / "releases/1").write_text(text)
        (site.folder / "new").symlink_to("releases/1")
        (site.folder / "new").replace(site.config)

    def behind_the_link(text):
        (site.folder / "releases/1").write_text(text)

    site.start()
    with site.connect() as client:
        assert "required=5.0" in site.send(client)
        ways = [in_place, by_rename, by_deleting_first, by_swapping_a_link, behind_the_link]
        for threshold, save in enumerate(ways, 11):
            save(site.settings(threshold))
            site.logged(f"reloaded: threshold {threshold}")
            assert f"required={threshold}.0" in site.send(client), save.__name__


def test_bad_settings_are_logged_and_the_last_good_ones_stay(site):
    site.start()
    with site.connect() as client:
        for damage, cause in [
            (lambda: site.config.write_text("[decision]\ntreshold = 1"), "did you mean"),
            (lambda: site.config.write_text(""), "the file is empty"),
            (site.config.unlink, "No such file"),
        ]:
            damage()
            site.logged(cause)
            assert "required=5.0" in site.send(client)

        with site.config.open("w") as slowly:
            first, second, rest = site.settings(7).partition("[decision]")
            slowly.write(first)  # valid by itself, and would put the threshold back to "auto"
            slowly.flush()
            time.sleep(POLL + 2 * SETTLE)
            assert "required=5.0" in site.send(client)
            slowly.write(second + rest)
        site.logged("reloaded: threshold 7")

        site.config.write_text(site.settings(8, listen="127.0.0.1:1"))
        site.logged("reloaded: threshold 8")
        site.logged("needs a restart")


def test_a_model_is_taken_up_when_it_appears_and_a_bad_one_never(site):
    site.start()
    site.logged("the starter model")
    model = site.folder / "state/model.safetensors"
    with site.connect() as client:
        starter = site.send(client)
        model.parent.mkdir(exist_ok=True)
        model.write_bytes(model_bytes())
        site.logged("(20 ham, 20 spam)")
        trained = site.send(client)
        assert trained != starter
        for count, content in enumerate([model_bytes()[:-100], b"\x80\x04pickle", None], 1):
            model.unlink() if content is None else model.write_bytes(content)
            site.logged("keeping the last good model", count)
            assert site.send(client) == trained


def test_systemd_hears_of_start_health_and_stop_and_sigterm_finishes_the_message(site):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(site.folder / "notify"))
        systemd.settimeout(30)
        site.start(NOTIFY_SOCKET=str(site.folder / "notify"), WATCHDOG_USEC="2000000")
        assert systemd.recv(999).startswith(b"READY=1\n")
        assert systemd.recv(999) == systemd.recv(999) == b"WATCHDOG=1"
        site.process.send_signal(signal.SIGHUP)
        site.logged("reloaded")

        client = site.connect()
        client.ehlo()
        client.mail("a@example.org")
        client.rcpt("b@example.org")
        assert client.docmd("DATA")[0] == 354
        client.send(b"Subject: in flight\r\n\r\nfirst half")
        site.process.terminate()
        eventually(lambda: systemd.recv(999) == b"STOPPING=1")
        client.send(b", second half\r\n.\r\n")
        assert client.getreply()[0] == 250
        client.close()
    assert site.process.wait(30) == 0
    assert site.delivered[0].endswith(b"first half, second half\r\n")


def test_each_message_is_one_log_line(site):
    site.start()
    before = site.log_file.read_text()
    with site.connect() as client:
        site.send(client, '<"x verdict=spam"@example.org>')
    site.logged("verdict=ham")
    (line,) = site.log_file.read_text().removeprefix(before).splitlines()
    assert re.findall(r" verdict=(\w+)", line) == ["ham"]


def test_a_unix_socket_left_by_a_crash_is_taken_over_but_a_live_one_is_not(site):
    site.config.write_text(site.settings(5, listen="unix:in"))
    with socket.socket(socket.AF_UNIX) as crashed:
        crashed.bind(str(site.folder / "in"))
    site.start()
    assert "already in use" in refusal(mailsift("serve", "--config", site.config))
    assert (site.folder / "in").stat().st_mode & 0o777 == 0o660


def test_detach(site):
    serve = ["serve", "--detach", "--config", "mailsift.toml"]
    pid_file = site.folder / "state/mailsift.pid"
    failed = mailsift(*serve, "--log-file", "gone/log", cwd=site.folder)
    assert "gone/log" in refusal(failed)
    eventually(lambda: not pid_file.exists())

    pid_file.write_text("1\n")  # as after a power cut
    assert mailsift(*serve, "--log-file", "log", cwd=site.folder).returncode == 0
    pid = int(pid_file.read_text())
    assert pid != 1
    try:
        assert f"already running as process {pid}" in refusal(mailsift(*serve, cwd=site.folder))
        site.config.write_text(site.settings(7))
        site.logged("reloaded: threshold 7")
        with site.connect() as client:
            assert "required=7.0" in site.send(client)
    finally:
        os.kill(pid, signal.SIGTERM)
    eventually(lambda: not pid_file.exists())


def test_hostile_text_stays_on_one_line():
    hostile = "a\r\nb\x1b[2J\u2028\u202e\udcff é"
    assert printable(hostile) == "a\\r\\nb\\x1b[2J\\u2028\\u202e\\udcff é"


def test_dns_evidence_and_a_new_rule_reach_the_headers(site):
    records = [
        "1.2.0.192.in-addr.arpa PTR out.example.org.",
        "out.example.org A 192.0.2.1",
        "example.org MX 10 out.example.org.",
        'example.org TXT "v=spf1 mx -all"',
        "2.0.0.127.bl.test A 127.0.0.2",
        "9.2.0.192.bl.test A 127.0.0.2",
    ]

    def header_from(address):
        with site.connect() as client:
            client.ehlo()
            client.docmd(f"XFORWARD ADDR={address} HELO=out.example.org")
            site.send(client)
        return site.delivered[-1].decode()

    with unbound(records) as resolver:
        dns = f'dns = {{ resolver = "{resolver}", blocklists = ["bl.test"] }}'
        settings = site.settings(5).replace("dns.enabled = false", dns)
        site.config.write_text(settings)
        site.start()
        good, listed = header_from("192.0.2.1"), header_from("192.0.2.9")
        site.config.write_text(f"{settings}[[rules]]\nname='a'\npattern='.'\npoints=500")
        site.logged("reloaded")
        ruled = header_from("192.0.2.1")
    assert all(result in good for result in ("iprev=pass", "spf=pass", "helo=ok"))
    assert all(result in listed for result in ("spf=fail", "listed=client/bl.test/192.0.2.9"))
    assert "CLIENT_BLOCKLISTED=6.0" in listed
    assert "X-Spam-Reasons: RULE_A=500.0" in ruled


def test_the_starter_serves_while_the_model_is_of_older_features(site, monkeypatch):
    model = parse_model(model_bytes())
    with monkeypatch.context() as patch:
        patch.setattr("mailsift.model.file.FEATURE_VERSION", 0)
        stale = dump_model(model)
    (site.folder / "state").mkdir()
    (site.folder / "state/model.safetensors").write_bytes(stale)
    site.start()
    site.logged("the starter model serves")
    with site.connect() as client:
        assert "score=" in site.send(client)
