import pytest

from mailsift.lookups.auth.dmarc import aligned, check_dmarc
from mailsift.lookups.auth.dmarc_tree import organisation_of
from mailsift.mail.evidence import Signature
from mailsift.mail.mime import Message
from mailsift.mail.sender import from_mailbox
from tests.support.dkim import dead, zone


async def exists(name):
    return not name.startswith("absent.")


@pytest.mark.parametrize(
    ("value", "address"),
    [
        ("Ann <Ann@Example.COM>", "ann@example.com"),
        ("Lee, Ann\r\n <a@x.example> (work)", "a@x.example"),
        ('"Bank <b@bank.example>" <a@x.example>', "a@x.example"),
        ("(<b@bank.example> (nested)) a@x.example", "a@x.example"),
        ('"N" <"b@bank.example"@x.example>', "b@bank.example@x.example"),
        ("a@x.example <a@x.example>", "a@x.example"),
        ("a@Bücher.example", "a@xn--bcher-kva.example"),
        ("a@faß.example", "a@xn--fa-hia.example"),
        ("=?utf-8?q?b=40bank.example?=", ""),
        ("b@bank.example, <a@x.example>", ""),
        ("<b@bank.example> <a@x.example>", ""),
        ("b@bank.example@x.example", ""),
        ("a@x.example (open", ""),
        ("a@x.example\r\nfrom : b@bank.example", ""),
        ("a@x.example\r\nX: y\rFrom: b@bank.example", ""),
        pytest.param("a@x.example" + " " * 5000 + "<b@bank.example>", "", id="padded"),
        ("", ""),
    ],
)
def test_author(value, address):
    message = Message(f"From: {value}\r\n\r\nFrom: c@body.example\r\n".encode())
    author = from_mailbox(message)
    assert (author.address if author.plain else "") == address


def test_alignment_stops_at_the_public_suffix():
    assert aligned("a.example.co.uk", "Example.co.uk.")
    assert not aligned("a.co.uk", "b.co.uk")
    assert not aligned("", "")


@pytest.mark.parametrize(
    ("tags", "spf", "sender", "signature", "expected"),
    [
        ("p=reject", "pass", "b.x.com", None, ("pass", "reject")),
        ("p=reject; aspf=s", "pass", "x.com", None, ("fail", "reject")),
        ("P=Reject; sp=none;;", "pass", "y.com", None, ("fail", "none")),
        ("p=none", "fail", "y.com", ("pass", "x.com"), ("pass", "none")),
        ("p=none; adkim=s", "fail", "y.com", ("pass", "x.com"), ("fail", "none")),
        ("p=none", "fail", "y.com", ("temperror", "x.com"), ("temperror", "none")),
        ("p=none", "temperror", "y.com", ("temperror", "y.com"), ("fail", "none")),
        ("p=none", None, "", None, ("temperror", "none")),
        ("p=maybe", "pass", "x.com", None, ("permerror", "")),
        ("rua=mailto:r@x.com", "pass", "x.com", None, ("pass", "none")),
    ],
)
async def test_policy_of_the_parent_domain(tags, spf, sender, signature, expected):
    txt = zone({"_dmarc.x.com": [b"other", f"v=DMARC1; {tags}".encode()]})
    signatures = [Signature(*signature)] if signature else []
    assert await check_dmarc("a.x.com", spf, sender, signatures, txt, exists) == expected


async def test_no_record_differs_from_no_answer():
    assert await check_dmarc("x.com", "fail", "x.com", [], zone({}), exists) == ("none", "")
    assert await check_dmarc("x.com", "fail", "x.com", [], dead, exists) == ("temperror", "")


def tree(records):
    return zone({f"_dmarc.{name}": f"v=DMARC1; {tags}".encode() for name, tags in records.items()})


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ({}, "a.mail.x.com"),
        ({"mail.x.com": "", "x.com": ""}, "x.com"),
        ({"mail.x.com": "psd=n", "x.com": ""}, "mail.x.com"),
        ({"mail.x.com": "psd=u", "x.com": ""}, "x.com"),
        ({"com": "psd=y"}, "x.com"),
        ({"x.com": "psd=y", "com": "psd=y"}, "mail.x.com"),
        ({"a.mail.x.com": "psd=y", "x.com": ""}, "a.mail.x.com"),
    ],
)
async def test_the_walk_finds_the_organisational_domain(records, expected):
    assert (await organisation_of("a.mail.x.com", tree(records))).domain == expected


