"""A wave is recalled by the daemon, and other mail by hand. Prints what was seen, as JSON."""

import contextlib
import email.policy
import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from email.utils import formatdate

from tests.support import needs
from tests.support.cli import MAILSIFT
from tests.support.dashboard import Browser
from tests.support.drivers.dovecot_lessons import CONFIG, RUN, STATE, rows
from tests.support.drivers.firm import PROMISED, WEB, at, firm
from tests.support.drivers.postfix import wait_until

REPORTERS = ("alice", "bob", "carol")
OTHERS = ("dave", "reader", "filer", "answerer", "open")
NAMES = (*REPORTERS, *OTHERS, "admin")
SITES = [f"group{number}.example" for number in range(30)]
SOCKET = RUN.parent / "agent.sock"
SETTINGS = """
alerts.to = "admin@example.test"
metrics = {}
recipients."open@example.test".filter = false
"""


def rota(name):
    return (
        f"From: hr@{name}.example.org\r\nTo: {at(name)}\r\nSubject: Дежурства for {name}\r\n"
        f"Message-ID: <rota@{name}>\r\nDate: {formatdate()}\r\n"
        f"Content-Type: text/plain; charset=utf-8\r\n\r\nHello {name},\r\n\r\n"
        "The rota for next month is now in the shared folder. Please look over your shifts\r\n"
        f"before the team meets on Friday, and tell me of any clash.\r\n\r\n"
        f"https://rota.example/{name}\r\n"
    ).encode()


def note(identifier, sender, subject, text):
    head = f"From: {sender}\r\nSubject: {subject}\r\nMessage-ID: {identifier}\r\n"
    return f"{head}Date: {formatdate()}\r\n\r\n{text}\r\n".encode()


@contextlib.contextmanager
def agent():
    with subprocess.Popen([MAILSIFT, "recall", "--agent", "--config", CONFIG]) as process:
        try:
            wait_until("the agent", SOCKET.exists, 30)
            yield
        finally:
            process.terminate()


def where(ours, identifier, names):
    return {name: box for name, (box, _) in ours.copies(identifier, names).items()}


def rotas(ours, names=OTHERS):
    return {name: where(ours, f"<rota@{name}>", [name]).get(name) for name in names}


def wave(ours, seen):
    for name in (*REPORTERS, *OTHERS):
        ours.send(rota(name), f"hr@{name}.example.org", name)
    good = note("<good@x>", "hr@dave.example.org", "Дежурства for dave", "Shall we swap on Monday?")
    ours.send(good, "hr@dave.example.org", "dave")
    for name, flag in (("reader", r"\Seen"), ("answerer", r"\Answered")):
        with ours.dovecot.imap(at(name)) as imap:
            imap.select("INBOX")
            imap.store("1", "+FLAGS", flag)
    with ours.dovecot.imap(at("filer")) as imap:
        imap.create("Work")
    ours.move("filer", "<rota@filer>", "INBOX", "Work")
    seen["delivered"] = rotas(ours, REPORTERS)
    for name in REPORTERS:
        ours.move(name, f"<rota@{name}>", "INBOX", "Junk")
    wait_until("a failure", lambda: "recall is failing" in ours.log(), 30)
    seen["status"] = ours.command("status").stdout.decode()
    with agent():
        ours.page("/incidents/1", {"task": "recall"})
        wait_until("the recall", lambda: "moved 1 copies" in ours.log(), 60)
        seen["recalled"], seen["good"] = rotas(ours), where(ours, "<good@x>", ["dave"])
        ours.send(rota("admin"), "hr@admin.example.org", "admin")
        seen["next"] = rotas(ours, ["admin"])
        seen["lessons"] = sorted(user for (user,) in rows("SELECT user FROM lessons"))
        with urllib.request.urlopen("http://127.0.0.1:11335/metrics") as page:
            seen["metrics"] = page.read().decode()
        seen["socket"] = [SOCKET.owner(), oct(SOCKET.stat().st_mode & 0o777)]
        with socket.socket(socket.AF_UNIX) as sock:
            sock.connect(str(SOCKET))
            search = {"since": 0, "clues": [["body", "rota"]], "sender": "hr@dave.example.org"}
            sock.sendall(json.dumps({"type": "_Find", "search": search}).encode() + b"\n")
            seen["body search"] = json.loads(sock.makefile().readline())
        config = f'state_dir = "{STATE}"\ntraining.mailboxes = ["{ours.dovecot.folder}/home"]\n'
        (other := RUN.parent / "nightly.toml").write_text(config)
        subprocess.run([MAILSIFT, "retrain", "--config", other], capture_output=True, check=True)
        seen["spam samples"] = sorted(
            each for (each,) in rows("SELECT owner FROM samples WHERE spam")
        )
        in_browser(ours, seen)
        seen["undone"] = rotas(ours)
    wait_until("the alert", lambda: ours.dovecot.messages(at("admin")), 30)
    alerts = [
        email.message_from_bytes(raw, policy=email.policy.default)
        for raw in ours.dovecot.messages(at("admin"))
    ]
    seen["alerts"] = [[each["Subject"], each["X-Spam-Reasons"]] for each in alerts]


