"""Small messages that could cost much CPU. What they become stays small, and none is timed."""

import pytest

from mailsift.config.settings import Config
from mailsift.features.body import split_words
from mailsift.mail.hostnames import ascii_name
from mailsift.mail.html.hiding import MAX_SELECTORS
from mailsift.mail.html.page import MAX_TAGS, read_page
from mailsift.mail.html.parsing import MAX_DEPTH, parse_page
from mailsift.mail.links import MAX_LINKS, every_link
from mailsift.mail.views import NO_MARKUP, View
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.pipeline import Pipeline
from tests.support.padded_mail import OFFER, SAMPLE, Mail, typed
from tests.support.reading import reading_of

MAIL = Mail.of(SAMPLE)
LEFT_OPEN = "<p>" + "".join(f"<b id={n}>" for n in range(30)) + "</p>"
NESTS = {
    "div": "<div>" * 520,
    "table": "<table><td>" * 130,
    "late": "<i></i>" * 1000 + "<div>" * 520,
    "false end tags": "<div><!--</div>-->" * 520,
    "svg": "<svg><foreignObject>" + "<div>" * 520,
    "template": "<template shadowrootmode=open>" + "<div>" * 520,
    "formatting left open": LEFT_OPEN + "<div>" * 80,
}


@pytest.fixture(scope="module")
def examine():
    return Pipeline(Config(), load_model(STARTER_PATH)).examine


@pytest.mark.parametrize("name", NESTS)
def test_a_nest_makes_a_small_tree_and_hides_nothing(examine, name):
    padding = NESTS[name] + LEFT_OPEN + "<li> " * (4900 - NESTS[name].count("<"))
    elements = parse_page(padding, MAX_TAGS)[0].select("*")
    assert len(elements) < 2 * MAX_TAGS
    assert max(len([*each.ancestors]) for each in elements) <= MAX_DEPTH
    _, reading, sample, _, _ = examine(MAIL.as_html(padding))
    assert reading.text.endswith(OFFER)
    assert "PAST_SCAN_LIMIT" in sample.signals


@pytest.mark.parametrize("attribute", ["href", "class", "style"])
@pytest.mark.parametrize("size", [1000, 100_000])
def test_a_long_attribute_is_not_copied_into_every_paragraph(attribute, size):
    tree = parse_page(f'<p><a {attribute}="{"a" * size}">' + "<p> " * 200, MAX_TAGS)[0]
    assert len(tree.select("a")) == 1


def test_a_long_honest_page_is_read_whole():
    page = read_page("<table>" * 2 + "<tr><td><p>an item<li><b>left open" * 900)
    assert (page.text.count("an item"), page.padded) == (900, False)


def test_many_pages_share_the_tags_of_three():
    text = reading_of(MAIL.after([typed("text/html", "<p>x" * 150)] * 190)).text
    assert 0 < text.count("x") <= 3 * MAX_TAGS
    assert text.endswith(OFFER)


def test_a_sheet_with_too_many_selectors_is_read_at_both_ends():
    rules = "".join(f".c{number}{{display:none}}" for number in range(50 * MAX_SELECTORS))
    sheet = f"<style>.a{{display:none}}{rules}.z{{display:none}}</style>"
    assert read_page(f"{sheet}<p class=a>good</p><p class=z>good</p>buy").text == "buy"


def test_the_parameters_of_an_invitation_hide_none_of_its_lines():
    event = f"SUMMARY{';a=b' * 20}:buy\n" * 1000
    assert (
        reading_of(MAIL.after([typed("text/calendar", event)])).views[-1].text.count("buy") == 1000
    )


def test_a_text_is_not_searched_once_for_each_of_many_marks():
    class Text(str):
        def replace(self, *_):
            raise AssertionError("a pass for one mark")

    assert split_words(Text("a".join(map(chr, range(0xE000, 0xF000))))) == [b"a"] * 4095


@pytest.mark.parametrize(
    ("name", "encoded"),
    [("bücher.example", "xn--bcher-kva.example"), ("ｇoogle。com", "google.com"), ("ü@a.de",) * 2],
)
def test_a_foreign_name_is_spelled_as_browsers_do(name, encoded):
    assert ascii_name(name) == encoded


def test_rules_see_every_link_and_all_that_a_gateway_has_wrapped():
    wrapper = "https://eur03.safelinks.protection.outlook.com/?url=https%3A%2F%2Fa{}.example&data="
    targets = [f"https://a{number}.example" for number in range(4 * MAX_LINKS)]
    wrapped = [wrapper.format(number) + "05%7C" * 50 for number in range(len(targets))]
    for links in (wrapped, targets):
        assert every_link([View("", "", NO_MARKUP._replace(links=links))]) == targets
