"""Finds the elements that a style hides or turns round, with the parser's selectors.

This is no cascade. What is taken for hidden is still scored, as a view of its own, so no rule that
shows it again need be understood. Hiding that goes unseen here is padding, which the worst passage
meets.
"""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from turbohtml import Document, Element

MAX_SELECTORS = 64  # of a page's sheets, that hide
_MOST_DOUBTFUL = 200  # elements whose insides or backdrop must be looked at
_LONGEST_CACHED = 20_000  # characters of a sheet; of a style, a twentieth

_PALE = r"(?:white|\#?(?:f.f.f.|fff)\b|rgba?\((?:(?:2[45]\d|100%),?){3}[,)]|hsl\(\d+,\d+%,100%)"
_ZERO = r"(?:0?\.0\d*|0|\d%)"
# In a style without spaces. Each begins at the colon, which lets the search skip all else.
_EFFECTS = re.compile(
    rf""":(?:
      (?P<gone> (?<=display:)none | (?<=visibility:)(?:hidden|collapse)
        | (?<=opacity:){_ZERO}(?![\d.])
        | -(?:[5-9]\d\d|\d{{4}}) | scale[xy]?\(0[,)] | rect\((?:[01](?:px)?,?){{4}}\) )
    | (?P<clipped> hidden )
    | (?P<flat> (?:(?<=height:)(?<!line-height:)(?<!min-height:)|(?<=[;x]-width:)|(?<=;width:))
        [01](?:p[xt])?(?:[;!]|$) )
    | (?P<tiny> (?:(?<=;font-size:)|(?<=;font:)(?:normal)?)
        (?:[0-2](?:\.\d+)?p[xt]|0?\.[01]\d*r?em|0(?![\d.])) )
    | (?<=;color:) (?: (?P<clear> transparent|\#0000\b|rgba\([\d,]+,{_ZERO}\)) | (?P<pale>{_PALE}) )
    | (?P<pale_fill> (?:(?<=background:)|(?<=background-color:)){_PALE}(?:[;!]|$) )
    | (?P<backwards> (?:bidi|isolate)-override )
    )""",
    re.VERBOSE,
)
_IS_PALE = re.compile(_PALE, re.I).match
_COMMENT = re.compile(r"/\*(?:[^*]++|\*(?!/))*+(?:\*/)?|<!--|-->")
_CONDITIONAL = re.compile(
    r"@(?!media\s+(?:only\s+)?(?:screen|all)\s*\{)[^{;]*+(?:\{(?:[^{}]++|\{[^{}]*+\}?)*+\}?)?"
)
_SIMPLE = re.compile(r"[a-z0-9]*+(?:[.#][\w-]++)*+", re.I)  # any other could take long to match
_FILLED = "[bgcolor],[background],[style*=background i]"

Effects = frozenset[str]
_NONE: Effects = frozenset()
_GONE, _TINY, _PALE_TEXT = (frozenset([name]) for name in ("gone", "tiny", "pale"))


def _effects(style: str) -> Effects:
    style = "".join(f";{_COMMENT.sub('', style) if '/*' in style else style}".lower().split())
    if not (found := {match.lastgroup or "" for match in _EFFECTS.finditer(style)}):
        return _NONE
    if {"clipped", "flat"} <= found:
        return _GONE
    return frozenset(found - {"clipped", "flat"} - ({"backwards"} if "ltr" in style else set()))


def _rules(sheet: str) -> tuple[tuple[str, Effects], ...]:
    """The simple selectors of the rules that hold on every screen, with their effects."""
    rules = []
    for rule in _CONDITIONAL.sub("", _COMMENT.sub("", sheet)).split("}"):
        selectors, _, style = rule.rpartition("{")
        if effects := _effects(style) - {"pale", "pale_fill"}:
            names = map(str.strip, re.split("[{;]", selectors)[-1].split(","))
            rules += [(name, effects) for name in names if name and _SIMPLE.fullmatch(name)]
    return tuple(rules[: MAX_SELECTORS // 2] + rules[MAX_SELECTORS // 2 :][-MAX_SELECTORS // 2 :])


# A sender's mail shares one template, and senders share the tools that make them.
_cached_effects, _cached_rules = lru_cache(4096)(_effects), lru_cache(64)(_rules)


def _of_style(element: Element) -> Effects:
    style = element.attr("style") or ""
    return _cached_effects(style) if 20 * len(style) < _LONGEST_CACHED else _effects(style)


def _marked(tree: Document, sheet: str) -> list[tuple[Element, Effects]]:
    marked = [(each, effects) for each in tree.select("[style]") if (effects := _of_style(each))]
    for each in tree.select("[hidden],font,bdo[dir=rtl i]"):
        if each.attr("hidden") is not None:
            marked.append((each, _GONE))
        elif each.tag == "bdo":
            marked.append((each, frozenset(["backwards"])))
        elif each.attr("size") == "0":
            marked.append((each, _TINY))
        elif _IS_PALE(each.attr("color") or ""):
            marked.append((each, _PALE_TEXT))
    by_effects: dict[Effects, list[str]] = {}
    for selector, effects in (_cached_rules if len(sheet) < _LONGEST_CACHED else _rules)(sheet):
        by_effects.setdefault(effects, []).append(selector)
    for effects, selectors in by_effects.items():
        with suppress(ValueError):  # such as a class that starts with a digit
            marked += [(each, effects) for each in tree.select(",".join(selectors))]
    return marked


def _is_unreadable(element: Element, effects: Effects, filled: str) -> bool:
    """Layout tools set a size or a colour on wrappers, and another one inside them."""
    if "tiny" in effects:
        return element.select_one("[style*=font i],[size],[class],img") is None
    if "pale" in effects and (backdrop := element.closest(filled)):
        fill = backdrop.attr("bgcolor")
        if backdrop.attr("background") or not (
            _IS_PALE(fill) if fill else "pale_fill" in _of_style(backdrop)
        ):
            return False
    return element.select_one(f"[style*=color i],[color],[class],a,img,{_FILLED}") is None


def hidden_and_backwards(tree: Document) -> tuple[list[Element], list[Element]]:
    sheets = [each.text for each in tree.select("style:not([media*=print])")]
    sheet = "\n".join(sheets)
    filled = f"{_FILLED},[class],[id]" if "background" in sheet else _FILLED
    hidden, backwards, doubtful = [], [], []
    for element, effects in _marked(tree, sheet):
        if "gone" in effects:
            hidden.append(element)
        elif "tiny" in effects or "clear" in effects or "pale" in effects:
            doubtful.append((element, effects))
        if "backwards" in effects:
            backwards.append(element)
    hidden += [
        each[0] for each in islice(doubtful, _MOST_DOUBTFUL) if _is_unreadable(*each, filled)
    ]
    return hidden, backwards
