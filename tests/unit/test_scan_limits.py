"""Past each limit of scanning there is a verdict, a signal, and the text behind the padding."""

import base64

import pytest

from mailsift.config.settings import Config
from mailsift.mail import mime
from mailsift.mail.html.page import MAX_TAGS, read_page
from mailsift.mail.mime import Message
from mailsift.mail.views import MAX_TEXT_BYTES
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.pipeline import Pipeline
from tests.support.padded_mail import CASES, GOOD, OFFER, SAMPLE, Mail
from tests.support.reading import reading_of

MAIL = Mail.of(SAMPLE)


@pytest.fixture(scope="module")
def examine():
    return Pipeline(Config(), load_model(STARTER_PATH)).examine


@pytest.mark.parametrize("name", CASES)
def test_padding_past_a_limit_is_evidence_and_hides_nothing(examine, name):
    case = CASES[name]
    _, reading, sample, _, _ = examine(case.build(MAIL, 2))
    message, route = reading.message, reading.route
    if case.exceeds:
        assert case.exceeds in sample.signals["PAST_SCAN_LIMIT"]
    else:
        assert "PAST_SCAN_LIMIT" not in sample.signals
    assert route.relay.address == "203.0.113.9"
    assert len(message.fields) <= mime.MAX_FIELDS
    assert max(len(value) for _, value in message.fields) <= mime.MAX_FIELD_LENGTH
    if case.read:
        assert reading.text.endswith(OFFER)
        assert GOOD.strip() not in reading.text


@pytest.mark.parametrize("name", CASES)
def test_well_under_a_limit_there_is_no_signal(examine, name):
    assert "PAST_SCAN_LIMIT" not in examine(CASES[name].build(MAIL, 0.01)).sample.signals


@pytest.mark.parametrize("name", ["MIME depth", "nested messages", "parts", "false delimiters"])
def test_the_tree_stays_small_at_ten_times_the_limit(examine, name):
    reading = examine(CASES[name].build(MAIL, 10)).reading
    assert len(reading.message.parts) <= mime.MAX_PARTS + 20
    assert reading.text.endswith(OFFER)


def test_a_subject_is_found_behind_empty_encoded_words():
    assert Message(CASES["encoded words"].build(MAIL, 10)).header("subject").endswith("Buy now")


def test_the_main_fields_are_found_in_the_middle_of_too_many():
    message = Message(CASES["fields, both sides"].build(MAIL, 2))
    assert (message.header("from"), message.header("subject")) == ("seller@a.example", "Buy now")


@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
@pytest.mark.parametrize("extra", range(3))
def test_the_end_of_a_long_base64_text_is_decoded_in_step(encode, extra):
    body = encode(b" " * (MAX_TEXT_BYTES + extra) + OFFER.encode())
    assert reading_of(b"Content-Transfer-Encoding: base64\n\n" + body).text == OFFER


def test_a_huge_page_whose_text_comes_early_is_past_no_limit():
    page = read_page("<p>a row of a report</p>" * MAX_TAGS + OFFER)
    assert page.text.endswith(OFFER) and not page.padded


def test_attached_messages_share_one_budget():
    parts = Message(CASES["attached messages"].build(MAIL, 5)).parts
    opened = sum(len(part.children[0].raw) for part in parts if part.media_type == "message/rfc822")
    assert opened < mime.MAX_ENCODED_MESSAGES / 2  # three bytes of these decode to one
