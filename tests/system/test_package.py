"""The .deb under a live systemd, and the container that is made from it.

The tests of the package follow one machine from installation to purge, so they run in order.
"""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from mailsift.mail.values import GTUBE
from tests.support import needs
from tests.support.cli import write_corpus
from tests.support.machine import base, booted
from tests.support.waiting import eventually

SETTINGS = "/etc/mailsift/mailsift.toml"
MAIL_SERVER = "find /etc/postfix -type f | sort | xargs sha256sum"
KEPT = f"sha256sum {SETTINGS} /var/lib/mailsift/model.safetensors"
LESSONS = """python3 -c 'import sqlite3
store = sqlite3.connect("/var/lib/mailsift/store.sqlite")
print(*store.execute("select count(*) from lessons").fetchone())'"""
# Sends one spam, and more while the file /sending exists. Prints the number that were accepted.
SENDER = f"""
import os, smtplib, sys, time
count = 0
while not count or os.path.exists("/sending"):
    with smtplib.SMTP("127.0.0.1") as client:
        text = f"From: a@example.net\\r\\nSubject: {{sys.argv[1]}}\\r\\n\\r\\n{GTUBE}\\r\\n"
        try:
            client.sendmail("a@example.net", "root@localhost", text)
            count += 1
        except (smtplib.SMTPSenderRefused, smtplib.SMTPDataError) as error:
            if error.smtp_code != 451 or not os.path.exists("/sending"):
                raise
        except smtplib.SMTPRecipientsRefused:
            pass
    time.sleep(0.3)
print(count)
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    base()
    needs.program("uv")
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([needs.ROOT / "packaging/build-deb", folder], check=True)
    (built,) = folder.iterdir()
    yield built
    built.unlink()


@pytest.fixture(scope="module")
def machine(package, tmp_path_factory):
    """With Postfix running, the package as /new.deb, and as /old.deb under an earlier version."""
    folder = tmp_path_factory.mktemp("old")
    relabel = f"""cp {shlex.quote(str(package))} old.deb; dpkg-deb --control old.deb control
        sed -i '/^Version/s/$/~old/' control/control
        tar -C control -c . | zstd -q >control.tar.zst; ar r old.deb control.tar.zst"""
    subprocess.run(["sh", "-ec", relabel], cwd=folder, check=True)
    with booted() as machine:
        shutil.copy(package, machine.root / "new.deb")
        shutil.move(folder / "old.deb", machine.root / "old.deb")
        (machine.root / "send.py").write_text(SENDER)
        write_corpus(machine.root / "mail", range(30))
        machine.run("postconf myhostname=mail.example.test; newaliases; systemctl start postfix@-")
        yield machine


def delivered(machine, subject, count):
    """The messages with this subject, once that many have arrived."""

    def arrived():
        mailbox = machine.attempt("cat /var/mail/root").stdout
        found = [each for each in mailbox.split("\nFrom ") if f"Subject: {subject}\n" in each]
        return found if len(found) >= count else None

    return eventually(arrived)


def commands_under(heading):
    page = (needs.ROOT / "docs/guide/installing.md").read_text()
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"(?s)```sh\n(.*?)```", section)


def filters(machine, subject):
    machine.run(f"python3 /send.py {subject}")
    return "X-Spam-Status: Yes" in delivered(machine, subject, 1)[0]


def test_installing_starts_the_service_on_loopback_and_leaves_postfix_alone(machine):
    before = machine.run(MAIL_SERVER)
    machine.run("apt-get install -y /old.deb")
    assert machine.run(MAIL_SERVER) == before
    for unit in ("mailsift.service", "mailsift-retrain.timer"):
        machine.run(f"systemctl is-active {unit}; systemctl is-enabled {unit}")
    user = machine.run("id -u mailsift")
    rows = [line.split() for line in machine.run("cat /proc/net/tcp /proc/net/tcp6").splitlines()]
    assert [row[1] for row in rows if (row[3], row[7]) == ("0A", user)] == [f"0100007F:{11332:X}"]
    assert machine.run("stat -c '%a %U %G' /var/spool/mailsift") == "3730 mailsift mailsift"


def test_one_setup_step_sends_mail_through_it(machine):
    machine.run("mailsift setup postfix | sh")
    assert filters(machine, "first")
    machine.run("mailsift doctor")


def test_an_upgrade_keeps_settings_model_and_store_and_loses_no_mail(machine):
    machine.run(f"""echo '# mine' >>{SETTINGS}; mailsift train --index /mail/index
        mailsift learn --spam --user ann /mail/spam/0.eml
        systemctl stop mailsift-retrain; systemctl start mailsift-retrain  # as each start would""")
    daemon = "systemctl show -P MainPID mailsift"
    before, old = machine.run(KEPT), machine.run(daemon)
    sent = machine.run("""touch /sending; python3 /send.py during & sender=$!
        dpkg -i /new.deb >&2; sleep 1; rm /sending; wait $sender""")
    assert len(delivered(machine, "during", int(sent))) == int(sent) > 1
    assert all("X-Spam-Status: Yes" in each for each in delivered(machine, "during", int(sent)))
    assert "~old" not in machine.run("dpkg-query -W mailsift")
    assert machine.run(daemon) not in (old, "0")
    assert (machine.run(KEPT), machine.run(LESSONS)) == (before, "1")
    assert filters(machine, "after")


