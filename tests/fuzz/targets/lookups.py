"""Targets for SPF and for all DNS checks together. Records in memory stand in for DNS."""

import asyncio
import logging
import math
from logging.handlers import BufferingHandler

from mailsift.config.settings import Config, Dns
from mailsift.lookups.auth.spf import MAX_QUERIES, Spf
from mailsift.lookups.checker import Checker, log
from mailsift.lookups.resolver import Answer, Lookups
from mailsift.mail.reading import read
from mailsift.mail.stored_evidence import evidence_fields
from mailsift.mail.values import Envelope

from .signatures import RECORD, TAG_WORDS, sealed_mail, signed_mail
from .target import dice, target

CLIENTS = "93.184.216.34", "2606:2800:220:1::1"
SPF_WORDS = (
    b"\n|v=spf1| -all| ?all| include:| redirect=| exp=| exists:| a| mx| ptr| ip4:| ip6:|/24|//64"
    b"|%{d}|%{ir}|%{l1r-}|%{p}|%{h}|%{S}|%{|%%|%_|.example.com|..|@|[|::|\xc3\x9f|\xc2\xb2|v=DMARC1"
)
POLICIES = [
    b"ann@example.com\nmx.example.com\n" + record
    for record in (
        b"v=spf1 a/24 mx ptr ip4:192.0.2.0/24 ip6:2001:db8::/32 -all exp=why.%{d}",
        b"v=spf1 exists:%{ir}.%{l1r-}.%{d} include:a.%{d2} ~all",
        b"v=spf1 redirect=b.example.com",
    )
]


class Zone:
    """A resolver by which every name has these TXT records, and some have no answer at all."""

    timeout, alive = 60.0, True

    def __init__(self, texts, choose):
        self.asked, self._choose = 0, choose
        self._records = {"TXT": tuple(texts), "A": ("127.0.0.2",), "AAAA": ("2001:db8::1",)}

    def cached(self, name, kind):
        self.asked += 1
        found = self._records.get(kind, ("mx.example.com", ""))  # MX and PTR
        records = self._choose.choices((found, (), None), (18, 1, 1))[0]
        return Answer(records, math.inf, 0, bool(records))

    def ask(self, name, kind):
        return asyncio.create_task(asyncio.sleep(0, self.cached(name, kind)))

    def retry(self):
        """It is never dead."""


def _envelope_and_records(data):
    sender, helo, *records = [*data.split(b"\n"), b""]
    return sender.decode(errors="replace"), helo.decode(errors="replace"), records


@target(lambda: POLICIES, SPF_WORDS)
def spf(data):
    sender, helo, records = _envelope_and_records(data)
    zone = Zone(records, choose := dice(data))
    result = asyncio.run(Spf().check(Lookups(zone), choose.choice(CLIENTS), sender, helo))
    assert result in ("pass", "fail", "softfail", "neutral", "none", "temperror", "permerror")
    assert zone.asked <= MAX_QUERIES


@target(
    lambda: [
        b"%s\nv=DMARC1; p=reject\n%s\0%s" % (policy, RECORD, mail)
        for policy in POLICIES
        for mail in (signed_mail(), sealed_mail())
    ],
    SPF_WORDS + b"|" + TAG_WORDS,
)
def checker(data):
    """The input is a sender, a HELO name and records, a line each, and after a NUL the message."""
    lines, _, raw = data.partition(b"\0")
    sender, helo, records = _envelope_and_records(lines)
    settings = Dns(blocklists=("bl.test",), domain_blocklists=("dbl.test",))
    checks, choose = Checker(settings, ("example.com",)), dice(data)
    checks._resolver = Zone(records, choose)
    envelope = Envelope(sender, (), choose.choice(CLIENTS), None, helo, recorded=False)
    faults = BufferingHandler(1000)  # the checker catches its own, and logs them
    faults.setLevel(logging.ERROR)
    log.addHandler(faults)
    try:
        found = asyncio.run(checks.check(read(raw, envelope, Config()), [helo, sender]))
    finally:
        log.removeHandler(faults)
    assert not faults.buffer, faults.buffer[0].exc_info
    for _, value in evidence_fields("mx.test", found):
        assert value.isascii() and value.replace("\n\t", "").isprintable()
