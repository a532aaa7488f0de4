"""PDFs and QR codes, through the real reader."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from mailsift.config.settings import Config, Dns, Features, Rule
from mailsift.documents import opening
from mailsift.features.groups import slots_of
from mailsift.mail.values import Envelope
from mailsift.model.scorer import blank_model
from mailsift.pipeline import Pipeline
from tests.support.dns import Stub
from tests.support.made_files import carrying, pdf, qr_code
from tests.support.needs import ROOT

LINK = "https://login.bad.test/renew"
NO_DNS = Config(dns=Dns(enabled=False))
PITCH = carrying("a.pdf", pdf("Claim your jackpot"))


def case(name):
    return (ROOT / f"tests/data/cases/spam/{name}.eml").read_bytes()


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
    return [pid for pid in children if b".reader" in Path(f"/proc/{pid}/cmdline").read_bytes()]


@pytest.fixture(autouse=True)
def no_reader_is_kept():
    opening.end_reader()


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


def with_rule(**when):
    return Config(dns=Dns(enabled=False), rules=(Rule(name="r", when=when, points=1.0),))


@pytest.mark.parametrize("options", [{}, {"bias": -11.0}, {"bias": 16.0}, {"attachments": False}])
@pytest.mark.parametrize(
    ("when", "data"),
    [
        ({"text": "pay here"}, pdf("Pay here")),
        ({"link": LINK}, pdf("See", LINK)),
        ({"link": LINK}, qr_code(LINK)),
    ],
    ids=["text", "link", "code"],
)
def test_rules_see_into_documents_however_sure_the_model_is(options, when, data):
    assert "RULE_R" in names(pipeline(with_rule(**when), **options).judge(carrying("a", data)))


@pytest.mark.parametrize("options", [{}, {"bias": -11.0}, {"attachments": False}])
@pytest.mark.parametrize("place", ["text", "link"])
def test_a_rule_that_does_not_match_changes_no_score(options, place):
    ruled = pipeline(with_rule(**{place: "nowhere"}), **options)
    for raw in (PITCH, case("qr-code")):
        assert ruled.judge(raw).reasons == pipeline(**options).judge(raw).reasons


def test_no_image_is_opened_for_a_rule_on_text():
    pipeline(with_rule(text="nowhere"), bias=-11.0).judge(case("qr-code"))
    assert readers() == []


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