def test_the_manuals_backup_can_be_restored(machine):
    back_up, restore = commands_under("Backing up")
    before = machine.run(KEPT)
    machine.run(back_up)
    machine.run(f"{back_up.splitlines()[0]}; rm -r /etc/mailsift /var/lib/mailsift/*\n{restore}")
    assert (machine.run(KEPT), machine.run(LESSONS)) == (before, "1")
    assert filters(machine, "restored")


def test_retraining_writes_a_model_outside_the_state_folder(machine):
    machine.run(f"""systemctl stop mailsift-retrain; install -d -o mailsift /srv/models
        sed -i '1i model = "/srv/models/site.safetensors"' {SETTINGS}
        mailsift setup systemd --write /units
        cp /units/mailsift-retrain.service /run/systemd/system
        systemctl daemon-reload; systemctl start mailsift-retrain""")
    assert (machine.root / "srv/models/site.safetensors").stat().st_size > 1000


def test_a_socket_units_unix_socket_outlasts_a_restart(machine):
    machine.run(f"""printf '[spamd]\\nlisten = "unix:/run/mailsift/spamd.sock"\\n' >>{SETTINGS}
        mailsift setup systemd --write /units --force; cp /units/*spamd.socket /run/systemd/system
        systemctl daemon-reload; systemctl stop mailsift
        systemctl enable --now mailsift-spamd.socket; systemctl start mailsift
        systemctl restart mailsift""")
    ping = """import socket
client = socket.socket(socket.AF_UNIX)
client.connect("/run/mailsift/spamd.sock")
client.sendall(b"PING SPAMC/1.5\\r\\n\\r\\n")
print(client.recv(99))"""
    assert "PONG" in machine.run("python3", ping)


def test_removing_keeps_the_data_and_purging_deletes_it(machine):
    before = machine.run(KEPT)
    machine.run("rm /run/systemd/system/mailsift-retrain.service; systemctl daemon-reload")
    machine.run("dpkg --remove mailsift")
    assert machine.run("systemctl list-units --state=active --no-legend 'mailsift*'") == ""
    assert (machine.run(KEPT), machine.run(LESSONS)) == (before, "1")
    assert "(451," in machine.attempt("python3 /send.py deferred 2>&1").stdout
    machine.run(commands_under("Removing")[0])
    assert not filters(machine, "without")  # but it is delivered
    assert "milters" not in machine.run("postconf -n; postconf -M")
    machine.run("dpkg --purge mailsift")
    assert machine.run("find /etc /usr /var -name '*mailsift*'") == ""


def test_beside_rspamd_it_does_not_take_the_port(machine):
    said = machine.run("ln -s true /usr/bin/rspamd; dpkg -i /new.deb 2>&1")
    assert "systemctl enable --now mailsift.service" in said
    state = "systemctl show -P ActiveState -P UnitFileState mailsift"
    assert machine.run(state).split() == ["inactive", "disabled"]
    machine.run("dpkg-reconfigure mailsift")  # as an upgrade would
    assert machine.run(state).split() == ["inactive", "disabled"]


def test_the_container_serves_as_its_own_user_and_tells_its_health(package, tmp_path):
    storage = ["--root", tmp_path / "root", "--runroot", tmp_path / "run"]
    # With a network of its own, which is loopback alone, and with no process left behind.
    private = ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
    buildah = shlex.join(map(str, [needs.program("buildah"), *storage, "--storage-driver=overlay"]))

    def run(script):
        script = f'export BUILDAH_ISOLATION=chroot; b() {{ {buildah} "$@"; }}\n{script}'
        result = subprocess.run([*private, "sh", "-ec", script], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    try:
        run(f"""b from --name base scratch; b add base {shlex.quote(str(base()))} /
            b run base sh -c ': >/etc/apt/sources.list'; b commit --rm base base
            b build --format docker --pull-never --build-arg BASE=localhost/base -t mailsift \
                -f {shlex.quote(str(needs.ROOT))}/packaging/Containerfile {package.parent}
            b from --name trial localhost/mailsift""")
        image = json.loads(run("b inspect --type image mailsift"))["Docker"]["config"]
        assert list(image["Volumes"]) == ["/var/lib/mailsift"]
        serve = shlex.join(image["Entrypoint"] + image["Cmd"])
        healthy = shlex.join(image["Healthcheck"]["Test"][1:])
        inside = f"""id -u; if {healthy} 2>/dev/null; then exit 1; fi
            {serve} & daemon=$!
            until {healthy} 2>/dev/null; do kill -0 $daemon; sleep 0.5; done
            mailsift status >&2; grep -c ' 00000000:{11332:X} ' /proc/net/tcp
            kill $daemon; wait $daemon"""
        output = run(f"ip link set lo up; b run trial sh -ec {shlex.quote(inside)}")
        assert output.split() == ["783", "1"]
    finally:
        shutil.rmtree(tmp_path / "root")
