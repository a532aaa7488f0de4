"""The model that ships."""

import json
import re

import pytest
import safetensors.numpy

from mailsift.config.settings import Authentication, Config
from mailsift.features.signals import SIGNAL_SLOTS
from mailsift.mail.evidence import Evidence, Signature
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.model.points import STARTING_POINTS
from mailsift.model.threshold import choose_threshold
from mailsift.pipeline import Pipeline
from tests.support.made_mail import message
from tests.support.needs import ROOT
from tests.support.reading import case

CASES = ROOT / "tests/data/cases"


@pytest.fixture(scope="module")
def starter():
    return load_model(STARTER_PATH)


def test_it_is_small_and_its_threshold_is_five(starter):
    assert starter.starter
    assert STARTER_PATH.stat().st_size < 8_000_000
    assert choose_threshold(starter.held_out, Config().decision) == 5


def test_signals_keep_their_starting_points(starter):
    for name, start in STARTING_POINTS.items():
        assert starter.weights[SIGNAL_SLOTS[name]] >= start - 0.01, name


def test_the_file_holds_no_readable_mail(starter):
    data = STARTER_PATH.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    description = json.loads(json.loads(data[8:end])["__metadata__"]["mailsift"])
    assert [value for value in description.values() if isinstance(value, str)] == [starter.created]
    assert description["categories"] == []
    for array in safetensors.numpy.load(data).values():
        assert not re.search(rb"(?:[A-Za-z]{2,} ){4}|[a-z]{4}@[a-z]{4,}\.[a-z]{2}", array.tobytes())


@pytest.fixture(scope="module")
def judge(starter):
    return Pipeline(Config(), starter).judge


OPEN = (
    *("spam/calendar-pitch", "spam/cold-sales", "spam/forge-notice"),
    *("spam/image-only", "spam/name-brand-via", "spam/service-callback"),
)


def cases():
    for path in sorted(CASES.glob("*/*.eml")):
        name = f"{path.parent.name}/{path.stem}"
        missed = pytest.mark.xfail(name in OPEN, reason="no sign tells it yet", strict=True)
        yield pytest.param(name, marks=missed)


@pytest.fixture(scope="module")
def judge_with_results(starter):
    return Pipeline(Config(authentication=Authentication("mailsift.mx.example.org")), starter).judge


@pytest.mark.parametrize("name", [*cases()])
def test_a_case_that_it_was_not_trained_on(judge_with_results, name):
    assert judge_with_results(case(name)).spam == name.startswith("spam/")


@pytest.mark.parametrize("name", ["example.org", "example.com", "example.net", "example.co.jp"])
def test_a_placeholder_earns_no_credit(judge, name):
    def score(domain):
        headers = (
            f"Received: from mx.{domain} (mx.{domain} [192.0.2.1]) by mx.test\n"
            f"Message-ID: <1@{domain}>\n"
        )
        return judge(
            message(f"Log in at https://{domain}/", "Hello", headers, f"user@{domain}")
        ).score

    others = [
        score(name.replace("example", other)) for other in ("quorvale", "brelmont", "tarnwick")
    ]
    assert score(name) > min(others) - 1


def test_only_a_verified_signature_of_a_known_domain_earns_much(judge):
    text, sender = "Confirm your card at https://quorvale.com/", "PayPal <service@paypal.com>"
    signed = message(text, "Hello", "DKIM-Signature: v=1; d=paypal.com; s=a; b=x\n", sender)
    unsigned = judge(message(text, sender=sender)).score
    assert judge(signed).score == pytest.approx(unsigned - 2, abs=0.5)
    failed, passed = (
        judge(signed, evidence=Evidence(dkim=(Signature(result, "paypal.com"),))).score
        for result in ("fail", "pass")
    )
    assert failed == pytest.approx(unsigned, abs=0.5)
    assert passed < unsigned - 4.5


def test_a_sign_counts_by_the_kind_of_mail_and_is_explained(judge):
    def reason(headers):
        raw = message("Our autumn range", "Hello", headers, "Fernhill Books <news@quorvale.com>")
        return next(r for r in judge(raw, explain=True).reasons if r.name == "SENDER_UNMENTIONED")

    personal, bulk = reason(""), reason("List-Unsubscribe: <mailto:a@quorvale.com>\n")
    assert 0 < personal.points < bulk.points
    assert bulk.text.endswith(": quorvale.com")


@pytest.mark.parametrize("text", ["", "Hei Sam, nähdään huomenna kello kymmenen asemalla."])
def test_a_note_of_which_nothing_is_known_passes(judge, text):
    assert not judge(message(text, "Moi", sender="Aino Virta <aino@quorvale.fi>")).spam
