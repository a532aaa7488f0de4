"""From the source of a page to a tree that is not much larger than the source.

The parser's time grows with the square of the tags in a deep nest, and it copies formatting that
was left open into every paragraph that follows. Only the parser knows what a page will become, so
it is tried on ever longer beginnings of a long page. A page that fails is parsed flat.
"""

import re
from itertools import accumulate

from turbohtml import Document, parse

MAX_DEPTH = 128  # honest pages stay under 100
_HARMLESS = 250  # tags, too few to reach the depth of 512 at which the parser slows down
_STEP, _BYTES_A_TAG = 625, 16  # tags between two tries, but fewer in a short page
_GROWTH, _SPARE = 3, 4000  # a tree may be so many times its source, and so many characters more
_FORMATTING, _TAG = "a b big code em font i nobr s small strike strong tt u".split(), 7  # noqa: SIM905
_TOO_DEEP = "/*" * MAX_DEPTH  # XPath goes down once; a selector would climb from each element
_BLOCK = re.compile(r"<(?=(?:p|br|div|li|t[dhr]|h\d)[\s/>])", re.I)
_NESTING = re.compile(r"<(?!(?:a|br|img|script|style|title)[\s/>])(?=[a-z])", re.I)


def parse_page(source: str, most_tags: int) -> tuple[Document, bool, bool]:
    """The tree; whether the middle of the page was left out; and whether it was parsed flat."""
    tags = source.count("<")
    if cut := tags > most_tags:
        head = "<".join(source.split("<", most_tags // 2 + 1)[:-1])
        source, tags = head + source[len(source.rsplit("<", most_tags // 2)[0]) :], most_tags
    step = max(_HARMLESS, min(_STEP, len(source) // _BYTES_A_TAG))
    for end in (*(_ends_of_steps(source, step) if tags > step + _HARMLESS else ()), len(source)):
        tree = _parse(source[:end])
        if _is_costly(tree, end, tags > _HARMLESS):
            # An empty element takes the place of each that could hold others.
            return _parse(_NESTING.sub("<wbr ", _BLOCK.sub("<br ", source))), cut, True
    return tree, cut, False


def _parse(source: str) -> Document:
    return parse(source, positions=False, allow_declarative_shadow_roots=False)


def _ends_of_steps(source: str, step: int) -> list[int]:
    stretch, ends = re.compile(f"[^<]*+(?:<[^<]*+){{{step}}}(?=<)"), [0]
    while found := stretch.match(source, ends[-1]):
        ends.append(found.end())
    return ends[1:]


def _is_costly(tree: Document, size: int, long: bool) -> bool:
    # The depth of a template cannot be measured from outside, and mail programs show none.
    if long and (tree.xpath(_TOO_DEEP) or tree.find("template")):
        return True
    # Not measured by writing the tree out, since that leaves the attributes of most copies away.
    sizes = (_TAG + len(repr(each.attrs)) for each in tree.iter_elements(_FORMATTING))
    return any(map((_GROWTH * size + _SPARE).__lt__, accumulate(sizes)))
