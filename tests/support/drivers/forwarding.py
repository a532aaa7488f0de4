"""Runs as a firm's server that follows the guide to forwarding. Prints what was seen, as JSON."""

import json
import re
import shutil
import smtplib
import subprocess
import sys

from aiosmtpd.controller import Controller

from tests.support import needs
from tests.support.drivers.delivery import CLIENT, MAILLOG
from tests.support.drivers.dovecot import GTUBE
from tests.support.drivers.firm import firm
from tests.support.drivers.postfix import POSTFIX, wait_until

FAR = "127.0.0.2"  # on the port that smtp_tcp_port names
BODY = "Gr\xfc\xdfe \r\n.\r\n"


class Far:
    def __init__(self):
        self.got = []

    async def handle_DATA(self, server, session, envelope):
        self.got += [(name, envelope.content.decode()) for name in envelope.rcpt_tos]
        return "250 OK"


def follow_guide():
    guide = (needs.ROOT / "docs/guide/forwarding.md").read_text()
    script = "".join(re.findall(r"(?s)```sh\n(.*?)```", guide)).replace("postfix reload", "")
    (POSTFIX / "conf/relay_recipients").write_text("ann@example.net OK\nbob@example.net OK\n")
    shell(script.replace("/etc/postfix", str(POSTFIX / "conf")))


def shell(script):
    folder = needs.ROOT / "integrations/postfix"
    subprocess.run(["sh", "-ec", script], check=True, cwd=folder, stdout=sys.stderr)


def queue():
    return [*map(json.loads, subprocess.check_output(["postqueue", "-j"]).splitlines())]


def settle():
    def quiet():
        log = MAILLOG.read_text()
        begun, ended = (set(re.findall(rf"(\w+): {w}", log)) for w in ("message-id=", "removed"))
        return begun <= ended | set(re.findall(r"(\w+): hold:", log))

    wait_until("delivery", lambda: all(m["queue_name"] == "hold" for m in queue()) and quiet(), 30)


def send(name, recipients, body=BODY, head="", port=25, sender="news@garden.example.org"):
    text = f"{head}From: {sender}\r\nMessage-ID: <{name}>\r\nSubject: {name}\r\n\r\n{body}"
    with smtplib.SMTP("127.0.0.1", port, "mail.garden.example.org", 60) as client:
        client.docmd("XCLIENT", f"ADDR={CLIENT} NAME=mail.garden.example.org")
        client.ehlo()
        refused = client.sendmail(sender, recipients, text.encode())
    settle()
    return {address: code for address, (code, _) in refused.items()}


def main(version):
    follow_guide()
    far, seen = Far(), {}
    server = Controller(far, FAR, 2600, server_hostname="far.example.net")
    server.start()
    friends = 'recipients."alice@example.test".allow = ["garden.example.org"]\n'
    rules = 'rules = [{ name = "pills", pattern = "cheap pills", points = 50 }]\n'
    redirects = "submission_host = 127.0.0.1:2525\n"
    with firm(version, ["alice", "bob"], ["garden"], rules + friends, redirects) as site:
        home = site.dovecot.folder / "home/bob@example.test"
        home.mkdir()
        shutil.chown(home, "nobody")
        (home / ".dovecot.sieve").write_text('redirect "bob@example.net";')
        both = ["alice@example.test", "outside@example.test"]
        send("ham", both, head="X-Spam-Flag: YES\r\n")
        send("spam", both, "cheap pills\r\n")
        report = "X-Spam-Flag: YES\r\n\r\nHello\r\n"
        send("report", both[1:], report, "Content-Type: message/rfc822\r\n", 2525)
        send("bounced", ["nobody@example.test"], sender=f"news@[{FAR}]")
        seen["alice"] = {name: site.copies(f"<{name}>", ["alice"]) for name in ("ham", "spam")}

        shell(f"postconf 'relayhost=[{FAR}]:2600'; postfix reload")
        wait_until("the reload", lambda: MAILLOG.read_text().count("reload --") > 1, 30)
        seen["refused"] = send("backup-ham", ["ann@example.net", "nobody@example.net"])
        send("backup-spam", ["ann@example.net"], f"{GTUBE}\r\n")
        send("redirected-ham", ["bob@example.test"])
        send("redirected-spam", ["bob@example.test"], "cheap pills\r\n")

        seen["far"], far.got = far.got, []
        held = {each["recipients"][0]["address"]: each["queue_id"] for each in queue()}
        seen["held"] = sorted(held)
        shell("postsuper -H {0}; postqueue -i {0}".format(held["ann@example.net"]))
        wait_until("the release", lambda: far.got, 30)
        seen["released"] = far.got
    server.stop()
    json.dump(seen, sys.stdout, default=bytes.decode)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    finally:
        print(MAILLOG.read_text(), file=sys.stderr)