def in_browser(ours, seen):
    with (
        tempfile.TemporaryDirectory() as profile,
        Browser(needs.program("chromium"), profile) as browser,
    ):
        browser.visit(f"{WEB}/login")
        browser.submit("token", (STATE / "dashboard.token").read_text().strip())
        browser.follow("document.querySelector('nav [href=\"/incidents\"]').click()")
        browser.follow("document.querySelector('a.entry').click()")
        seen["page"] = browser.run("document.querySelector('main').innerText")
        browser.follow("document.querySelector('[value=undo]').click()")
        wait_until("the undoing", lambda: "put 1 copies back" in ours.log(), 60)


def by_hand(ours, seen):
    """A colleague's account has been taken over. Its mail passes no filter."""
    names = ["alice", "bob", "dave"]
    text = (
        "I have shared the figures for the audit with you. Open them at https://a.files.example/x"
    )
    stolen = note("<stolen@x>", at("carol"), "-A (figures) OR", f"{text} before we talk today.")
    ours.send(stolen, at("carol"), *names, port=2525)
    other = note("<other@x>", "kim@club.example", "Photos", "They are at https://myfiles.example/x")
    ours.send(other, "kim@club.example", "alice", port=2525)
    with ours.dovecot.imap(at("bob")) as imap:
        imap.select("INBOX")
        imap.store("*", "+FLAGS", r"\Seen")

    def recall(*arguments):
        done = ours.command("recall", *arguments, stdin=stolen)
        places = where(ours, "<stolen@x>", names) | {
            "other": where(ours, "<other@x>", names)["alice"]
        }
        return [done.stdout.decode() + done.stderr.decode(), [*places.values()]]

    seen["dry"] = recall("-", "--dry-run")
    for way, words in {
        "message": ["-"],
        "from": ["--from", "Carol@example.test"],
        "link": ["--link", "files.example"],
    }.items():
        seen[way] = [recall(*words), recall(*words), recall("--undo", *words * (way == "from"))]
    recall("-")
    rows("UPDATE recalled SET state = 'due' WHERE state = 'moved'")  # as a crash would leave it
    seen["resumed"] = [recall("-"), recall("--undo")]


def bomb(ours, seen):
    text = "Thanks for joining our reading group. We meet on the first Monday of each month."
    for number, domain in enumerate(SITES):
        raw = note(f"<bomb@{number}>", f"club@{domain}", "Please confirm your subscription", text)
        ours.send(raw, f"club@{domain}", "sales")
        if number == 20:
            wait_until("the bomb", lambda: "A mail bomb on dave@" in ours.log(), 30)
            time.sleep(PROMISED)
    known = note("<known@x>", "hr@dave.example.org", "Monday", "Shall we swap on Monday?")
    ours.send(known, "hr@dave.example.org", "dave")
    junk = ours.dovecot.messages(at("dave"), "Junk")
    seen["bomb"] = sum(b"MAIL_BOMB" in raw for raw in junk), where(ours, "<known@x>", ["dave"])


def main(version):
    seen = {}
    with firm(version, NAMES, (*NAMES, *SITES), SETTINGS, recall=SOCKET) as ours:
        wave(ours, seen)
        by_hand(ours, seen)
        bomb(ours, seen)
    json.dump(seen, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
