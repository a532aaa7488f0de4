"""PDFs and QR codes, through the real reader."""

import asyncio
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from mailsift.config.settings import Config, Dns, Features, Limits
from mailsift.documents import opening
from mailsift.documents.choice import worth_opening
from mailsift.documents.opening import Document, open_documents
from mailsift.features.groups import slots_of
from mailsift.mail.mime import Message
from mailsift.mail.values import Envelope
from mailsift.model.scorer import blank_model
from mailsift.pipeline import Pipeline
from tests.support.dns import Stub
from tests.support.made_files import carrying, pdf, qr_code, saved
from tests.support.made_mail import message
from tests.support.needs import ROOT

LINK = "https://login.bad.test/renew"
NO_DNS = Config(dns=Dns(enabled=False))
PITCH = carrying("a.pdf", pdf("Claim your jackpot"))
BOMB = pdf("Hello", drawing=b"0 0 m 595 842 l 0 842 l B\n" * 4_000_000)


def case(name):
    return (ROOT / f"tests/data/cases/spam/{name}.eml").read_bytes()


def chosen(*files):
    return [each for data in files for each in worth_opening(Message(carrying("a", data)))]


def pipeline(config=NO_DNS, bias=0.0, **features):
    """Its model knows one word."""
    model = replace(blank_model(Features(**features)), bias=bias)
    model.weights[:] = 0
    model.weights[slots_of("WORDS", [b"jackpot"])] = 50
    return Pipeline(config, model, threshold=5.0)


def names(verdict):
    assert verdict.unscanned is None
    return {reason.name for reason in verdict.reasons}


def readers():
    tasks = Path("/proc/self/task").glob("*/children")
    children = [pid for task in tasks for pid in task.read_text().split()]
    return [pid for pid in children if b"reader.py" in Path(f"/proc/{pid}/cmdline").read_bytes()]


@pytest.fixture(autouse=True)
def no_reader_is_kept():
    opening.end_reader()


def test_a_reader_is_used_again_and_replaced_when_it_has_died():
    files, read = chosen(pdf("Pay now")), [Document("pdf", "Pay now")]
    assert open_documents(files) == read
    [first] = readers()
    assert (open_documents(files), readers()) == (read, [first])
    os.kill(int(first), signal.SIGKILL)
    os.waitid(os.P_PID, int(first), os.WEXITED | os.WNOWAIT)
    assert open_documents(files) == read
    opening.end_reader()
    assert readers() == []


def test_a_pdf_gives_its_text_and_links():
    assert open_documents(chosen(pdf("Pay now", LINK))) == [Document("pdf", "Pay now", [LINK])]


def test_a_pitch_that_is_only_in_a_pdf_is_read():
    [document] = open_documents(worth_opening(Message(case("pdf-only"))))
    assert "88213" in document.text
    assert len(document.text.split()) > 30


def test_a_code_is_read_in_each_kind_of_file():
    files = [qr_code(LINK, kind) for kind in ("PNG", "JPEG", "GIF", "BMP", "WEBP", "PDF")]
    documents = open_documents(chosen(*files, qr_code(LINK, mode="RGBA")), 60)
    assert [document.codes for document in documents] == [[LINK]] * 7


async def test_arriving_and_stored_mail_are_read_alike():
    for raw, name in ((PITCH, "OTHER_VIEW"), (case("qr-code"), "QR_CODE_ONLY")):
        stored, arriving = pipeline().judge(raw), await pipeline().scan(raw, Envelope())
        assert name in names(stored)
        assert arriving.reasons == stored.reasons
    assert len(readers()) == 1


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("BCD\n002\n1\nSCT\n\nAnn Lee\nDE02120300000000202051\nEUR12.50", "Invoice"),
        ("SPC\n0200\n1\nCH4431999123000889012", "Invoice"),
        ("https://tickets.example.org/t/1", "Your ticket"),
        (LINK, "Here is the ticket for the concert on Friday. " * 4),
    ],
)
def test_honest_codes_count_for_nothing(code, text):
    assert names(pipeline().judge(carrying("a.png", qr_code(code), text=text))) == {"BASELINE"}


