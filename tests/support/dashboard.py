"""A running dashboard over made-up mail, and a Chromium to look at it."""

import asyncio
import contextlib
import html
import http.client
import json
import os
import random
import re
import select
import smtplib
import socket
import subprocess
import threading
import time
from pathlib import Path
from urllib.parse import urlencode

from mailsift.config.settings import Config, Dns, Web
from mailsift.dashboard.server import serve_dashboard
from mailsift.learning.fingerprints import digest_of
from mailsift.learning.follower import Follower
from mailsift.mail.values import Envelope
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.pipeline import Pipeline, open_model
from mailsift.store.database import Store, insert
from mailsift.store.journal import Entry, write_entries
from mailsift.store.serialise import pack
from mailsift.store.traces import write_traces

STARTER = digest_of(load_model(STARTER_PATH))
MAIL = {
    "ham": [
        ("Minutes of Tuesday's meeting", "office@example.org"),
        ("Your order has shipped", "orders@shop.example"),
        ("The garden club's newsletter", "news@garden.example"),
    ],
    "spam": [
        ("Your mailbox is full: confirm your password", "admin@mail-check.example"),
        ("Final notice: unpaid invoice", "billing@pay-now.example"),
    ],
}


def add_entry(db, when, score, subject, author="a@example.org", reasons=None, **more):
    row = {
        "time": when, "key": "k", "entrance": "proxy", "queue_id": "4F2A1B", "client": "192.0.2.7",
        "sender": author, "recipients": '["sales@example.org"]', "author": author,
        "subject": subject, "verdict": "spam" if score >= 5 else "ham", "score": score,
        "threshold": 5.0, "envelope": "{}",
        "reasons": json.dumps(reasons or [["BODY_WORDS", score, "the words of the text"]]),
    }  # fmt: skip
    insert(db, "journal", row | more)


def add_lesson(db, subject, author, spam, before, after, user="sales@example.org"):
    row = {
        "time": time.time(), "user": user, "key": subject, "spam": spam, "source": "imap",
        "author": author, "subject": subject, "score_before": before, "score_after": after,
        "envelope": "{}", "features": "{}", "vector": b"",
        "mail": pack(f"From: {author}\nSubject: {subject}\n\n{subject}\n".encode()),
    }  # fmt: skip
    insert(db, "lessons", row)


def fill(state, count, days=30):
    """`count` messages over the last `days`, most of them by day, with lessons and models."""
    rng, now = random.Random(1), time.time()
    hours = range(1, 24 * days + 1)
    busy = [(3 if 8 <= time.localtime(now - 3600 * h).tm_hour < 18 else 1) for h in hours]
    times = sorted(now - 3600 * (h - rng.random()) for h in rng.choices(hours, busy, k=count))
    with Store(state) as store, store.writing() as db:
        for when in times:
            score = rng.gauss(13, 4) if rng.random() < 0.3 else rng.gauss(-6, 4)
            reasons = [[f"CUE_{n}", score / 8, "a cue that the model weighs"] for n in range(8)]
            subject, author = rng.choice(MAIL["spam" if score >= 5 else "ham"])
            outcome = "tagged" if score >= 5 else "passed"
            add_entry(db, when, score, subject, author, reasons, outcome=outcome, model=STARTER)
        add_lesson(db, *MAIL["ham"][2], False, 5.8, -1.4, "office@example.org")
        add_lesson(db, *MAIL["spam"][1], True, 2.6, 9.1)
        for event, cost, before in [("trained", None, None), ("refused", 0.031, 0.024)]:
            counts = {"time": now, "event": event, "ham": 4200, "spam": 1800}
            insert(db, "models", counts | {"cost": cost, "cost_before": before, "note": ""})


def journal_mail(store, pipeline, raw, to):
    journal_all(store, pipeline, [raw], to)


def journal_all(store, pipeline, messages, to):
    """Scan messages as a worker would, and write their entries and their traces."""
    envelope = Envelope(recipients=(to,))
    worker = Pipeline(pipeline.config, pipeline.model, pipeline, pipeline.threshold, headings=True)

    async def scan(raw):
        return Entry(time.time(), "proxy", envelope, await worker.scan(raw, envelope))

    with asyncio.Runner() as runner:
        entries = [runner.run(scan(raw)) for raw in messages]
    write_entries(store, entries)
    write_traces(store, entries)


