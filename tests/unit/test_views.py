"""The form of a message does not hide what its reader gets."""

import math
import random

import pytest

from mailsift.config.settings import Config, Decision, Rule
from mailsift.learning.training import train
from mailsift.mail.decoding import decode_text
from mailsift.mail.html.page import read_page
from mailsift.mail.links import link_domains
from mailsift.mail.values import Reason
from mailsift.model import second_look as looks
from mailsift.pipeline import Pipeline
from tests.support.forms import FORMS, file
from tests.support.made_mail import examples, message, words
from tests.support.padded_mail import Mail, multipart, typed
from tests.support.policy import matching
from tests.support.reading import reading_of

RNG = random.Random(2)
OFFER = words(RNG, spam=True, count=60, clear=0.5)
GOOD = words(RNG, spam=False, count=60)
SPAM = Mail.of(message(f"{OFFER}\nhttp://shop.pills.com/"))
HAM = Mail.of(message(GOOD))


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(Config(), train(examples(200), Config(), from_scratch=True))


def with_files(*files):
    return HAM.whole(entity=multipart([HAM.entity, *files]))


@pytest.mark.parametrize("form", FORMS)
def test_a_form_changes_no_verdict(pipeline, form):
    verdict = pipeline.judge(FORMS[form](SPAM))
    assert verdict.spam
    assert math.fsum(reason.points for reason in verdict.reasons) == pytest.approx(verdict.score)
    assert not pipeline.judge(FORMS[form](HAM)).spam
    other = Pipeline(Config(decision=Decision(threshold=90.0)), pipeline.model)
    assert other.judge(FORMS[form](SPAM)).score == verdict.score


@pytest.mark.parametrize("form", FORMS)
def test_links_in_any_form_reach_lists_and_rules(form):
    raw = FORMS[form](SPAM)
    assert "pills.com" in link_domains(reading_of(raw).views)
    assert matching(Rule(name="shop", where="link", pattern="pills", points=1.0), raw)


def test_the_reason_says_which_view_it_was(pipeline):
    raw = with_files(file("application/octet-stream", "A.HTM", OFFER.encode()))
    plain, quoted = (
        next(r for r in pipeline.judge(raw, explain=each).reasons if r.name == "OTHER_VIEW")
        for each in (False, True)
    )
    assert plain.text == "an attached page is more like spam than the main text"
    assert quoted.text == f"{plain.text}: {OFFER[:80]}"


def test_spam_added_to_a_version_that_agrees_is_found(pipeline):
    good = " ".join([GOOD] * 9)
    parts = [typed("text/plain", f"{good}\n{OFFER}"), typed("text/html", good)]
    assert pipeline.judge(HAM.whole(entity=multipart(parts, kind="alternative"))).spam


def test_many_honest_files_cost_nothing(pipeline):
    files = [file("text/csv", f"{n}.csv", f"day,build\n{n},{GOOD}".encode()) for n in range(13)]
    verdict = pipeline.judge(with_files(*files))
    assert not verdict.spam
    assert "PAST_SCAN_LIMIT" not in [reason.name for reason in verdict.reasons]


def test_files_within_files_end_and_that_is_a_sign(pipeline):
    raw = SPAM.whole()
    for _ in range(12):
        raw = with_files(file("application/octet-stream", "a.eml", raw))
    assert "views" in pipeline.examine(raw).sample.signals["PAST_SCAN_LIMIT"]


@pytest.mark.parametrize("sign", ["HEADERS", "IS_REPLY", "KNOWN_SENDER_VERIFIED"])
def test_a_good_sign_does_not_spare_a_padded_text(pipeline, sign):
    reading = pipeline.examine(message(f"{GOOD * 9}\n{OFFER}")).reading
    assert looks.second_look(pipeline.model, reading, None, [Reason(sign, -4.0, "")], False)


def test_no_good_sign_spares_an_attachment(pipeline):
    reading = pipeline.examine(with_files(file("text/plain", "a.txt", OFFER.encode()))).reading
    reasons = [Reason("KNOWN_SENDER_VERIFIED", -30.0, "")]
    assert looks.second_look(pipeline.model, reading, None, reasons, False)


def test_the_part_that_start_names_is_the_main_view():
    raw = FORMS["Named by start= in multipart/related"](SPAM)
    assert reading_of(raw).text == SPAM.text


def test_a_broken_invitation_is_read_as_far_as_it_goes():
    event = b'SUMMARY;A="x:oops\r\nUID:9\r\nDESCRIPTION;B="a:b":buy\\, n\r\n ow\r\n'
    text = reading_of(with_files(file("application/ics", "a", event))).views[-1].text
    assert "oops" in text
    assert text.endswith("\nbuy, now")
    assert "UID" not in text


@pytest.mark.parametrize(
    ("sheet", "inline"),
    [
        (".a{display:none}@media(max-width:9999px){.a{display:block}}", ""),
        (".a{display:block ! important}.a{display:none}", ""),
        (".a{display:none}p[class]{display:block}", ""),
        (".a{display:none}div>b+.a:not(.b){display:block}", ""),
        (".a{opacity:0}@supports(color:red){.a{opacity:1}}", ""),
        ("@media screen and (min-width:0){*{font-size:9pt!important}}", "font-size:0"),
        (".a{color:#000!important}", "color:#fff"),
        (".a{max-height:none!important}", "max-height:0;overflow:hidden"),
    ],
)
def test_text_that_a_rule_may_show_is_a_view(sheet, inline):
    page = read_page(f'<style>{sheet}</style><p class=a style="{inline}"><b>buy</b></p>')
    assert (page.text, page.hidden.text) == ("", "buy")


@pytest.mark.parametrize("codec", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("label", ["utf-16", "utf-16le", "utf-16be", "", "us-ascii"])
def test_utf_16_is_read_in_either_order(codec, label):
    text = "Купите это сейчас" if label.startswith("utf") else "Buy it now"
    assert decode_text(text.encode(codec), label) == text