async def test_a_long_name_costs_eight_queries():
    asked, name = [], "a.b.c.d.e.f.g.h.i.j.mail.example.com"

    async def txt(name):
        asked.append(name.removeprefix("_dmarc."))
        return []

    await organisation_of(name, txt)
    assert asked == [name, *(name.split(".", skipped)[-1] for skipped in range(6, 13))]


@pytest.mark.parametrize(
    ("author", "records", "policy"),
    [
        ("a.b.x.com", {"b.x.com": "p=reject"}, "reject"),
        ("a.b.x.com", {"b.x.com": "p=reject", "x.com": "p=none"}, "none"),
        ("a.b.x.com", {"b.x.com": "p=reject; psd=n", "x.com": "p=none"}, "reject"),
        ("a.x.bank", {"bank": "p=none; sp=reject; psd=y"}, "reject"),
        ("a.x.bank", {"bank": "p=reject; psd=y", "x.bank": "p=none"}, "none"),
        ("a.b.x.bank", {"bank": "p=reject; psd=y", "b.x.bank": "p=none"}, "reject"),
        ("absent.x.com", {"x.com": "p=none; sp=quarantine; np=reject"}, "reject"),
        ("absent.x.com", {"x.com": "p=none; sp=quarantine"}, "quarantine"),
        ("absent.x.com", {"absent.x.com": "p=none; np=reject"}, "none"),
        ("a.x.com", {"x.com": "p=none; np=reject"}, "none"),
        ("x.com", {"x.com": "p=reject; t=y"}, "quarantine"),
        ("a.x.com", {"x.com": "p=reject; sp=quarantine; t=y"}, "none"),
        ("x.com", {"x.com": "p=reject; t=n; pct=0"}, "reject"),
        ("x.com", {"x.com": "p=reject; np=maybe; rua=mailto:r@x.com"}, "none"),
        ("x.com", {"x.com": "p=reject; np=maybe; rua=nobody"}, ""),
    ],
)
async def test_which_policy_applies(author, records, policy):
    found = await check_dmarc(author, "fail", author, [], tree(records), exists)
    assert found == ("fail" if policy else "permerror", policy)


@pytest.mark.parametrize(
    ("records", "result"),
    [
        ({"x.com": "p=none"}, "pass"),
        ({"a.x.com": "p=none"}, "fail"),
        ({"x.com": "p=none; psd=y"}, "fail"),
        ({"x.com": "p=none", "b.x.com": "p=none; psd=n"}, "fail"),
        ({"x.com": "p=none", "a.x.com": "p=none; psd=n"}, "fail"),
    ],
)
async def test_siblings_are_aligned_only_within_one_organisation(records, result):
    found = await check_dmarc("a.x.com", "pass", "b.x.com", [], tree(records), exists)
    assert found == (result, "none")


@pytest.mark.parametrize(
    ("signer", "result"), [("x.com", "pass"), ("b.x.com", "temperror"), ("notx.com", "fail")]
)
async def test_only_the_authors_own_dns_can_leave_the_result_open(signer, result):
    async def txt(name):
        known = name in ("_dmarc.x.com", "_dmarc.com")
        return await (tree({"x.com": "p=reject"}) if known else dead)(name)

    found = await check_dmarc("x.com", "none", "", [Signature("pass", signer)], txt, exists)
    assert found == (result, "reject")


async def test_doubled_and_misspelled_records_are_passed_over():
    records = {
        "_dmarc.a.b.x.com": [b"v=DMARC1; p=none"] * 2,
        "_dmarc.b.x.com": b"v=dmarc1; p=none; psd=n",
        "_dmarc.x.com": b"v=DMARC1; p=reject; np=none",
    }
    assert await check_dmarc("a.b.x.com", "none", "", [], zone(records), dead) == ("fail", "reject")
