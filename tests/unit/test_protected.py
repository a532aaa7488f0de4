import pytest

from mailsift.config.file import parse_config
from mailsift.errors import MailsiftError
from mailsift.mail.evidence import Evidence
from mailsift.mail.values import Envelope
from mailsift.pipeline import Pipeline, open_model
from mailsift.policy.correspondents import Correspondents
from mailsift.policy.decision import Learned
from mailsift.store.correspondents import ADDRESS
from tests.support.made_mail import message

SETTINGS = """
[protected]
domains = ["Harbourworks.org"]
[protected.names]
"Maria Keller" = ["maria@harbourworks.org", "M.Keller@gmail.com"]
"Иван Петров" = ["harbourworks.org"]
"山田 太郎" = ["harbourworks.org"]
"""
LIST = "List-Id: <staff.{0}>\nList-Post: <mailto:staff@{0}>\n"


@pytest.fixture
def judge(tmp_path):
    config = parse_config(SETTINGS.encode(), tmp_path / "c.toml")
    pipeline = Pipeline(config, open_model(config))
    known = [("sam@harbourworks.org", ADDRESS.name, "mk@supplier.example")]
    pipeline.learned = Learned(correspondents=Correspondents(known))

    def judge(sender, headers="", to="sam@harbourworks.org", evidence=None):
        raw = message("Are you at your desk? I need a favour.", "Today", headers, sender)
        verdict = pipeline.judge(raw, Envelope(recipients=(to,)), evidence=evidence)
        found = [each.name for each in verdict.reasons if each.name.startswith("PROTECTED")]
        assert verdict.spam or not found
        return "".join(found)

    return judge


@pytest.mark.parametrize(
    "name",
    [
        "Maria Keller",
        '"KELLER, maria"',
        '"Dr. Maria J. Keller (CEO)"',
        "M\u0430ria K\u0435ller",
        "Mar\u200bia KeIler",
        "Mária Ke11er",
        "MariaKeller",
        "M a r i a K e l l e r",
        "=?utf-8?q?Maria_Keller?=",
        "Maria Keller via Payroll",
        "ПЕТРОВ ИВАН",
        "山田太郎",
    ],
)
def test_a_protected_name_from_another_address_is_tagged(judge, name):
    assert judge(f"{name} <office881@gmail.com>") == "PROTECTED_NAME"


@pytest.mark.parametrize(
    ("sender", "headers"),
    [
        ("Maria Keller <Maria+x@Harbourworks.org>", ""),
        ("Maria Keller <m.keller@gmail.com>", ""),
        ("Иван Петров <ivan@mail.harbourworks.org>", ""),
        ("Maria Keller <mk@supplier.example>", ""),
        (
            "Maria Keller via Staff <staff@lists.harbourworks.org>",
            LIST.format("lists.harbourworks.org"),
        ),
        ("Maria Lopez <maria@example.net>", ""),
        ("Marianne Kellerman <mk@example.net>", ""),
        ("Harbour <info@harbour.org>", ""),
        ("", ""),
    ],
)
def test_others_are_left_alone(judge, sender, headers):
    assert judge(sender, headers) == ""


@pytest.mark.parametrize(
    ("sender", "headers"),
    [
        ("x@outside.test (Maria Keller)", ""),
        ("Maria Keller (maria@harbourworks.org) <x@outside.test>", ""),
        ("Maria Keller (<maria@harbourworks.org>) <x@outside.test>", ""),
        ('"Maria Keller <maria@harbourworks.org>" <x@outside.test>', ""),
        ("Maria Keller <maria@harbourworks.org>, <x@outside.test>", ""),
        ("Maria Keller <x@outside.test>, <maria@harbourworks.org>", ""),
        ("<x@outside.test>, Maria Keller <maria@harbourworks.org>", ""),
        (f'"{" " * 600}Maria Keller" <x@outside.test>', ""),
        (f'"Maria Keller{" " * 600}" <x@outside.test>', ""),
        ("Maria Keller <x@outside.test>", "From: a@outside.test\n" * 4),
        ("Maria Keller <x@outside.test>", "List-Id: <staff.harbourworks.org>\n"),
        ("Maria Keller via Staff <staff@outside.test>", LIST.format("outside.test")),
        ("Maria Keller via Staff <x@outside.test>", LIST.format("lists.harbourworks.org")),
    ],
    ids=range(13),
)
def test_no_form_of_the_field_lets_a_protected_name_through(judge, sender, headers):
    assert judge(sender, headers) == "PROTECTED_NAME"


def test_a_namesake_is_known_only_to_those_who_wrote_to_them(judge):
    assert judge("Maria Keller <mk@supplier.example>", to="kim@harbourworks.org")


def test_the_real_address_is_no_help_to_a_forger(judge):
    failed = Evidence(dmarc="fail", from_domain="harbourworks.org")
    assert judge("Maria Keller <maria@harbourworks.org>", evidence=failed) == "PROTECTED_NAME"


@pytest.mark.parametrize(
    "domain",
    [
        "harb0urworks.org",
        "harbourvvorks.org",
        "harbourwroks.org",
        "harbour-works.org",
        "harbourworks.com",
        "harbourworks-org.net",
        "harbourworks-billing.com",
        "harbourworks.org.example.net",
        "h\u0430rbourworks.org",
        "h\u0430rbourworks.org".encode("idna").decode(),
    ],
)
def test_a_look_alike_of_our_domain_is_tagged(judge, domain):
    assert judge(f"Accounts <pay@{domain}>") == "PROTECTED_DOMAIN"
    assert judge("pay@example.net", f"Reply-To: pay@{domain}\n") == "PROTECTED_DOMAIN"


@pytest.mark.parametrize(
    "line", ['domains = ["a@example.org"]', 'names = {"Ann" = []}', 'names = {"-" = ["a@b.org"]}']
)
def test_a_slip_is_named(tmp_path, line):
    with pytest.raises(MailsiftError, match=r"protected\."):
        parse_config(f"[protected]\n{line}".encode(), tmp_path / "c.toml")
