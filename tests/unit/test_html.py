import pytest

from mailsift.mail.content import read_content
from mailsift.mail.mime import Message
from tests.support.made_mail import message
from tests.support.pages import read_html


def seen(source):
    return read_html(source, 1500).text


@pytest.mark.parametrize(
    "style",
    [
        *("display:none", "DISPLAY : None !important", "display:/**/none", "visibility:hidden"),
        *("font-size:0", "font-size:1px", "font-size:.1em", "font:normal 0/0 a", "font:1pt a"),
        *("color:white", "color:#FEFEFE", "color:rgb(100%,100%,100%)", "color:hsl(0,0%,100%)"),
        *("color:transparent", "color:#0000", "color:rgba(0,0,0,0)", "background:#000"),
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
        "<table bgcolor=red><tr><td><font color=red>good</font></table>",
        "<style>@media screen { #x { display: none } }</style><p id=x>good</p>",
        "<style>div.a span { display: none }</style><div class=a><p><span>good</span></div>",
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
    assert read_html(page, 1500).links == [("http://b.test", "buy")]


@pytest.mark.parametrize("filler", ["good words ", "<i>good words here</i>"])
def test_the_text_is_found_behind_700_kb_of_padding(filler):
    page = f"<div hidden>{filler * (700_000 // len(filler))}</div>buy"
    assert read_content(Message(message(page, kind="text/html")), 1500).text == "buy"


@pytest.mark.parametrize("kind", ["alternative", "related"])
def test_a_plain_part_that_no_reader_shows_gives_no_text(kind):
    parts = "--b\nContent-Type: text/html\n\n<p style=color:red>buy</p>\n--b\n\ngood words\n--b--"
    assert read_content(Message(message(parts, kind=f"multipart/{kind}; boundary=b"))).text == "buy"
