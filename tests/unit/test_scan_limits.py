"""Past each limit of scanning there is a verdict, a signal, and the text behind the padding."""

import base64

import pytest

from mailsift.config.settings import Config
from mailsift.features import misspelling
from mailsift.mail import mime, styles
from mailsift.mail.allowance import Allowance
from mailsift.mail.content import MAX_TEXT_BYTES, read_content
from mailsift.mail.html import MAX_TAGS
from mailsift.mail.mime import Message
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.pipeline import Pipeline
from tests.support.padded_mail import CASES, GOOD, OFFER, SAMPLE, Mail
from tests.support.pages import read_html

MAIL = Mail.of(SAMPLE)


@pytest.fixture(scope="module")
def examine():
    return Pipeline(Config(), load_model(STARTER_PATH)).examine


@pytest.mark.parametrize("name", CASES)
def test_padding_past_a_limit_is_evidence_and_hides_nothing(examine, name):
    case = CASES[name]
    _, (message, content, route), sample, _ = examine(case.build(MAIL, 2))
    if case.exceeds:
        assert case.exceeds in sample.signals["PAST_SCAN_LIMIT"]
    else:
        assert "PAST_SCAN_LIMIT" not in sample.signals
    assert route.relay.address == "203.0.113.9"
    assert len(message.fields) <= mime.MAX_FIELDS
    assert max(len(value) for _, value in message.fields) <= mime.MAX_FIELD_LENGTH
    if case.read:
        assert content.text.endswith(OFFER)
        assert GOOD.strip() not in content.text


@pytest.mark.parametrize("name", CASES)
def test_well_under_a_limit_there_is_no_signal(examine, name):
    assert "PAST_SCAN_LIMIT" not in examine(CASES[name].build(MAIL, 0.01)).sample.signals


@pytest.mark.parametrize("name", ["MIME depth", "nested messages", "parts", "false delimiters"])
def test_the_tree_stays_small_at_ten_times_the_limit(examine, name):
    message, content, _ = examine(CASES[name].build(MAIL, 10)).reading
    assert len(message.parts) <= mime.MAX_PARTS + 20
    assert content.text.endswith(OFFER)


def test_a_subject_is_found_behind_empty_encoded_words():
    assert Message(CASES["encoded words"].build(MAIL, 10)).header("subject").endswith("Buy now")


def test_the_main_fields_are_found_in_the_middle_of_too_many():
    message = Message(CASES["fields, both sides"].build(MAIL, 2))
    assert (message.header("from"), message.header("subject")) == ("seller@a.example", "Buy now")


@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
@pytest.mark.parametrize("extra", range(3))
def test_the_end_of_a_long_base64_text_is_decoded_in_step(encode, extra):
    body = encode(b" " * (MAX_TEXT_BYTES + extra) + OFFER.encode())
    assert read_content(Message(b"Content-Transfer-Encoding: base64\n\n" + body)).text == OFFER


def test_a_huge_page_whose_text_comes_early_is_past_no_limit():
    assert read_html("<p>a row of a report</p>" * MAX_TAGS, 1500).complete


def test_attached_messages_share_one_allowance():
    parts = Message(CASES["attached messages"].build(MAIL, 5)).parts
    opened = sum(len(part.children[0].raw) for part in parts if part.kind == "message/rfc822")
    assert opened < mime.MAX_ENCODED_MESSAGES / 2  # three bytes of these decode to one


def test_caches_keep_neither_long_words_nor_sheets_with_many_selectors():
    caches = misspelling._undo_short_word, styles._parse_short_sheet
    before = [cache.cache_info() for cache in caches]
    misspelling._undo("é" * 1000)
    styles.read_rules(f"<style>{'a b,' * 2000}b{{color:red}}</style>", Allowance(0))
    assert [cache.cache_info() for cache in caches] == before


def test_reading_all_the_text_for_a_rule_adds_no_signal():
    message = Message(MAIL.as_html("<p>a row of a report</p>" * MAX_TAGS))
    assert read_content(message).text.endswith(OFFER)
    assert not message.exceeded
