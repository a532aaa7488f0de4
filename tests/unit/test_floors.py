"""Signs that are near-certain hold whatever a model has learned, and bans miss no file."""

import random

import pytest

from mailsift.config.settings import Authentication, Config, Rule
from mailsift.learning.training import train
from mailsift.mail.evidence import Evidence
from mailsift.mail.mime import MAX_PARTS
from mailsift.mail.values import Envelope
from mailsift.model.points import FLOOR
from mailsift.pipeline import Pipeline
from mailsift.policy.correspondents import Correspondents
from mailsift.policy.decision import Learned
from mailsift.store.correspondents import ADDRESS
from tests.support.made_files import carrying, carrying_all, ole_of, rar_of, tar_of, zip_of, zipped
from tests.support.made_mail import HAM, examples, message
from tests.support.reading import case, reading_of

GOOD = " ".join(HAM * 3)
PROGRAM = zipped("pay.exe")
BAN = Rule("programs", r"(?i)\.exe$", where="attachment", action="reject")


@pytest.fixture(scope="module")
def model():
    return train(examples(200), Config(), from_scratch=True)


def judge(model, raw, *rules, client="203.0.113.9"):
    made_here = b"Received:" not in raw
    envelope = Envelope(client_address=client, recorded=False) if made_here else Envelope()
    config = Config(authentication=Authentication("mailsift.mx.example.org"), rules=rules)
    return Pipeline(config, model).judge(raw, envelope, explain=True)


SIGNS = [
    ("PROGRAM_POSES_AS_DOCUMENT", carrying("invoice.pdf.exe", b"MZ", text=GOOD)),
    ("ATTACHED_PROGRAM", carrying("Remittance.js", b"var a", text=GOOD)),
    ("ATTACHED_PROGRAM", carrying("Shared.rdp", b"full address:s:a.test", text=GOOD)),
    ("ATTACHED_PROGRAM", carrying("Notes.url", b"[InternetShortcut]", text=GOOD)),
    ("ATTACHED_PROGRAM", carrying("a.doc", ole_of("_VBA_PROJECT"), text=GOOD)),
    ("ATTACHED_SCRIPT_PAGE", carrying("a.svg", b"<svg><script>go()</script></svg>", text=GOOD)),
    ("ATTACHED_SCRIPT_PAGE", carrying("a.htm", b'<body onload="go()">', text=GOOD)),
    ("FALSE_ADDRESS", message(GOOD, sender="service\uff20paypal.com")),
    ("FALSE_ADDRESS", message(GOOD, sender=f"{' .' * 3000} Ann <ann@example.org>")),
    ("OWN_DOMAIN_FORGED", case("spam/ownlink-spoof")),
    ("BOUNCE_NEVER_SENT", case("spam/backscatter")),
]


@pytest.mark.parametrize(("sign", "raw"), SIGNS, ids=[sign for sign, _ in SIGNS])
def test_good_words_do_not_outweigh_a_near_certain_sign(model, sign, raw):
    verdict = judge(model, raw)
    assert verdict.spam and verdict.score >= FLOOR - 1e-6
    assert sign in [reason.name for reason in verdict.reasons]
    assert sum(reason.points for reason in verdict.reasons) == pytest.approx(verdict.score)


@pytest.mark.parametrize(
    "raw",
    [
        carrying("report.html", f"<script>sort()</script><p>{GOOD}".encode(), text=GOOD),
        carrying("logo.svg", b"<svg><path d='M0 0'/></svg>", text=GOOD),
        carrying("src.zip", zipped("src/app.js", *[f"src/{n}.css" for n in range(9)]), text=GOOD),
        message(GOOD, sender="root (Cron Daemon)"),
        message(GOOD, sender="backup@nas"),
    ],
    ids=["a report with a script", "a drawing", "source code", "cron", "a machine"],
)
def test_their_honest_neighbours_pass(model, raw):
    assert not judge(model, raw).spam


def test_colleagues_may_send_each_other_scripts(model):
    assert not judge(model, carrying("build.js", b"var a", text=GOOD), client="10.0.0.7").spam


@pytest.mark.parametrize(("spf", "spam"), [("pass", False), ("none", True)])
def test_a_partner_of_one_recipient_may_send_a_macro_to_several(model, spf, spam):
    raw = carrying("a.doc", ole_of("_VBA_PROJECT"), text=GOOD)
    sender = reading_of(raw).sender
    pipeline = Pipeline(Config(), model)
    pipeline.learned = Learned(None, Correspondents([("a@x.test", ADDRESS.name, sender.address)]))
    envelope = Envelope(None, ("a@x.test", "b@x.test"), "203.0.113.9", recorded=False)
    evidence = Evidence(spf=spf, spf_domain=sender.domain)
    assert pipeline.judge(raw, envelope, evidence=evidence).spam == spam


def test_a_rule_can_lift_a_floor(model):
    excuse = Rule("ours", "Remittance", -20.0, "attachment")
    assert not judge(model, carrying("Remittance.js", b"var a", text=GOOD), excuse).spam


@pytest.mark.parametrize(
    "files",
    [
        {"1.zip": zipped("a"), "2.zip": zipped("b"), "3.zip": zipped("c"), "4.zip": PROGRAM},
        {"a.zip": zip_of({"inner.zip": PROGRAM})},
        {"a.zip": b"x" + PROGRAM},
        {"a.tgz": tar_of({"large": random.Random(0).randbytes(3_000_000), "pay.exe": b"MZ"}, "gz")},
    ],
    ids=["a fourth zip", "a nested zip", "a leading byte", "behind a large file"],
)
def test_a_ban_finds_a_program(model, files):
    assert judge(model, carrying_all(files), BAN).action == "reject"


@pytest.mark.parametrize(
    "files",
    [
        {f"{n}.exe" if n == MAX_PARTS + 5 else f"{n}.png": b"x" for n in range(2 * MAX_PARTS)},
        {"a.rar": rar_of("pay.exe", archive_flags=0x80)},
    ],
    ids=["part 206", "an encrypted directory"],
)
def test_what_a_ban_cannot_look_into_is_junk(model, files):
    verdict = judge(model, carrying_all(files), BAN)
    assert (verdict.action, verdict.spam) == ("junk", True)
    assert any("cannot see the names of all files" in reason.text for reason in verdict.reasons)


def test_a_ban_leaves_other_files_alone(model):
    assert judge(model, carrying("a.zip", zipped("notes.txt"), text=GOOD), BAN).action is None
