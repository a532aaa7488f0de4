"""For drivers that `tests.support.firm` runs: the servers as the manual sets them up."""

import contextlib
import html
import json
import os
import shutil
import smtplib
import subprocess
import time
import urllib.request
from urllib.parse import urlencode

from tests.support.cli import mailsift
from tests.support.dns import Stub, txt
from tests.support.dovecot import Dovecot
from tests.support.drivers.delivery import CLIENT, LOG, SPOOL, daemon, follow_setup
from tests.support.drivers.dovecot_lessons import CONFIG, RUN, STATE, rows, share_python
from tests.support.drivers.postfix import POSTFIX, wait_until

DOMAIN, WEB = "example.test", "http://127.0.0.1:11334"
PROMISED = 2  # seconds for a lesson to reach every worker
SETTINGS = f"""
state_dir = "{STATE}"
workers = 2
decision.threshold = 5
learning = {{ socket = "{RUN}/learn.sock", spool = "{SPOOL}", tell = true, refit_minutes = 0 }}
milter = {{}}
web = {{}}
"""


def at(name):
    return f"{name}@{DOMAIN}"


class Firm:
    """Mail comes from CLIENT."""

    def __init__(self, dovecot):
        self.dovecot = dovecot
        self._web = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )

    def command(self, name, *arguments, **options):
        return mailsift(name, "--config", CONFIG, *arguments, **options)

    def send(self, raw, sender, *names, port=25):
        """Returns when it is delivered."""
        domain = sender.partition("@")[2]
        with smtplib.SMTP("127.0.0.1", port, f"mail.{domain}", 60) as client:
            client.docmd("XCLIENT", f"ADDR={CLIENT} NAME=mail.{domain}")
            client.ehlo()
            client.sendmail(sender, [*map(at, names)], raw)
        self.settle()

    def settle(self):
        wait_until("delivery", lambda: not subprocess.check_output(["postqueue", "-j"]), 60)

    def copies(self, message_id, names):
        """By user, the folder and the text of their copy."""
        return {
            name: (box, raw)
            for name in names
            for box in ("INBOX", "Junk")
            for raw in self.dovecot.messages(at(name), box)
            if f"Message-ID: {message_id}".encode() in raw
        }

    def move(self, name, message_id, source, target):
        with self.dovecot.imap(at(name)) as imap:
            imap.select(source)
            (found,) = imap.search(None, "HEADER", "Message-ID", f'"{message_id}"')[1]
            assert imap.xatom("MOVE", found.decode(), target)[0] == "OK"

    def lessons_taken(self):
        wait_until("the spool", lambda: not any(SPOOL.iterdir()), 60)
        time.sleep(PROMISED)

    def entry(self, message_id, copies=0):
        """Its number in the journal, once that has so many copies of it."""
        query = (
            f"SELECT id FROM journal WHERE message_id = '{message_id}' AND {copies} <="
            " (SELECT count(*) FROM copies WHERE copies.queue_id = journal.queue_id)"
            " AND id IN (SELECT entry FROM traces)"
        )
        wait_until("the journal", lambda: rows(query), 30)
        return rows(query)[-1][0]

    def page(self, path, form=None):
        data = None if form is None else urlencode(form).encode()
        request = urllib.request.Request(WEB + path, data, {"Origin": WEB})
        with self._web.open(request, timeout=60) as answer:
            return html.unescape(answer.read().decode())

    def sign_in(self):
        wait_until("the dashboard", (STATE / "dashboard.token").exists, 30)
        self.page("/login", {"token": (STATE / "dashboard.token").read_text()})

    def export(self, name):
        return [*map(json.loads, self.command("data", "--export", at(name)).stdout.splitlines())]

    def log(self):
        return LOG.read_text()


@contextlib.contextmanager
def firm(version, names, domains, settings="", dovecot_settings="", recall=None):
    """SPF passes for the `domains`, by default below example.org. `recall` is a socket."""
    os.chdir(POSTFIX)
    share_python()
    for folder, mode in ((STATE, 0o700), (RUN, 0o755), (SPOOL, 0o3730)):
        folder.mkdir()
        shutil.chown(folder, "daemon", "daemon")
        folder.chmod(mode)
    extra, files = follow_setup(version)
    records = [
        txt(name if "." in name else f"{name}.example.org", f"v=spf1 ip4:{CLIENT} -all")
        for name in domains
    ]
    users = [*map(at, names)]
    with Stub(records) as dns, Dovecot(extra + dovecot_settings, users, files, version) as dovecot:
        places = f'delivery.relay = "{dovecot.lmtp_address}"\ndns.resolver = "{dns.address}"\n'
        if recall:
            doveadm = json.dumps(dovecot.command("doveadm"))
            places += f'recall.socket = "{recall}"\nrecall.doveadm = {doveadm}\n'
        CONFIG.write_text(SETTINGS + places + settings)
        with daemon():
            ours = Firm(dovecot)
            ours.page("/login")
            ours.sign_in()
            yield ours
