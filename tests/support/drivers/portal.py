"""A user follows their digest in a browser. Prints what was seen, as JSON."""

import email.policy
import json
import os
import sys
import tempfile
import time
from base64 import b64decode
from email.header import Header
from pathlib import Path

from tests.support import needs
from tests.support.dashboard import Browser
from tests.support.drivers.dovecot_lessons import rows
from tests.support.drivers.firm import PROMISED, at, firm
from tests.support.drivers.recall import SOCKET, agent, note, where

NAMES, SENDER = ("alice", "bob", "carol"), "orders@timber.example.org"
SUBJECT = "Счёт 請求書 <img src=x onerror=alert(1)> مرحبا " + "Donaudampfschifffahrt" * 3
TEXT = "The oak boards that you had from us are now due. Please send the remittance to our mill."
SETTINGS = """
portal.url = "http://127.0.0.1:11336"
rules = [{ name = "doubt", pattern = "remittance", points = 12 }]
senders.block = ["banned.example.org"]
"""
OWN_RULES = """require ["fileinto", "vacation"];
vacation "I am away.";
if address :contains "from" "example.org" { fileinto "INBOX"; }
"""
LOOK = """({
    sideways: document.documentElement.scrollWidth > innerWidth,
    images: document.images.length,
    ground: getComputedStyle(document.body).backgroundColor,
    text: document.body.innerText,
})"""


def invoice(ours, number, *names, sender=SENDER):
    subject = Header(SUBJECT, "utf-8").encode(linesep="\r\n")
    raw = f"To: {at(names[0])}\r\n".encode() + note(f"<{number}@x>", sender, subject, TEXT)
    ours.send(raw, sender, *names)
    return where(ours, f"<{number}@x>", NAMES)


def look(browser, name):
    found = {}
    for scheme in ("light", "dark"):
        browser.screen(360, 740, scheme)
        found[scheme] = browser.run(LOOK)
        if folder := os.environ.get("SCREENSHOTS"):
            picture = browser.call("Page.captureScreenshot", captureBeyondViewport=True)["data"]
            Path(folder, f"{name}-{scheme}.png").write_bytes(b64decode(picture))
    return found


def follow_digest(ours, seen, folder):
    (raw,) = ours.dovecot.messages(at("alice"))
    digest = email.message_from_bytes(raw, policy=email.policy.default)
    (file := Path(folder, "digest.html")).write_text(digest.get_body(["html"]).get_content())
    with Browser(needs.program("chromium"), Path(folder, "profile")) as browser:
        browser.visit(file.as_uri())
        seen["digest"] = look(browser, "digest")
        browser.follow("document.querySelector('a').click()")
        seen["page"] = look(browser, "page")
        seen["opened"] = where(ours, "<1@x>", NAMES), rows("SELECT count(*) FROM lessons")[0][0]
        browser.follow("document.querySelector('#chosen [name=rescue]').click()")
        seen["said"] = browser.run("document.querySelector('[role=status]').innerText")
        seen["rescued"] = where(ours, "<1@x>", NAMES)
        time.sleep(PROMISED)
        seen["next"] = invoice(ours, 2, "accounts")
        browser.follow("document.querySelector('#chosen [value=block]').click()")
        time.sleep(PROMISED)
        seen["blocked"] = invoice(ours, 3, "alice")
        browser.run("document.querySelector('[name=language]').value = 'de'")
        browser.follow("document.querySelector('#digest button').click()")
        seen["german"] = look(browser, "german")
        browser.follow("location.search = location.search.replace('t=', 't=x')")
        seen["altered"] = look(browser, "door")["light"]["text"]


def main(version):
    seen = {}
    with firm(version, NAMES, ["timber", "banned"], SETTINGS, recall=SOCKET) as ours, agent():
        seen["first"] = invoice(ours, 1, "accounts")
        ours.entry("<1@x>", 2)
        seen["runs"] = [ours.command("digest").stdout.decode() for _ in range(2)]
        ours.settle()
        with tempfile.TemporaryDirectory() as folder:
            follow_digest(ours, seen, folder)
        (ours.dovecot.folder / "home" / at("carol") / ".dovecot.sieve").write_text(OWN_RULES)
        seen["own rule"] = invoice(ours, 4, "carol")
        seen["banned"] = invoice(ours, 5, "carol", sender="eve@banned.example.org")
        seen["dovecot"] = ours.dovecot.log()
    json.dump(seen, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
