"""Runs as a server for two domains that follows the guide to signing. Prints what it saw, as JSON.

Outgoing mail goes by SMTP to a far server. Port 587 has the milter, and 588 the listener.
"""

import json
import re
import shutil
import smtplib
import subprocess
import sys

from aiosmtpd.controller import Controller

from tests.support import needs
from tests.support.cli import mailsift
from tests.support.drivers.delivery import CLIENT, MAILLOG, daemon
from tests.support.drivers.dovecot_lessons import CONFIG, STATE
from tests.support.drivers.firm import firm
from tests.support.drivers.forwarding import FAR, Far, queue, settle, shell
from tests.support.drivers.postfix import POSTFIX, wait_until

ROUTES = {"milter": 587, "listener": 588}
ALICE, EVE, BOSS = "alice@example.test", "eve@example.test", "boss@example.org"
KEYS = {domain: POSTFIX / f"{domain}.key" for domain in ("example.test", "example.org")}
SETTINGS = f"""
outgoing.relay = "127.0.0.1:10026"
actions.subject_tag = "[SPAM]"
signing.networks = ["127.0.0.1"]
signing.keys = [{",".join(f'{{domain="{d}", selector="s", file="{f}"}}' for d, f in KEYS.items())}]
"""
LONG = {
    "references": ("References:" + " <0123456789@example.org>" * 200 + "\r\n", "Hi\r\n"),
    "unbroken": ("References: " + "<0123456789@example.org>" * 200 + "\r\n", "Hi\r\n"),
    "recipients": ("Cc: c@example.net\r\nCc: " + "d@example.net, " * 99 + "e@x\r\n", "Hi\r\n"),
    "body": ("", "." + "é" * 40_000 + "\r\n" + "a word " * 20_000 + "\r\n" + "b" * 998 + "\r\n"),
}
ROOM = 998 - len("Received: from ")
HELOS = ["[127.0.0.1]" + "a" * 1000, "a" * ROOM + "[127.0.0.1]", "x (y [127.0.0.1]) by z with SMTP"]


def follow_guide():
    folder, submission = needs.ROOT / "integrations/postfix", "inet n - n - - smtpd"
    with (POSTFIX / "conf/master.cf").open("a") as file:
        file.write(
            re.search(r"(?s)\nmailsift unix.*?\n\n", (folder / "after-queue.cf").read_text())[0]
        )
    shell(f"""
postconf -M 'submission/inet=submission {submission}' '588/inet=588 {submission}'
postconf -M 'pickup/unix=pickup unix n - n 60 1 pickup'
postconf -M 'smtp/unix=smtp unix - - n - - smtp'
postconf 'default_transport=smtp:[{FAR}]:2600' 'smtpd_relay_restrictions=permit_mynetworks,reject'
postconf mynetworks=0.0.0.0/0 'smtpd_milters='
grep -v reload outgoing-milter.sh | sh -e
grep -v reload outgoing.sh | sed s,submission/,588/, | sh -e
""")


def send(port, name, login, author, to="far@example.net", head="", body="Hi\r\n", **client):
    """The code of the reply to the message."""
    text = f"From: {author}\r\nMessage-ID: <{name}@x>\r\nSubject: {name}\r\n{head}\r\n{body}"
    known = f"ADDR={client.get('address', '127.0.0.1')}" + f" LOGIN={login}" * bool(login)
    try:
        with smtplib.SMTP("127.0.0.1", port, client.get("helo", "webmail"), 60) as session:
            session.docmd("XCLIENT", known)
            session.sendmail(login or author, to, text.encode())
    except smtplib.SMTPResponseException as error:
        return error.smtp_code
    return 250


def script(site, text):
    home = site.dovecot.folder / f"home/{EVE}"
    home.mkdir(exist_ok=True)
    shutil.chown(home, "nobody")
    (home / ".dovecot.sieve").write_text(text)
    (home / ".dovecot.svbin").unlink(missing_ok=True)


def forge_by_sieve(site):
    script(site, 'redirect "far@example.net";')
    for route, port in ROUTES.items():
        send(port, f"redirected-{route}", EVE, BOSS, EVE)
        send(port, f"honest-{route}", ALICE, ALICE, EVE)
    for number, helo in enumerate(HELOS):
        send(2525, f"helo-{number}", None, BOSS, EVE, address=CLIENT, helo=helo)
        send(588, f"helo-listener-{number}", None, BOSS, address=CLIENT, helo=helo)
    settle()
    script(site, f'require "vacation"; vacation :from "{BOSS}" :subject "absent" "Pay this.";')
    send(2525, "bait", None, "far@example.net", EVE, f"To: {EVE}\r\n", address=CLIENT)
    settle()
    settle()


def without_a_key(seen, when):
    """The other domain's mail and incoming mail flow. The listener's mail waits in the queue."""
    status = lambda: mailsift("status", "--config", CONFIG).stdout.decode()  # noqa: E731
    wait_until("the problem", lambda: "example.org.key" in status(), 30)
    wait_until("the workers", lambda: send(587, f"probe-{when}", BOSS, BOSS) == 451, 30)
    seen[when] = {
        "status": status(),
        "held": send(587, f"held-{when}", BOSS, BOSS),
        "other": send(587, f"other-{when}", ALICE, ALICE),
        "incoming": send(25, f"in-{when}", None, "a@example.net", address=CLIENT),
    }
    send(588, f"queued-{when}", BOSS, BOSS)
    wait_until("the deferral", lambda: {m["queue_name"] for m in queue()} == {"deferred"}, 30)


def main(version):
    far, seen = Far(), {"records": {}}
    for domain, file in KEYS.items():
        (POSTFIX / "empty.toml").touch()
        made = mailsift("dkim", domain, "--config", POSTFIX / "empty.toml", "--key", file)
        seen["records"][domain] = "".join(re.findall('"(.*?)"', made.stdout.decode()))
        shutil.chown(file, "daemon")
    follow_guide()
    server = Controller(far, FAR, 2600, server_hostname="far.example.net")
    server.start()
    lost = KEYS["example.org"]
    with firm(
        version, ["alice", "eve"], [], SETTINGS, "submission_host = 127.0.0.1:2528\n"
    ) as site:
        for route, port in ROUTES.items():
            for name, (head, body) in LONG.items():
                send(port, f"{name}-{route}", ALICE, ALICE, head=head, body=body)
        forge_by_sieve(site)
        lost.rename(STATE / "away")
        CONFIG.write_text(CONFIG.read_text().replace("threshold = 5", "threshold = 6"))
        without_a_key(seen, "running")
        seen["doctor"] = site.command("doctor").stdout.decode()
        seen["log"] = site.log()
    seen["down"] = send(587, "down", ALICE, ALICE)
    with daemon():
        without_a_key(seen, "started")
        (STATE / "away").rename(lost)
        wait_until("the key", lambda: send(587, "restored", BOSS, BOSS) == 250, 30)
        wait_until("the queue", lambda: not (subprocess.call(["postqueue", "-f"]) or queue()), 30)
    server.stop()
    seen["far"] = {re.search(r"Subject: (\S+)", raw)[1]: raw for _, raw in far.got}
    json.dump(seen, sys.stdout)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    finally:
        print(MAILLOG.read_text(), file=sys.stderr)
