import asyncio
import random
import time

import dkim
import pytest
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicNumbers

from mailsift.lookups.auth import canonical
from mailsift.lookups.auth.arc import check_arc
from mailsift.lookups.auth.dkim import MAX_SIGNATURES, verify_signatures
from mailsift.mail.evidence import Signature
from mailsift.mail.mime import Message
from mailsift.mail.sender import from_mailbox
from tests.support import needs
from tests.support.dkim import KEYS, MAIL, dead, rsa_record, sign, stalwart_case, zone

NAME = "rsa._domainkey.example.com"


async def results(raw, records=KEYS):
    return [one.result for one in await verify_signatures(raw, zone(records))]


@pytest.mark.parametrize("kind", ["rsa", "ed25519"])
@pytest.mark.parametrize("head", [b"simple", b"relaxed"])
@pytest.mark.parametrize("body", [b"simple", b"relaxed"])
async def test_dkimpy_agrees_on_generated_and_tampered_mail(kind, head, body, monkeypatch):
    monkeypatch.setattr(canonical, "_CHUNK", 5)
    chance = random.Random(4)
    pieces = [b" ", b"\t", b"  ", b"\r\n", b"\r\n", b"word", b"\xc3\xa9", b".", b"\x0c"]
    seen = set()
    for _ in range(20):
        subject = b"".join(chance.choices([b" ", b"\t", b"\r\n x", b"Hi"], k=5))
        text = b"".join(chance.choices(pieces, k=chance.randrange(25))) + b"\r\n"
        plain = b"From: a@example.com\r\nTo: b\r\nTO:  c \r\nSubject:%b\r\n\r\n%b" % (subject, text)
        raw = sign(plain, kind, canonicalize=(head, body))
        stored = b"From a@example.com Mon Jan  1 00:00:00 2024\n" + raw.replace(b"\r\n", b"\n")
        for form in (raw, stored, raw[:-2] + b"\n"):
            assert await results(form) == ["pass"]
        for changed in (
            raw + b"\r\n",
            raw + b" \r\n",
            raw + b"more\r\n",
            raw.replace(b"Subject:", b"SUBJECT: "),
            raw.replace(b"TO:  c", b"TO:  d"),
            raw.replace(b"To: b\r", b"To: e\r"),
        ):
            expected = dkim.verify(changed, dnsfunc=lambda name, **_: KEYS[name.decode()[:-1]])
            assert await results(changed) == ["pass" if expected else "fail"]
            seen.add(expected)
    assert seen == {True, False}


async def test_result_names_the_signer():
    assert await verify_signatures(sign(), zone(KEYS)) == (Signature("pass", "example.com", "rsa"),)
    assert await verify_signatures(sign(), dead) == (Signature("temperror", "example.com", "rsa"),)
    assert await verify_signatures(MAIL, dead) == ()


async def test_an_expired_signature_does_not_pass():
    assert await results(sign().replace(b" t=", b" x=1000; z=", 1)) == ["policy"]


async def test_signatures_that_prove_too_little_do_not_pass():
    assert await results(sign(signature_algorithm=b"rsa-sha1")) == ["policy"]
    assert await results(sign(length=True)) == ["pass"]
    assert await results(sign(length=True) + b"Send money\r\n") == ["policy"]
    for forged in (b"From: boss@example.com\r\n", b"FROM : b@c\r\n", b"X: y\rFrom: b@c\r\n"):
        assert await results(forged + sign()) in (["policy"], ["fail"])


@pytest.mark.parametrize(
    ("record", "result"),
    [
        ([], "permerror"),
        (b"v=DKIM1; p=", "permerror"),
        (KEYS[NAME] + b"; h=sha1", "permerror"),
        (KEYS[NAME] + b"; s=other", "permerror"),
        (KEYS["ed25519._domainkey.example.com"], "permerror"),
        ([b"v=spf1 -all", KEYS[NAME]], "pass"),
        (rsa_record(RSAPublicNumbers(65537, 2**511 + 1).public_key()), "policy"),
        (rsa_record(RSAPublicNumbers(65537, 2**9000 + 1).public_key()), "policy"),
    ],
    ids=["absent", "revoked", "hash", "service", "kind", "among others", "short", "huge"],
)
async def test_key_records(record, result):
    assert await results(sign(), {NAME: record}) == [result]


async def test_slow_keys_are_awaited_together_up_to_the_limit():
    field = sign().removesuffix(MAIL)
    raw = b"".join(field.replace(b"s=rsa", b"s=k%d" % n) for n in range(20)) + MAIL
    everyone = asyncio.Barrier(MAX_SIGNATURES)

    async def txt(name):
        await everyone.wait()
        return []

    assert len(await asyncio.wait_for(verify_signatures(raw, txt), 30)) == MAX_SIGNATURES


async def test_damaged_mail_always_gives_a_result():
    chance = random.Random(7)
    sealed, keys = stalwart_case(needs.shared("conformance/stalwart_mail_auth/arc/002.txt"))
    for original in [sign(), sealed] * 700:
        raw = bytearray(original)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(raw))
            raw[at : at + chance.randrange(4)] = chance.choices(b'\0\xff\r\n ;=:@."(\\<9', k=2)
        raw = bytes(raw)
        assert set(await results(raw, KEYS | keys)) <= {"pass", "fail", "policy", "permerror"}
        chain, vouched = await check_arc(raw, "example.com", [], zone(keys))
        assert chain in ("pass", "fail", "none") and not vouched
        assert isinstance(from_mailbox(Message(raw)).address, str)


@pytest.mark.parametrize("number", range(1, 7))
async def test_stalwart_cases(number, monkeypatch):
    raw, keys = stalwart_case(needs.shared(f"conformance/stalwart_mail_auth/dkim/00{number}.txt"))
    if number == 5:  # its signature expired in 2022
        assert await results(raw, keys) == ["policy"]
        monkeypatch.setattr(time, "time", lambda: 1667900000)
    assert set(await results(raw, keys)) == {"pass"}


# The suite holds messages only. Those not named here pass: they try the warnings of a mail client.
VERIFIER_RESULTS = {
    "added_header-from": ["policy"],
    "fakePayPal": [],
    "ill_formed-from": [],
    "flags_s-auid_is_subdomain_of_sdid": ["permerror"],
    "rfc6376-A.2-body_modified": ["fail"],
    "rfc6376-A.2-header_subject_modified": ["fail"],
    "rfc6376-A.2-ill_formed-missing_v": ["permerror"],
    "rfc8463-A.3": ["pass", "pass"],
    "rfc8463-A.3-key_algo_mismatch": ["permerror", "permerror"],
}


async def test_dkim_verifier_cases():
    folder = needs.shared("conformance")
    keys = stalwart_case(folder / "stalwart_mail_auth/dkim/001.txt")[1]  # RFC 8463, A.2
    other = stalwart_case(folder / "stalwart_mail_auth/arc/002.txt")[1]
    strict = other["rsa._domainkey.manchego.org"]  # the key of RFC 6376, C, with t=s
    keys["s.flags._domainkey.example.com"] = strict
    keys["brisbane._domainkey.example.com"] = strict.replace(b"t=s;", b"")
    paths = [*folder.glob("dkim_verifier/*.eml"), *folder.glob("dkim_verifier/dkim/*.eml")]
    found = {path.stem: await results(path.read_bytes(), keys) for path in paths}
    assert {name: got for name, got in found.items() if got != ["pass"]} == VERIFIER_RESULTS
