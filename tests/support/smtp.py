"""Both ends of an SMTP conversation, byte for byte, and a proxy to put between them."""

import asyncio
import socket
import threading

import uvloop
from msgspec.structs import replace

from mailsift.config.settings import Config, Proxy
from mailsift.mail.values import Reason, Verdict
from mailsift.milter.smtp.proxy import ProxyServer
from tests.support.clients import read_reply, stuffed
from tests.support.next_hop import NextHop, passed

HAM = Verdict(False, -2.04, 0.06, 5.0, (Reason("BODY_WORDS", -2.04, "words"),))
SPAM = Verdict(True, 7.31, 0.98, 5.0, (Reason("BODY_WORDS", 7.31, "words"),))
SILENCE, HANG_UP = object(), object()


class Sink(NextHop):
    """A next hop that records what it gets.

    `script` maps the start of a command, b"greeting" or b"." to a reply, SILENCE or HANG_UP,
    to an Event that holds back the usual reply, or to a list of them to use up.
    After LHLO, b"." is answered once for each accepted recipient.
    """

    def __init__(self):
        super().__init__()
        self.script = {}
        self.commands, self.messages = [], []

    async def answer(self, talk, event, usual):
        if event not in (b"greeting", b"."):
            self.commands.append(event)
        reply = next((to for start, to in [*self.script.items()] if event.startswith(start)), usual)
        if isinstance(reply, list):
            reply = reply.pop(0) if reply else usual
        if isinstance(reply, threading.Event):
            await passed(reply)
            reply = usual
        if reply is SILENCE:
            await talk.reader.read()
        if reply in (SILENCE, HANG_UP):
            raise EOFError
        return reply

    async def read_message(self, talk):
        self.messages.append(await super().read_message(talk))
        return self.messages[-1]


class Client:
    """Sends exactly the bytes that it is given."""

    def __init__(self, address):
        self.socket = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
        self.socket.settimeout(20)
        self.socket.connect(address)
        self.stream = self.socket.makefile("rb")
        self.greeting = self.reply()

    def reply(self):
        return read_reply(self.stream)

    def say(self, line):
        self.socket.sendall(line + b"\r\n")
        return self.reply()

    def begin(self):
        """Everything up to the message itself."""
        for line in (b"EHLO client", b"MAIL FROM:<a@example.org>", b"RCPT TO:<b@example.test>"):
            assert self.say(line).startswith(b"250")
        assert self.say(b"DATA").startswith(b"354")

    def send(self, message):
        self.begin()
        return self.say(stuffed(message) + b".")

    def close(self):
        self.stream.close()
        self.socket.close()


class RunningProxy:
    """The proxy on uvloop in a thread, with a scan that calls any mention of pills spam."""

    def __init__(self, relay, listener=None, **settings):
        self.config = Config(proxy=Proxy(relay=relay, **settings))
        self.scanned, self.clients = [], []
        self.before_verdict = self.verdict = None
        self.loop = uvloop.new_event_loop()
        self.loop_errors = []
        self.loop.set_exception_handler(lambda _, context: self.loop_errors.append(context))
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        listener = listener or socket.create_server(("127.0.0.1", 0))
        self.address = listener.getsockname()
        self.server = ProxyServer(self.scan, lambda: self.config)
        self.call(self.server.start(listener)).result()

    async def scan(self, raw, envelope):
        self.scanned.append((raw, envelope))
        if self.before_verdict:
            await asyncio.to_thread(self.before_verdict)
        return self.verdict or (SPAM if b"pills" in raw else HAM)

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def configure(self, **settings):
        self.config = replace(self.config, **settings)

    def connect(self):
        self.clients.append(Client(self.address))
        return self.clients[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self.clients:
            client.close()
        self.call(self.server.stop()).result(20)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
        assert self.loop_errors == []