@pytest.mark.parametrize("options", [{"bias": -11.0}, {"bias": 16.0}, {"attachments": False}])
def test_nothing_is_opened_where_it_cannot_matter(options):
    assert "OTHER_VIEW" not in names(pipeline(**options).judge(PITCH))


@pytest.mark.parametrize("kind", ["PNG", "GIF", "JPEG"])
def test_icons_and_strips_are_not_opened(kind):
    sizes = [(1, 1), (48, 48), (600, 80), (64, 64), (600, 200)]
    opened = [size for size in sizes if chosen(saved(Image.new("L", size), kind))]
    assert opened == [(64, 64), (600, 200)]
    assert worth_opening(Message(message("%PDF-1.4 is a format"))) == []


def test_a_bad_file_costs_only_its_own_evidence():
    huge = saved(Image.new("1", (9000, 9000)))
    files = chosen(BOMB, huge, b"%PDF-1.4 and no more", qr_code(LINK)[:99], pdf("Pay now"))
    documents = open_documents(files, 60)
    assert documents[1:] == [*map(Document, ("image", "pdf", "image")), Document("pdf", "Pay now")]
    assert len(readers()) == 1


async def test_a_slow_file_costs_no_verdict_and_holds_up_no_other_mail():
    hurried = pipeline(Config(dns=NO_DNS.dns, limits=Limits(scan_time=0.6)))
    slow = asyncio.create_task(hurried.scan(carrying("a.pdf", BOMB), Envelope()))
    await asyncio.sleep(0)
    assert (await hurried.scan(message("jackpot"), Envelope())).spam
    assert not slow.done()
    assert names(await slow) == {"BASELINE"}


def test_forks_share_the_reader_which_ends_with_the_last_of_them():
    script = (
        "import os, sys; from mailsift.documents import opening, choice\n"
        "from mailsift.mail.mime import Message\n"
        "files = choice.worth_opening(Message(sys.stdin.buffer.read())); opening.start_reader()\n"
        "if not os.fork():\n"
        "    text = opening.open_documents(files)[0].text\n"
        "    children = open(f'/proc/self/task/{os.getpid()}/children').read()\n"
        "    print(text, repr(children), flush=True)\n"
        "os._exit(0)"
    )
    # The reader has the same standard error, so this returns only when it has ended too.
    raw = carrying("a.pdf", pdf("Pay now"))
    done = subprocess.run([sys.executable, "-c", script], input=raw, capture_output=True)
    assert (done.stdout, done.stderr) == (b"Pay now ''\n", b"")


def test_a_reader_that_cannot_run_is_logged(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(opening, "_READER", tmp_path / "gone.py")
    assert names(pipeline().judge(PITCH)) == {"BASELINE"}
    assert "gone.py" in caplog.text


@pytest.mark.parametrize("data", [pdf("See", LINK), pdf(LINK), qr_code(LINK)], ids=range(3))
async def test_their_links_reach_the_dns_lists(data):
    records = [f"{name}.dbl.spamhaus.org A 127.0.1.2" for name in ("dbltest.com", "bad.test")]
    with Stub(records) as stub:
        dns = Dns(resolver=stub.address, domain_blocklists=("dbl.spamhaus.org",))
        verdict = await pipeline(Config(dns=dns)).scan(carrying("a", data), Envelope())
    assert [listing.subject for listing in verdict.evidence.listings] == ["bad.test"]


def test_the_process_that_scans_imports_no_parser():
    script = (
        "import sys; from mailsift.config.settings import Config; from mailsift.pipeline import *\n"
        "from mailsift.model.scorer import blank_model\n"
        "pipeline = Pipeline(Config(), blank_model(Config().features))\n"
        "verdict = pipeline.judge(sys.stdin.buffer.read())\n"
        "print('QR_CODE_ONLY' in str(verdict), {'PIL', 'pypdfium2', 'zxingcpp'} & {*sys.modules})"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=case("qr-code"), capture_output=True
    )
    assert done.stdout == b"True set()\n"


def test_the_daemon_reads_a_code(site):
    site.start()
    with site.connect() as client:
        client.sendmail("a@example.org", ["b@example.org"], case("qr-code").replace(b"\n", b"\r\n"))
    assert b"QR_CODE_ONLY" in site.delivered[-1]
