"""Links that a gateway has rewritten, that lead to a private host, or that have two spellings."""

from base64 import urlsafe_b64encode
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailsift.config.settings import Config, Features, Rule
from mailsift.features.extract import sample_of
from mailsift.mail.hostnames import host_of
from mailsift.mail.links import link_domains
from mailsift.mail.values import Envelope
from mailsift.mail.wrappers import unwrap, unwrap_text
from tests.support.made_mail import message
from tests.support.policy import matching
from tests.support.reading import reading_of

TARGET = "https://www.paypa1.com/a-b?c=1&d=2"
ESCAPED = quote(TARGET, safe="")
BASE64 = urlsafe_b64encode(TARGET.encode()).decode().rstrip("=")
SAFELINKS = "https://eur03.safelinks.protection.outlook.com/?url={}&data=" + "05%7C" * 150
MIMECAST = "https://protect-eu.mimecast.com/s/AbCdEf?domain=bank.test"
WRAPPED = [
    SAFELINKS.format(ESCAPED),
    f"https://urldefense.proofpoint.com/v1/url?u={ESCAPED}&k=a",
    "https://urldefense.proofpoint.com/v2/url?u=https-3A__www.paypa1.com_a-2Db-3Fc-3D1-26d-3D2&d=D",
    f"https://urldefense.com/v3/__{TARGET}__;!!Ab!cd$",
    "https://urldefense.com/v3/__https://www.paypa1.com/a*b?c**Bd=2__;LT0xJg!!Ab$",
    f"https://linkprotect.cudasvc.com/url?a={ESCAPED}&c=E,1,x&typo=1",
    f"https://secure-web.cisco.com/1AbC-d_e/{ESCAPED}",
    f"https://eu-central-1.protection.sophos.com?d=paypa1.com&u={BASE64}&i=a",
    f"https://smex-ctp.trendmicro.com:443/wis/clicktime/v1/query?url={ESCAPED}&umid=a",
    f"https://clicktime.symantec.com/3Ab?u={ESCAPED}",
    f"https://protect2.fireeye.com/v1/url?k=a&q=1&u={ESCAPED}",
    f"https://protect.checkpoint.com/v2/___{TARGET}___.YzJ1",
    f"https://protect.checkpoint.com/v2/r01/___{TARGET.replace('//', '/')}___.YzJ1",
    f"https://urlsand.esvalabs.com/?u={ESCAPED}&e=a",
    f"https://linklock.titanhq.com/analyse?url={ESCAPED}&data=a",
    f"https://www.google.com/url?q={ESCAPED}&sa=D",
    f"https://www.google.co.uk/url?sa=t&q=&url={ESCAPED}",
    f"https://www.google.com/amp/s/{ESCAPED.removeprefix('https%3A%2F%2F')}",
    f"https://www.youtube.com/redirect?q={ESCAPED}",
    f"https://l.facebook.com/l.php?u={ESCAPED}&h=a",
    f"https://www.linkedin.com/redir/redirect?url={ESCAPED}",
    f"https://www.bing.com/ck/a?!&&p=a&u=a1{BASE64}&ntb=1",
    f"https://slack-redir.net/link?url={ESCAPED}",
]


def features(raw):
    sample = sample_of(raw, Envelope(), Features(), Config())
    return sample.signals, sample.tokens, sample.texts


def link_signals(raw):
    return {name for name in features(raw)[0] if name.startswith("LINK_")}


def anchor(target, label="here"):
    return message(f'<p>See <a href="{target}">{label}</a></p>', kind="text/html")


@pytest.mark.parametrize("link", WRAPPED, ids=host_of)
def test_a_wrapped_link_reads_as_its_target(link):
    assert unwrap(link) == TARGET
    assert unwrap(SAFELINKS.format(quote(link, safe=""))) == TARGET
    assert features(message(f"See ({link}).")) == features(message(f"See ({TARGET})."))
    assert features(anchor(link, link)) == features(anchor(TARGET, TARGET))


@pytest.mark.parametrize("raw", [anchor(WRAPPED[0]), message(WRAPPED[0])], ids=["html", "text"])
def test_rules_and_dns_lists_get_the_target(raw):
    assert link_domains(reading_of(raw).views) == ["paypa1.com"]
    rule = Rule(name="bad", where="link", pattern=r"^https://www\.paypa1\.com/", points=1)
    assert matching(rule, raw) == ["RULE_BAD"]


@pytest.mark.parametrize(
    "start",
    [
        "https://eur03.safelinks.protection.outlook.com.a.test/",
        "https://eur03.safelinks.protection.outlook.com:1@a.test/",
        "https://a.test/eur03.safelinks.protection.outlook.com/",
        "https://a.test\\@eur03.safelinks.protection.outlook.com/",
        "https://www.google.com.test/url",
        "https://www.google.com/search",
    ],
)
def test_a_wrapper_counts_only_on_its_real_host(start):
    link = f"{start}?url={ESCAPED}"
    assert unwrap(link) == unwrap_text(link) == link


@pytest.mark.parametrize("link", [MIMECAST, "https://urldefense.com/v4/unknown"])
def test_a_hidden_target_is_no_evidence(link):
    assert not link_signals(anchor(link, "www.bank.test")) - link_signals(
        message("See www.bank.test")
    )
    assert not link_signals(anchor(link))
    assert link_domains(reading_of(anchor(link)).views) == []


@given(st.sampled_from(WRAPPED), st.integers(0, 120), st.text("*_;%-&=?/@[é \0A", max_size=12))
def test_a_damaged_wrapper_raises_nothing(link, at, damage):
    damaged = link[:at] + damage + link[at:]
    assert unwrap(damaged) == damaged or host_of(unwrap(damaged))
    assert unwrap_text(f"a {damaged}").startswith("a ")


@pytest.mark.parametrize(
    "host", ["192.168.1.5:5000", "10.0.0.1", "[fd00::1]", "nas", "nas.local", "a.home.arpa"]
)
def test_a_private_link_is_no_evidence(host):
    for raw in (anchor(f"http://{host}/"), message(f"http://{host}/")):
        assert not link_signals(raw)
        assert not features(raw)[2].get("LINKS")
        assert link_domains(reading_of(raw).views) == []


@pytest.mark.parametrize("host", ["10.a.test", "3325256711", "[2001:db8::1]", "a%2etest"])
def test_a_public_link_cannot_pass_for_private(host):
    assert "LINK_ELSEWHERE" in link_signals(anchor(f"http://{host}/"))


@pytest.mark.parametrize(
    ("name", "punycode"),
    [("ПРИМЕР.рф", "xn--e1afmkfd.xn--p1ai"), ("straße.de", "xn--strae-oqa.de")],
)
def test_a_name_and_its_punycode_are_one_site(name, punycode):
    def written(host):
        hop = f"Received: from mx.{host} (mx.{host} [192.0.2.1]) by mx.test\n"
        page = f'<a href="https://{host}/a">https://{name}/a</a>'
        return features(message(page, headers=hop, sender=f"a@{host}", kind="text/html"))

    signals, tokens, texts = written(name)
    assert (signals, tokens) == written(punycode)[:2]
    assert texts["LINKS"] == written(punycode)[2]["LINKS"]
    assert {"LINK_HOME", "SENT_FROM_HOME"} <= set(signals)
    assert "LINK_TEXT_MISMATCH" not in signals