def minutes(number):
    return (
        f"From: Pat <pat@garden.example>\r\nTo: club@garden.example\r\nSubject: Re: the patch\r\n"
        f"Message-ID: <{number}@garden.example>\r\nIn-Reply-To: <0@garden.example>\r\n\r\n"
        "> Does the patch fix the build?\r\n\r\nI think so, but I haven't run the tests yet.\r\n"
        "The parser still fails on the second file, and I wrote up what I found about it in\r\n"
        f"my notes from the meeting on Thursday. Could you have a look at section {number}?\r\n"
    ).encode()


def words_of(page):
    """Its text as one line."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


def deliver(site, raw, sender, to, client):
    """Send a message through a daemon's proxy as from that client. Returns the delivered copy."""
    port = re.search(r"proxy listening on \S+:(\d+)", site.log_file.read_text())[1]
    with smtplib.SMTP("127.0.0.1", int(port), "mx.example.test", timeout=30) as smtp:
        smtp.ehlo()
        name = sender.partition("@")[2]
        assert smtp.docmd(f"XFORWARD NAME={name} ADDR={client} HELO={name}")[0] == 250
        smtp.sendmail(sender, [to], raw)
    return site.delivered[-1]


class Served:
    """Pages that are served on loopback while it is entered."""

    cookie = ""

    def __init__(self, serve):
        self._serve = serve

    def __enter__(self):
        sock = socket.create_server(("127.0.0.1", 0))
        self.host = f"127.0.0.1:{sock.getsockname()[1]}"
        self.url = f"http://{self.host}"
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._serve(sock))
        until = asyncio.wait([self._task])
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[until])
        self._thread.start()
        self.ask("/login")
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()
        self._loop.close()
        assert self._task.cancelled()

    def ask(self, path, form=None, **headers):
        """The response, with its body as `text`."""
        headers = {"Cookie": self.cookie} | headers
        if form is not None:
            kind = "application/x-www-form-urlencoded"
            headers = {"Origin": self.url, "Content-Type": kind} | headers
        with contextlib.closing(http.client.HTTPConnection(self.host, timeout=60)) as client:
            body = None if form is None else urlencode(form)
            client.request("GET" if form is None else "POST", path, body, headers)
            response = client.getresponse()
            response.text = response.read().decode()
            return response


class Dashboard(Served):
    def __init__(self, state, **settings):
        super().__init__(lambda sock: serve_dashboard(sock, lambda: self.pipeline, self._catch_up))
        web = Web(hosts=("Mail.Example.org",))
        config = Config(state_dir=str(state), dns=Dns(enabled=False), web=web, **settings)
        self.pipeline = Pipeline(config, open_model(config), threshold=5.0)
        self.token_file = Path(state, "dashboard.token")

    def follow(self):
        """Take up the store's lessons, as the daemon does several times a second."""
        with Store(self.pipeline.config.store_place) as store:
            Follower().follow(self.pipeline, store)

    async def _catch_up(self):
        self.follow()

    def sign_in(self):
        response = self.ask("/login", {"token": self.token_file.read_text()})
        self.cookie = response.headers["Set-Cookie"].partition(";")[0]
        return response


class Browser:
    """One tab, driven by the DevTools protocol over a pipe. No name resolves.

    With `tls`, a name and the hash of its server's key, that one name leads to loopback.
    """

    def __init__(self, chromium, profile, tls=None):
        rules = f"MAP {tls[0]} 127.0.0.1, " if tls else ""
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
        flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        flags += [f"--host-resolver-rules={rules}MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        flags += ["--no-proxy-server"]
        flags += [f"--ignore-certificate-errors-spki-list={tls[1]}"] if tls else []
        flags += ["--remote-debugging-pipe", f"--user-data-dir={profile}", "--hide-scrollbars"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", chromium, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._session, self._unread, self._events = {}, b"", []

    def __enter__(self):
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        self.call("Page.enable")
        return self

    def __exit__(self, *_):
        self._process.communicate()  # Chromium ends when its pipe is closed

    def _next(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], 60)[0], "Chromium is silent"
            chunk = os.read(self._process.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium ended"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(message)
        self._events.append(message.get("method"))
        return message

    def call(self, method, **params):
        request = {"id": 1, "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while "id" not in (answer := self._next()):
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def run(self, script):
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def follow(self, script):
        """Run a script that leads to another page, and wait for that."""
        self._events.clear()
        self.run(script)
        self._await_page()

    def _await_page(self):
        while "Page.loadEventFired" not in self._events:
            self._next()

    def visit(self, url):
        self._events.clear()
        self.call("Page.navigate", url=url)
        self._await_page()

    def submit(self, field, text):
        self.follow(
            f"{{const field = document.querySelector('[name={field}]');"
            f"field.value = {json.dumps(text)}; field.form.requestSubmit()}}"
        )

    def screen(self, width, height, scheme):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        wish = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[wish])
