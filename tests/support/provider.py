"""A scripted IMAP server on loopback, with the quirks of the large providers. It is read-only."""

import contextlib
import re
import shlex
import socketserver
import ssl
import threading
from typing import NamedTuple

from tests.support.imap import certificate, configure


class Held(NamedTuple):
    raw: bytes | None  # None is sent as NIL
    flags: str = r"\Seen"
    labels: tuple[str, ...] = ()  # Gmail's


class Provider(socketserver.ThreadingTCPServer):
    """`folders` holds each folder's messages. A message's UID is its position."""

    daemon_threads = True

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Session)
        self.folders, self.uses = {"INBOX": [], "Junk": []}, {"Junk": r"\Junk"}
        self.capabilities = "IMAP4rev1 AUTH=PLAIN"
        self.refusal = lambda folder, uids: None  # the answer to a FETCH that is to fail
        self.greeting, self.login = "* OK ready", "OK welcome"
        self.notices = []  # lines that come before the answer to SELECT
        self.id_answer = None  # set, no folder opens until it has been given, as at NetEase
        self.fetched, self.opened = [], set()
        cert, key = certificate(folder)
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.tls.load_cert_chain(cert, key)
        self.config = folder / "mailsift.toml"
        configure(self.config, self.server_address[1], "ann@example.test", cert, security="tls")
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class _Session(socketserver.BaseRequestHandler):
    introduced = False

    def handle(self):
        with (
            contextlib.suppress(OSError),
            self.server.tls.wrap_socket(self.request, server_side=True) as peer,
            peer.makefile("rwb") as self.wire,
        ):
            self.say(self.server.greeting)
            self.wire.flush()
            for line in self.wire:
                tag, verb, *words = shlex.split(line.decode().replace(" UID ", " ", 1))
                self.say(f"{tag} {getattr(self, f'on_{verb.lower()}')(*words) or 'OK done'}")
                self.wire.flush()

    def say(self, text, literal=b""):
        self.wire.write(text.encode() + b"\r\n" + literal)

    def on_capability(self):
        self.say(f"* CAPABILITY {self.server.capabilities}")

    def on_authenticate(self, *_):
        return "NO [AUTHENTICATIONFAILED] Authentication failed"  # as iCloud

    def on_login(self, *_):
        return self.server.login

    def on_id(self, *_):
        self.introduced = True
        self.say('* ID ("name" "provider")')
        return self.server.id_answer

    def on_logout(self):
        self.say("* BYE")

    def on_list(self, *_):
        for name in self.server.folders:
            self.say(f'* LIST ({self.server.uses.get(name, "")}) "/" "{name}"')

    def on_status(self, name, *_):
        self.say(f'* STATUS "{name}" (UIDVALIDITY 1 UIDNEXT {len(self.server.folders[name]) + 1})')

    def on_select(self, name):
        if self.server.id_answer and not self.introduced:
            return "NO SELECT Unsafe Login. Please contact the provider for help"
        for line in self.server.notices:
            self.say(line)
        self.name, self.mail = name, self.server.folders[name]
        self.server.opened.add(name)
        self.say(f"* {len(self.mail)} EXISTS")
        self.say("* OK [UIDVALIDITY 1] valid")
        self.say(f"* OK [UIDNEXT {len(self.mail) + 1}] next")
        return None

    on_examine = on_select

    def on_search(self, *words):
        found = range(1, len(self.mail) + 1)
        for low, high in (w.split(":") for w in words if re.fullmatch(r"\d+:\d+", w)):
            found = range(max(found.start, int(low)), min(found.stop, int(high) + 1))
        barred = set(re.findall(r"-in:(\w+)", words[-1])) if "X-GM-RAW" in words else set()
        found = [uid for uid in found if barred.isdisjoint(self.mail[uid - 1].labels)]
        if "UNSEEN" in words:
            found = [uid for uid in found if r"\Seen" not in self.mail[uid - 1].flags]
        self.say(" ".join(["* SEARCH", *map(str, found)]))

    def on_fetch(self, numbers, *items):
        uids = [int(each) for each in numbers.split(",")]
        if refusal := self.server.refusal(self.name, uids):
            return refusal
        for uid in uids:
            raw, flags, _ = self.mail[uid - 1]
            head = f'* {uid} FETCH (UID {uid} INTERNALDATE "05-Jan-2026 10:00:00 +0000"'
            if "BODY" not in items[-1]:
                self.say(f"{head})")
            elif raw is None:
                self.say(f"{head} FLAGS ({flags}) RFC822.SIZE 9 BODY[]<0> NIL)")
            else:
                self.server.fetched.append((self.name, uid))
                sized = f"RFC822.SIZE {len(raw)} BODY[]<0> {{{len(raw)}}}"
                self.say(f"{head} FLAGS ({flags}) {sized}", raw + b")\r\n")
        return None
