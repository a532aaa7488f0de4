"""The .deb under a live systemd, and the container that is made from it.

The tests of the package follow one machine from installation to purge, so they run in order.
"""

import gzip
import json
import re
import shlex
import shutil
import subprocess

import pytest

from mailsift.cli.main import COMMANDS
from mailsift.mail.values import GTUBE
from tests.support import needs
from tests.support.cli import write_corpus
from tests.support.machine import base, booted
from tests.support.waiting import eventually

SETTINGS = "/etc/mailsift/mailsift.toml"
MAIL_SERVER = "find /etc/postfix -type f | sort | xargs sha256sum"
KEPT = f"sha256sum {SETTINGS} /var/lib/mailsift/model.safetensors"
PYTHON = "/usr/lib/mailsift/bin/python"
DAEMON = "systemctl show -P MainPID mailsift"
WORKERS = 'import json, sys; print(*(each["pid"] for each in json.load(sys.stdin)["workers"]))'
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
    assert "mailsift setup --apply" in machine.run("apt-get install -y /old.deb 2>&1")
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


def test_no_file_names_the_build_folder_and_each_has_its_checksum(machine):
    assert machine.run("dpkg --verify mailsift") == ""
    listed = machine.run("cut -c35- /var/lib/dpkg/info/mailsift.md5sums").splitlines()
    assert {"usr/bin/mailsift", "usr/share/doc/mailsift/changelog.gz"} <= set(listed)
    folders = r"/tmp\.[[:alnum:]]{10}/(root|conda)"
    assert (
        machine.attempt(f"grep -rlE '{folders}' /usr/lib/mailsift /usr/bin/mailsift").stdout == ""
    )


def test_the_copyright_file_has_the_terms_of_all_that_is_bundled(machine):
    text = machine.run("cat /usr/share/doc/mailsift/copyright")
    names = "import importlib.metadata as m; print(*(each.name for each in m.distributions()))"
    for name in [*machine.run(PYTHON, names).split(), "python", "openssl", "libsqlite"]:
        assert re.search(rf"(?m)^  {name} \d.*: \S", text), name
    for words in ("GNU LESSER GENERAL", "Mozilla Public License", "CC BY 3.0", "UNICODE LICENSE"):
        assert words in text
    assert not re.search(r"(?m)^  (tk|readline|pip|ca-certificates) ", text)


def test_the_manual_page_has_every_command_with_its_options(machine):
    page = gzip.decompress((machine.root / "usr/share/man/man1/mailsift.1.gz").read_bytes())
    sections = dict(each.split("\n", 1) for each in page.decode().split("\n.SS ")[1:])
    assert sections.keys() >= COMMANDS.keys()
    assert r"\-\-detach" in sections["serve"]


def test_an_upgrade_that_would_refuse_the_settings_leaves_the_old_version_serving(machine):
    # Make the installed version one that knows a setting which the new one does not.
    reader = machine.run("ls /usr/lib/mailsift/lib/*/site-packages/mailsift/config/file.py")
    knows = r's/^\( *\)_tidy(document, Config, "")/\1document.pop("retired", 0)\n&/'
    machine.run(f"""sed -i '{knows}' {reader}; sed -i '1i retired = true' {SETTINGS}
        systemctl restart mailsift""")
    old = machine.run(DAEMON)
    refused = machine.attempt("apt-get install -y /new.deb 2>&1")
    assert refused.returncode
    assert refused.stdout.count("unknown setting 'retired'") == 1
    assert "install the package again" in refused.stdout
    assert machine.run("dpkg --audit; dpkg-query -W mailsift").endswith("~old")
    assert machine.run(DAEMON) == old
    assert filters(machine, "refused")
    machine.run(f"kill -KILL $(mailsift status --json | python3 -c '{WORKERS}')")
    assert filters(machine, "reborn")
    assert machine.run(DAEMON) == old
    machine.run("systemctl restart mailsift")  # as after a reboot
    assert filters(machine, "restarted")
    machine.run(f"sed -i /^retired/d {SETTINGS}")


def test_an_upgrade_keeps_settings_model_and_store_and_loses_no_mail(machine):
    machine.run(f"""echo '# mine' >>{SETTINGS}; mailsift train --index /mail/index
        mailsift learn --spam --user ann /mail/spam/0.eml
        systemctl stop mailsift-retrain; systemctl start mailsift-retrain  # as each start would""")
    before, old = machine.run(KEPT), machine.run(DAEMON)
    sent = machine.run("""touch /sending; python3 /send.py during & sender=$!
        dpkg -i /new.deb >&2; sleep 1; rm /sending; wait $sender""")
    assert len(delivered(machine, "during", int(sent))) == int(sent) > 1
    assert all("X-Spam-Status: Yes" in each for each in delivered(machine, "during", int(sent)))
    assert "~old" not in machine.run("dpkg-query -W mailsift")
    assert machine.run(DAEMON) not in (old, "0")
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
    machine.run("""systemctl enable mailsift-recall; systemctl enable --now mailsift-digest.timer
        ls /var/lib/systemd/timers/stamp-mailsift-digest.timer
        install -D /dev/null /etc/systemd/system/mailsift-retrain.service.d/mail.conf""")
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
    assert "Rspamd" in said
    assert said.count("mailsift setup --apply") == 1
    state = "systemctl show -P ActiveState -P UnitFileState mailsift"
    assert machine.run(state).split() == ["inactive", "disabled"]
    machine.run("dpkg-reconfigure mailsift")  # as an upgrade would
    assert machine.run(state).split() == ["inactive", "disabled"]


def test_removing_tries_to_undo_the_setup_and_goes_on_if_that_fails(machine):
    said = machine.run("echo damaged >/etc/mailsift/setup.json; dpkg --remove mailsift 2>&1")
    assert "could not be taken out of the mail server" in said
    assert not (machine.root / "usr/bin/mailsift").exists()


def test_on_debian_13_it_runs_without_a_system_python_and_trusts_what_the_system_does(package):
    probe = """import datetime, ssl, zoneinfo
print(*(each["subject"][0][0][1] for each in ssl.create_default_context().get_ca_certs()))
print(datetime.datetime(2024, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Berlin")).tzname())"""
    with booted("trixie") as machine:
        shutil.copy(package, machine.root / "new.deb")
        (machine.root / "send.py").write_text(SENDER)
        machine.run("""rm -r /usr/bin/python3* /usr/lib/python3*; dpkg -i /new.deb
            postconf myhostname=mail.example.test; newaliases; systemctl start postfix
            mailsift setup postfix | sh; mkdir -p /etc/ssl/certs
            openssl req -x509 -newkey ed25519 -nodes -keyout /ca.key -subj /CN=ours \\
                -out /etc/ssl/certs/ca-certificates.crt""")
        assert machine.run(PYTHON, probe).split() == ["ours", "CEST"]
        machine.run(f"{PYTHON} /send.py trixie")
        assert "X-Spam-Status: Yes" in delivered(machine, "trixie", 1)[0]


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
