"""The watch on outgoing mail: what it judges by, what it keeps, and when it defers."""

import asyncio
import time
from pathlib import Path
from queue import SimpleQueue

import pytest

from mailsift.config.file import parse_config
from mailsift.mail.addresses import Person
from mailsift.mail.values import Envelope
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.pacing import Pace
from mailsift.pipeline import Pipeline
from mailsift.service.counts import Counts
from mailsift.service.outgoing import OutgoingWatch
from mailsift.store import outgoing, personal
from mailsift.store.journal import prune

GTUBE = b"Subject: x\n\nXJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X\n"
FROM_HOME = Envelope("ann@firm.example", ("bob@firm.example",), "93.184.216.34", None, "laptop")


def pipeline_in(folder, settings):
    config = parse_config(f"dns.enabled = false\n{settings}".encode(), Path(folder, "m.toml"))
    return Pipeline(config, load_model(STARTER_PATH))


def watching(pipeline, steps):
    async def run():
        watch = OutgoingWatch(lambda: pipeline, Pace(), Counts(1).row(0), SimpleQueue())
        try:
            return await steps(watch)
        finally:
            await watch.store_thread.close(5)

    return asyncio.run(run())


def test_neither_the_client_nor_the_policy_for_incoming_mail_counts(tmp_path):
    plain = b"From: ann@firm.example\nTo: bob@firm.example\nSubject: Lunch\n\nAt noon?\n"
    raw = b"Received: from laptop (unknown [93.184.216.34]) by mx.firm.example with ESMTP\n" + plain
    strict = pipeline_in(tmp_path, 'senders.block = ["firm.example"]')
    incoming = {reason.name for reason in strict.judge(raw, FROM_HOME).reasons}
    assert {"OWN_DOMAIN_FORGED", "SENDER_BLOCKED"} <= incoming
    verdict = watching(strict, lambda watch: watch.judge("ann", raw, FROM_HOME, len(raw)))
    assert (
        verdict.reasons
        == pipeline_in(tmp_path, "").judge(plain, Envelope(FROM_HOME.sender)).reasons
    )
    assert not verdict.spam


@pytest.mark.parametrize(
    ("settings", "deferred"),
    [
        ("outgoing.spam_limit = 1", True),
        ("outgoing.spam_limit = 2", False),
        ("", False),
        ("outgoing.spam_limit = 1\nactions.shadow = true", False),
        ('outgoing.spam_limit = 1\nstate_dir = "not-a-folder"', False),
    ],
)
def test_only_a_limit_that_is_known_to_be_reached_defers(tmp_path, settings, deferred):
    async def steps(watch):
        assert (await watch.judge("ann+x@firm.example", GTUBE, FROM_HOME, 1)).spam
        return await watch.defers("Ann@firm.example", FROM_HOME, 1)

    (tmp_path / "not-a-folder").touch()
    assert watching(pipeline_in(tmp_path, settings), steps) == deferred


def test_spam_counts_for_an_hour_and_is_kept_for_a_day(store, monkeypatch):
    now = time.time()
    for hours, outcome in ((25, "spam"), (1.1, "spam"), (0.9, "spam"), (0, "ham"), (0, "deferred")):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda hours=hours: now - hours * 3600)
            outgoing.count(store, "ann@firm.example", outcome)
    assert outgoing.spam_last_hour(store, "ann@firm.example") == 1
    assert outgoing.top_senders(store) == [outgoing.Sender("ann@firm.example", 3, 2, 1, 1)]
    prune(store, 30)
    assert personal.erase(store, Person("ann@firm.example"))["outgoing"] == 3
    assert outgoing.top_senders(store) == []
