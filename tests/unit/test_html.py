import pytest

from mailsift.mail.html.page import read_page
from tests.support.made_mail import message
from tests.support.reading import reading_of


def seen(source):
    return read_page(source).text


@pytest.mark.parametrize(
    "style",
    [
        *("display:none", "DISPLAY : None !important", "display:/**/none", "visibility:hidden"),
        *("font-size:0", "font-size:1px", "font-size:.1em", "font:normal 0/0 a", "font:1pt a"),
        *("color:transparent", "color:#0000", "color:rgba(0,0,0,0)"),
        *("opacity:0", "opacity:5%", "position:absolute;left:-9999px", "text-indent:-999em"),
        *("max-height:0;overflow:hidden", "transform:scale(0)", "clip:rect(0,0,0,0)"),
    ],
)
def test_a_style_hides_text_inline_or_from_a_sheet_anywhere(style):
    sheet = f"<style>.x {{ {style} }}</style>"
    for page in (
        f'<p style="{style}"><b>good</b></p>buy',
        f"{sheet}<p class='a x'>good</p>buy",
        f"<p class=x>good</p>buy{sheet}",
    ):
        assert seen(page) == "buy"


@pytest.mark.parametrize(
    "hidden",
    [
        "<!-- good -->",
        "<p hidden>good</p>",
        "<title>good</title><script>good</script><template>good</template>",
        "<font size=0>good</font><font color=ffffff>good</font>",
        "<p style=color:white>good</p><table bgcolor=#fff><td style=color:#FEFEFE>good</table>",
        "<p style=color:rgb(100%,100%,100%)>good<p style=color:hsl(0,0%,100%)>good</p>",
        "<style>@media screen { #x { display: none } }</style><p id=x>good</p>",
    ],
)
def test_other_ways_to_hide(hidden):
    assert seen(f"{hidden}buy") == "buy"


@pytest.mark.parametrize(
    "page",
    [
        '<div style="font-size:0px"><div style="font-size:13px">news</div></div>',
        '<div style="font-size:0"><font size=2>news</font></div>',
        '<body bgcolor="#111"><p style="color:#fff">news</p>',
        '<div style="background:url(a.png)"><p style="color:#fff">news</p></div>',
        '<div style="display:none;max-height:0">preview</div>news',
        "<style>@media (max-width:600px) { .x { display: none } }</style><p class=x>news</p>",
        "<style media=print>p { display: none }</style><p>news</p>",
        "<!--[if mso]><style>p { display: none }</style><![endif]--><p>news</p>",
        "<style>div.x, .y p { display: none }</style><p class=x>news</p>",
    ],
)
def test_honest_layouts_are_read(page):
    assert seen(page) == "news"


def test_a_hidden_link_is_no_link():
    page = '<a href="http://good.test" style="color:#fff">good</a><a href="http://b.test">buy</a>'
    assert read_page(page).markup.links == ["http://b.test"]


@pytest.mark.parametrize("filler", ["good words ", "<i>good words here</i>"])
def test_the_text_is_found_behind_700_kb_of_padding(filler):
    page = f"<div hidden>{filler * (700_000 // len(filler))}</div>buy"
    assert reading_of(message(page, kind="text/html")).text == "buy"


@pytest.mark.parametrize("kind", ["alternative", "related"])
def test_a_plain_part_that_no_reader_shows_gives_no_text(kind):
    parts = "--b\nContent-Type: text/html\n\n<p style=color:red>buy</p>\n--b\n\ngood words\n--b--"
    assert reading_of(message(parts, kind=f"multipart/{kind}; boundary=b")).text == "buy"


def test_hidden_letters_do_not_split_a_word():
    assert seen("vi<span hidden>x</span>agra") == "viagra"


@pytest.mark.parametrize(
    "page",
    [
        "<bdo dir=RTL>won yub</bdo>",
        '<span style="unicode-bidi:bidi-override;direction:rtl">won yub</span>',
        "<style>.r{unicode-bidi:bidi-override;direction:rtl}</style><p class=r>won yub",
        "&#x202e;won yub&#x202c;",
    ],
)
def test_text_that_is_stored_backwards_is_read_as_it_is_shown(page):
    assert reading_of(message(page, kind="text/html")).text == "buy now"
