"""Other mail can delay a verdict, but never change one."""

import asyncio
import re
import signal
import sys
import threading
import time

import pytest

from mailsift import pipeline as scoring
from mailsift.config.settings import Config, Dns, Limits
from mailsift.mail.values import GTUBE, Envelope
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.pacing import LARGE_BYTES, Pace, PacedWork
from tests.support.made_files import carrying, pdf
from tests.support.needs import ROOT

SPAM = (ROOT / "cli/samples/2-pharmacy.eml").read_bytes()
HAM = (ROOT / "cli/samples/1-colleague.eml").read_bytes()
PADDING = b" \n" * LARGE_BYTES
PITCH = re.sub(r"[^\w!$%.:/-]+", " ", SPAM.partition(b"\n\n")[2].decode(), flags=re.A)
IN_A_PDF = carrying("a.pdf", pdf(PITCH))


@pytest.fixture
def pace():
    before = sys.getswitchinterval()
    yield Pace()
    sys.setswitchinterval(before)


def pipeline_of(scan_time=60.0):
    config = Config(limits=Limits(scan_time=scan_time), dns=Dns(enabled=False))
    return scoring.Pipeline(config, load_model(STARTER_PATH))


@pytest.fixture
async def free_lane(pace):
    """The lane is taken until this is called."""
    free = threading.Event()
    holder = asyncio.create_task(PacedWork(pace, LARGE_BYTES + 1, 60).step(free.wait, 60))
    await asyncio.sleep(0)
    yield free.set
    free.set()
    await holder


async def test_heavy_mail_waits_for_the_lane_and_small_mail_does_not(pace, free_lane):
    pipeline = pipeline_of()
    heavy = [SPAM + PADDING, HAM + PADDING, HAM + PADDING + GTUBE.encode() + PADDING, IN_A_PDF]
    scans = [asyncio.create_task(pipeline.scan(raw, Envelope(), pace)) for raw in heavy]
    await asyncio.sleep(0)
    assert await pipeline.scan(HAM, Envelope(), pace) == pipeline.judge(HAM)
    assert not any(scan.done() for scan in scans)
    free_lane()
    verdicts = await asyncio.gather(*scans)
    assert verdicts == [*map(pipeline.judge, heavy)]
    assert [verdict.outcome for verdict in verdicts] == ["spam", "ham", "spam", "spam"]


@pytest.mark.parametrize("raw", [IN_A_PDF, HAM + PADDING], ids=["spam in a PDF", "large ham"])
async def test_mail_that_waits_past_its_deadline_gets_no_score(pace, free_lane, raw):
    verdict = await pipeline_of(scan_time=0.5).scan(raw, Envelope(), pace)
    assert verdict.overloaded and not verdict.spam


async def test_the_lane_serves_first_what_has_done_least_work_whatever_its_size(pace):
    costly, cheap = PacedWork(pace, LARGE_BYTES + 1, 60), PacedWork(pace, 99 * LARGE_BYTES, 60)
    await costly.step(time.sleep, 0.5)
    await cheap.step(int)
    order, free = [], threading.Event()
    steps = asyncio.gather(
        PacedWork(pace, LARGE_BYTES + 1, 60).step(free.wait, 60),
        costly.step(order.append, "costly"),
        cheap.step(order.append, "cheap"),
    )
    await asyncio.sleep(0)
    free.set()
    await steps
    assert order == ["cheap", "costly"]


async def test_a_scan_that_never_ends_or_fails_costs_only_its_own_verdict(pace, monkeypatch):
    def read(raw, *rest, real=scoring.read):
        if raw == b"computes":
            re.match(r"(a+)+b", "a" * 99)
        return 1 / 0 if raw == b"raises" else real(raw, *rest)

    pipeline = pipeline_of(scan_time=0.5)
    monkeypatch.setattr(scoring, "read", read)
    verdicts = [await pipeline.scan(raw, Envelope(), pace) for raw in (b"computes", b"raises", HAM)]
    assert [verdict.unscanned for verdict in verdicts] == ["timeout", "error", None]
    assert signal.getitimer(signal.ITIMER_VIRTUAL) == (0, 0)
