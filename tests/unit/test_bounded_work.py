"""Small messages that could cost much CPU. Each test counts the costly step, and none is timed."""

import encodings.punycode

import pytest
import turbohtml
from icalendar.parser import Contentline

from mailsift.config.settings import Config
from mailsift.features import body, extract, links
from mailsift.mail import hostnames, html, nesting, overrides, styles, views
from mailsift.mail.allowance import MOST_FOR_SMALL, TRIES_A_UNIT, Allowance
from mailsift.mail.content import Content, read_content
from mailsift.mail.mime import Message
from mailsift.model import second_look
from mailsift.model.file import STARTER_PATH, load_model
from mailsift.model.points import STARTING_POINTS
from mailsift.model.scorer import blank_model
from mailsift.pipeline import Pipeline
from tests.support.padded_mail import CASES, GOOD, OFFER, SAMPLE, Mail, typed
from tests.support.pages import read_html

MAIL = Mail.of(SAMPLE)
COVERED = "<style>.a{display:none}@media(min-width:1px){.a{display:block}}</style><p class=a>c</p>"
LEFT_OPEN = "<p>" + "".join(f"<b id={n}>" for n in range(30)) + "</p>"


@pytest.fixture(scope="module")
def examine():
    return Pipeline(Config(), load_model(STARTER_PATH)).examine


@pytest.fixture
def calls(monkeypatch):
    """Gives a list that gathers the first argument of each call to a function."""

    def watch(owner, name):
        seen, real = [], getattr(owner, name)

        def watched(first, *rest, **named):
            seen.append(first)
            return real(first, *rest, **named)

        monkeypatch.setattr(owner, name, watched)
        return seen

    return watch


@pytest.mark.parametrize(
    "nest",
    [
        "<div>" * 520,
        "<table><td>" * 130,
        "<i></i>" * 1000 + "<div>" * 520,
        "<div><!--</div>-->" * 520,
        "<svg><foreignObject>" + "<div>" * 520,
        "<template shadowrootmode=open>" + "<div>" * 520,
    ],
    ids=["div", "table", "late", "false end tags", "svg", "template"],
)
def test_the_parser_gets_few_tags_in_a_deep_nest(examine, calls, nest):
    read, tried = calls(html, "sax_parse"), calls(nesting, "parse")
    items = 4900 - nest.count("<")
    _, (_, content, _), sample, _ = examine(MAIL.as_html(nest + LEFT_OPEN + "<li> " * items))
    deep = [source.count("<li>") for source in read + tried if nest in source]
    assert tried
    assert max(deep, default=0) <= html.MAX_TAGS / 8
    assert content.text.endswith(OFFER)
    assert "PAST_SCAN_LIMIT" in sample.signals


def test_formatting_left_open_is_not_copied_into_thousands_of_paragraphs(examine, calls):
    read = calls(html, "sax_parse")
    examine(MAIL.as_html(LEFT_OPEN + "<div>" * 80 + "<li> " * 4700))
    assert 0 < sum(len(turbohtml.parse(source).select("*")) for source in read) < 4 * html.MAX_TAGS


def test_a_long_honest_page_is_parsed_whole():
    page = "<table>" * 2 + "<tr><td><p>an item<li><b>left open" * 900
    assert nesting.shallow_pieces(page, page.count("<"), html.MAX_TAGS) == [page]


def test_many_pages_share_the_tags_of_three(calls):
    read = calls(html, "sax_parse")
    read_content(Message(MAIL.after([typed("text/html", "<p>" * 150)] * 190)))
    # One that has too many is read twice: its start, and then both ends.
    assert 0 < sum(source.count("<") for source in read) < 2 * 3 * html.MAX_TAGS


def test_a_repeated_selector_is_read_once(calls):
    laid, keyed = calls(styles.Style, "then"), calls(overrides, "_key")
    sheet = f"<style>{'a,' * 40_000}b{{color:red}}</style>"
    overrides.read_overrides(styles.read_rules(sheet, Allowance(10**6)))
    assert sorted(keyed) == ["a", "b"]
    assert len(laid) < 10


def test_the_parameters_of_an_invitation_count_as_its_lines(calls):
    parsed = calls(Contentline, "parts")
    event = f"SUMMARY{';a=b' * 20}:buy\n" * 1000
    found = views.every_view(Message(MAIL.after([typed("text/calendar", event)])))
    assert 0 < sum(line.count(";") for line in parsed) <= views.MAX_INVITATION_LINES
    assert found[-1].text.count("buy") == 1000


def test_a_text_is_not_searched_once_for_each_of_many_marks():
    class Text(str):
        def replace(self, *_):
            raise AssertionError("a pass for one mark")

    assert body.split_words(Text("a".join(map(chr, range(0xE000, 0xF000))))) == [b"a"] * 4095


def test_the_labels_of_links_on_many_pages_share_one_allowance(examine, calls):
    unwrapped = calls(links, "unwrap")
    page = "".join(f"<a href=http://a{n}.example>www.label.example</a>" for n in range(100))
    examine(MAIL.after([typed("text/html", page)] * 15))
    assert 0 < unwrapped.count("www.label.example") <= 4 * links.MAX_LINKS


