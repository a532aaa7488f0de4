"""What an HTML start tag means, and how an element looks among those around it."""

from functools import lru_cache, partial
from itertools import chain
from typing import Any

from msgspec import Struct

from .overrides import Overrides
from .styles import PICTURE, PLAIN, Colour, Rules, Style, is_legible, parse_colour, parse_style

_MAX_CLASSES = 8

UNSHOWN, BREAK, LINK, IMAGE = "unshown", "break", "link", "image"
_NEVER_SHOWN = "script style title template iframe noembed noframes datalist"
_BREAKS = (
    "address article aside blockquote br center dd div dl dt footer form h1 h2 h3 h4 h5 h6 header "
    "hr li ol option p pre section table td text th tr ul"
)
_ROLES = {
    **dict.fromkeys(_NEVER_SHOWN.split(), UNSHOWN),
    **dict.fromkeys(_BREAKS.split(), BREAK),
    "a": LINK,
    "area": LINK,
    "img": IMAGE,
}
_FILLED = frozenset(("body", "table", "tr", "td", "th"))
_LINK_BLUE = Style(colour=(0, 0, 238))
_REMOVED = Style(removed=True)

Attributes = tuple[tuple[str, Any], ...]
Around = tuple[tuple[str, ...], ...]


class Look(Struct, frozen=True, gc=False, cache_hash=True):
    """An element's style, with all that it inherits."""

    removed: bool = False
    invisible: bool = False
    tiny: bool = False
    colour: Colour = (0, 0, 0)
    background: Colour = (255, 255, 255)
    seen: bool = True  # whether text in it can be read


class Element(Struct, gc=False):
    """What a start tag means, wherever in the page it stands."""

    tag: str
    attributes: Attributes
    line: str  # its name and those of its attributes
    role: str | None
    target: str | None  # of a link or an image
    style: Style
    nested: "partial[Style] | None" = None  # its style among elements that have a say in it
    holds: tuple[str, ...] = ()  # those of its selectors that rules nest in


def describe(
    tag: str, attributes: Attributes, rules: Rules, overrides: Overrides | None = None
) -> Element:
    role, line, target, own, inline = _ROLES.get(tag), tag, None, PLAIN, PLAIN
    keys: tuple[str, ...] = (tag,)
    if attributes:
        values = dict(attributes)
        line = f"{tag} {' '.join(values)}"
        if role is LINK:
            target = values.get("href") or values.get("xlink:href")
            own = _LINK_BLUE if tag == "a" and "href" in values else PLAIN
        elif role is IMAGE:
            target = values.get("src")
        elif tag == "font":
            own = _of_font(values)
        elif tag in _FILLED and ("bgcolor" in values or "background" in values or tag == "body"):
            own = _of_fill(values)
        # Stripped here, since the parser can repeat one long link in thousands of elements.
        target = target.strip() if target else None
        if "hidden" in values:
            own = own.then(_REMOVED)
        if declared := values.get("style"):
            inline = parse_style(declared)
        if (rules.named or overrides) and ("class" in values or "id" in values):
            keys = _selectors(tag, (values.get("class") or "")[:200], (values.get("id") or "")[:99])
    if overrides:
        style = overrides.apply(keys, _cascade(rules, keys, own, PLAIN, ()), inline)
    elif rules.named.isdisjoint(keys):
        style = inline if own is PLAIN else own.then(inline)
    else:
        nested = None
        if not rules.nested.keys().isdisjoint(keys):
            nested = partial(_cascade, rules, keys, own, inline)
        holds = () if rules.outer.isdisjoint(keys) else (*filter(rules.outer.__contains__, keys),)
        style = _cascade(rules, keys, own, inline, ())
        return Element(tag, attributes, line, role, target, style, nested, holds)
    return Element(tag, attributes, line, role, target, style)


def _of_font(values: dict[str, Any]) -> Style:
    # Every size from 1 up can be read, whatever is inherited. 0 is only meant to hide.
    size = (values.get("size") or "").strip()
    ink = parse_colour((values.get("color") or "")[:60])
    return Style(tiny=size == "0" if size else None, colour=ink)


def _of_fill(values: dict[str, Any]) -> Style:
    fill = parse_colour((values.get("bgcolor") or "")[:60])
    ink = parse_colour((values.get("text") or "")[:60])
    return Style(colour=ink, background=PICTURE if values.get("background") else fill)


def _cascade(
    rules: Rules, keys: tuple[str, ...], style: Style, inline: Style, around: Around
) -> Style:
    """An element's style, from the weakest source to the strongest."""
    for key in keys:
        if key in rules.direct:
            style = style.then(rules.direct[key])
        if around and (within := rules.nested.get(key)):
            for outer in chain(*around):
                if outer in within:
                    style = style.then(within[outer])
    return style.then(inline)


@lru_cache(1024)
def _selectors(tag: str, classes: str, name: str) -> tuple[str, ...]:
    """The simple selectors that match an element, from the weakest to the strongest."""
    marks = [f".{c}" for c in classes.lower().split()[:_MAX_CLASSES]]
    marks += [f"#{name.lower()}"] if name else []
    return (tag, *(key for mark in marks for key in (mark, tag + mark)))


@lru_cache(4096)
def inherit(outer: Look, style: Style) -> Look:
    removed = outer.removed or bool(style.removed)
    invisible = outer.invisible if style.invisible is None else style.invisible
    tiny = outer.tiny if style.tiny is None else style.tiny
    colour, background = style.colour or outer.colour, style.background or outer.background
    seen = not (removed or invisible or tiny) and is_legible(colour, background)
    return Look(removed, invisible, tiny, colour, background, seen)
