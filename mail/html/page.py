"""What a reader sees of an HTML page, and what its styles hide."""

from itertools import islice
from typing import NamedTuple

from turbohtml import Document, Element, PlainText, Text

from .hiding import hidden_and_backwards
from .parsing import parse_page

MAX_TAGS = 5000  # of one page
_OUTLINED = 120  # elements
_ENOUGH = 1500  # characters; a page that shows so much is long, and not padded
_NEVER_SHOWN = "script,style,title,template,iframe,noembed,noframes,datalist"
# The parser would lay these out as a grid, indent or number them, or run them together.
_BLOCKS = "table,td,th,center,text,option,ol,ul,dd,blockquote,pre"
_COMPACT = PlainText(layout="strict", bullet="")
OVERRIDE, END_OF_OVERRIDE = "\u202e", "\u202c"  # right to left


class Markup(NamedTuple):
    links: list[str]
    labels: list[tuple[str, str]]  # the links whose text is itself a link: target and text
    images: list[str]
    outline: list[str]  # its first elements and their attributes, each once


class Page(NamedTuple):
    text: str
    markup: Markup
    hidden: "Page | None" = None
    padded: bool = False  # it passed a limit, and not by being long


def read_page(source: str, most_tags: int = MAX_TAGS) -> Page:
    tree, cut, flat = parse_page(source, most_tags)
    hidden, backwards = hidden_and_backwards(tree)
    for element in backwards:
        element.insert(0, Text(OVERRIDE))
        element.append(Text(END_OF_OVERRIDE))
    unseen = None
    if hidden:
        taken = set(hidden)
        outermost = [each for each in dict.fromkeys(hidden) if taken.isdisjoint(each.ancestors)]
        # Their tails stay in place, so that hidden letters inside a word do not split it.
        unseen = Page(*_read(Element("div", None, [Element("p", None, [e]) for e in outermost])))
    text, markup = _read(tree)
    if unseen and not (unseen.text or unseen.markup.links):
        unseen = None
    return Page(text, markup, unseen, flat or (cut and len(text) < _ENOUGH))


def _read(root: Document | Element) -> tuple[str, Markup]:
    elements = [(each.tag, *each.attrs) for each in islice(root.iter_elements(), _OUTLINED)]
    root.remove(_NEVER_SHOWN)
    for block in root.select(_BLOCKS):
        block.tag = "div"
    lines = map(" ".join, map(str.split, root.to_text(_COMPACT).split("\n")))
    text = "\n".join(filter(None, lines))
    anchors = root.select("a,area")
    targets = [(each.attr("href") or each.attr("xlink:href") or "").strip() for each in anchors]
    labels = []
    if "://" in text or "www." in text.lower():
        shown = zip(targets, [each.text.strip() for each in anchors], strict=True)
        labels = [pair for pair in shown if pair[1][:4].lower() in ("http", "www.")]
    images = [(each.attr("src") or "").strip() for each in islice(root.iter_elements("img"), 10)]
    outline = [*map(" ".join, dict.fromkeys(elements))]
    return text, Markup([*dict.fromkeys(filter(None, targets))], labels, images, outline)