@pytest.mark.parametrize(
    ("name", "encoded"),
    [("bücher.example", "xn--bcher-kva.example"), ("ｇoogle。com", "google.com"), ("ü@a.de",) * 2],
)
def test_a_foreign_name_is_encoded_outside_python(calls, name, encoded):
    slow = calls(encodings.punycode, "punycode_encode")
    assert (hostnames.ascii_name(name), slow) == (encoded, [])


@pytest.mark.parametrize("disposition", ["inline", "attachment"])
def test_all_pages_and_readings_share_one_allowance(examine, calls, disposition):
    described = calls(html, "describe")
    page = COVERED + "".join(f"<p a{number}>a" for number in range(1000))
    part = b"Content-Disposition: %s\n" % disposition.encode() + typed("text/html", page)
    message = examine(MAIL.after([part] * 9)).reading.message
    assert not views.other_views(message, read_content(message)).complete
    assert 1000 < len(described) < MOST_FOR_SMALL / 3


def test_a_short_message_can_afford_less_work_than_a_long_one(examine, calls):
    started, raw = calls(html._Reader, "start_element"), MAIL.as_html(LEFT_OPEN + "<p>a" * 600)
    assert "PAST_SCAN_LIMIT" in examine(raw).sample.signals
    assert 0 < len(started) < MOST_FOR_SMALL / 3


def test_tries_of_nested_selectors_count_against_the_allowance(examine, calls):
    laid, raw = calls(styles.Style, "then"), CASES["nested selectors"].build(MAIL, 1)
    assert "PAST_SCAN_LIMIT" in examine(raw).sample.signals
    assert 0 < len(laid) < TRIES_A_UNIT * Allowance(len(raw)).left


def test_using_up_the_allowance_before_a_hidden_text_is_no_free_way_to_hide_it():
    judge = Pipeline(Config(), blank_model(Config().features)).judge
    page = f"<p>{GOOD * 30}" + "".join(f"<p a{n % 700}>" for n in range(5500)) + COVERED
    reasons = {reason.name: reason for reason in judge(MAIL.as_html(page)).reasons}
    assert "PAST_SCAN_LIMIT" not in reasons
    assert reasons["OTHER_VIEW"].text == "some views went unread"
    assert reasons["OTHER_VIEW"].points == pytest.approx(STARTING_POINTS["PAST_SCAN_LIMIT"])


def test_a_sheet_too_costly_for_its_message_is_read_at_both_ends():
    rules = "".join(f".c{number}{{color:red}}" for number in range(3000))
    sheet = f"<style>.a{{display:none}}{rules}.z{{display:none}}</style>"
    page = read_html(f"{sheet}<p class=a>good</p><p class=z>good</p>buy")
    assert (page.text, page.complete) == ("buy", False)
    assert read_html(f"{sheet}<!--{' ' * 200_000}-->buy").complete


def test_the_header_is_read_once_however_many_views_are_scored(examine, calls):
    headers, looks = calls(extract, "add_headers"), calls(second_look, "sample_from")
    attached = b"Content-Disposition: attachment\n"
    examine(MAIL.after([attached + typed("text/plain", f"notes {n}") for n in range(5)]))
    assert (len(headers), len(looks) >= 5) == (1, True)


def test_openings_are_cut_from_one_reading(calls):
    row = "<p>words <a href=http://a{0}.example>of <b>row</b> {0}</a><i hidden>unseen</i><img>"
    rows = [*map(row.format, range(10))]
    read, markup = (
        calls(html, "sax_parse"),
        html.Markup("".join(rows) + "<hr>", 99, Allowance(9999)),
    )
    opening, whole = markup.read(21), markup.read()
    assert len(read) == 1
    assert (opening.text, opening.goes_on) == ("words of row 0\nwords of", True)
    assert opening.links == [("http://a0.example", "of row 0")]
    assert (opening.hidden, opening.images) == (len("unseen"), [""])
    assert whole.tags == [*opening.tags, "hr"]
    assert (len(whole.links), len(whole.images), whole.hidden, whole.goes_on) == (10, 10, 60, False)


def test_rules_lists_and_the_second_look_share_one_reading(examine, calls):
    page = typed("text/html", f"{COVERED}<p>{GOOD * 50}</p>")
    sheets, read = calls(html, "read_rules"), calls(html, "sax_parse")
    message = examine(MAIL.after([page, typed("image/svg+xml", "<text>hello</text>")])).reading[0]
    first = views.every_view(message)
    read.clear()
    assert views.every_view(message) == first
    assert len(first) == 3
    assert not read
    assert len(sheets) == len(set(sheets))


def test_rules_see_every_link_and_all_that_a_gateway_has_wrapped():
    wrapper = "https://eur03.safelinks.protection.outlook.com/?url=https%3A%2F%2Fa{}.example&data="
    targets = [f"https://a{number}.example" for number in range(2 * links.MAX_UNWRAPPED)]
    wrapped = [wrapper.format(number) + "05%7C" * 50 for number in range(len(targets))]
    assert links.every_link(Content("", links=wrapped)) == targets
    assert links.every_link(Content("", links=targets)) == targets
