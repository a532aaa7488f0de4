"""Keeps the HTML parser away from deep nests, in which its time grows with the square of the tags.

It builds the whole tree before we see any of it, and no alarm interrupts it. Only the parser
knows how deep a page is, so it is tried on ever longer beginnings of a long page.
"""

import re
from itertools import pairwise

from turbohtml import parse

MAX_HTML_DEPTH = 128  # honest pages stay under 100
ELEMENTS_A_TAG = 2  # the parser adds elements of its own, such as copies of formatting left open
_STEPS = 8  # for a page with all the tags that it is allowed
_BYTES_A_TAG = 16  # so that a short page cannot cost as much as a long one
_HARMLESS = 250  # tags, too few to reach the depth of 512 at which the parser slows down
_TOO_DEEP = "/*" * MAX_HTML_DEPTH  # XPath goes down once; a selector would climb from each element


def shallow_pieces(source: str, count: int, tags: int) -> list[str]:
    """The page whole or, if its tree is too deep or too large, in pieces to be parsed apart.

    It has `count` tags, and is allowed `tags`.
    """
    step = max(_HARMLESS, min(tags // _STEPS, len(source) // _BYTES_A_TAG))
    if count <= step + _HARMLESS:
        return [source]
    shallow = 0
    for cut in _cuts(source, 0, step):
        if _is_costly(source[:cut], tags):
            cuts = [0, *([shallow] if shallow else []), *_cuts(source, shallow, _HARMLESS)]
            return [source[start:end] for start, end in pairwise([*cuts, len(source)])]
        shallow = cut
    return [source]


def _cuts(source: str, start: int, step: int) -> list[int]:
    stretch, cuts = re.compile(f"[^<]*+(?:<[^<]*+){{{step}}}(?=<)"), []
    while found := stretch.match(source, start):
        cuts.append(start := found.end())
    return cuts


def _is_costly(source: str, tags: int) -> bool:
    """What is in a template cannot be measured from outside, and mail programs show none."""
    tree = parse(source, positions=False, allow_declarative_shadow_roots=False)
    too_large = f"count(//*) > {ELEMENTS_A_TAG * tags}"
    return tree.find("template") is not None or bool(tree.xpath(f"{too_large} or {_TOO_DEEP}"))
