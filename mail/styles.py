"""The part of CSS that decides whether a reader can see text: display, size and colour."""

import colorsys
import re
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from .allowance import RULE, SELECTOR, Allowance

Colour = tuple[int, int, int]
CLEAR: Colour = (-1, -1, -1)  # transparent
PICTURE: Colour = (-2, -2, -2)  # a background whose colour we cannot know
MAX_RULES = 4000


class Style(Struct, frozen=True, gc=False, cache_hash=True):
    """What one element declares. None leaves a property as it is inherited."""

    removed: bool | None = None  # nothing inside it is shown
    invisible: bool | None = None
    tiny: bool | None = None
    colour: Colour | None = None
    background: Colour | None = None

    def then(self, later: "Style") -> "Style":
        """This style with later declarations laid over it."""
        if self is PLAIN or later is PLAIN:
            return later if self is PLAIN else self
        return Style(
            self.removed if later.removed is None else later.removed,
            self.invisible if later.invisible is None else later.invisible,
            self.tiny if later.tiny is None else later.tiny,
            later.colour or self.colour,
            later.background or self.background,
        )


PLAIN = Style()

_NAMED: dict[str, Colour] = {
    "white": (255, 255, 255),
    "snow": (255, 250, 250),
    "ivory": (255, 255, 240),
    "ghostwhite": (248, 248, 255),
    "whitesmoke": (245, 245, 245),
    "black": (0, 0, 0),
    "red": (255, 0, 0),
    "green": (0, 128, 0),
    "blue": (0, 0, 255),
    "navy": (0, 0, 128),
    "yellow": (255, 255, 0),
    "gray": (128, 128, 128),
    "grey": (128, 128, 128),
    "silver": (192, 192, 192),
    "transparent": CLEAR,
}
_HEX = re.compile(r"#?([0-9a-f]{6}(?:[0-9a-f]{2})?)\b|#([0-9a-f]{3,4})\b")
_NUMBER = r"(\d{1,3}(?:\.\d+)?)(%?)(?:deg)?"
_FUNCTION = re.compile(rf"(rgb|hsl)a?\(\s*{_NUMBER}[\s,]+{_NUMBER}[\s,]+{_NUMBER}[\s,/]*([\d.]*%?)")
_FONT_SIZE = re.compile(r"(?<![^ ])(?:0|[\d.]+[a-z%]+)(?![^ /])")
_NO_AREA = re.compile(
    r"scale[xy]?\( ?0(?:\.0\d*)? ?[,)]|rect\((?:[01](?:px)?[ ,]*){4}\)|inset\((?:50|100)%\)"
)
_OFFSETS = ("text-indent", "left", "top", "right", "margin", "margin-left", "margin-top")
_SIZES = ("height", "max-height", "width", "max-width")
_SHAPING = ("scale", "rect(", "inset(")
_OVERFLOWS = ("overflow", "overflow-x", "overflow-y")
# A declaration of none of these changes nothing that we track.
_RELEVANT = re.compile(
    r";\s*+((?:display|visibility|opacity|overflow|color|background|font|position|transform"
    r"|clip|margin|text-indent|left|top|right|(?:max-)?(?:height|width))"
    r"(?:-(?:color|size|left|top|path|[xy])|))\s*+:([^;]*+)"
)
_IMPORTANT = re.compile(r"!\s*+important")
_LENGTH = re.compile(r"(-?\d{0,6}\.?\d{1,6})\s*([a-z%]*)")
_PIXELS = {"pt": 1.33, "em": 16.0, "rem": 16.0, "%": 0.16, "in": 96.0, "cm": 38.0, "mm": 3.8}
_COMMENT = re.compile(r"/\*(?:[^*]++|\*(?!/))*+(?:\*/)?|<!--|-->")
_SIMPLE = r"[a-z0-9]*[.#][\w-]+|[a-z0-9]+"
_SELECTOR = re.compile(rf"(?:(?:html|body)[ >]+)*(?:({_SIMPLE})[ >]+)??({_SIMPLE})")
_EVERY_SCREEN = re.compile(r"@media\s+(?:only\s+)?(?:screen|all)\s*\{", re.I)
_SEPARATOR = re.compile("[,}]")
_SHEET = re.compile(
    r"<(?:!(?=--)(?:[^-]++|-(?!-!?>))*+(?:--!?>)?"
    r"|(?i:style)\b([^>]*+)>?((?:[^<]++|<(?!/(?i:style)))*+)(?:</(?i:style))?)"
)


@lru_cache(1024)
def parse_colour(text: str) -> Colour | None:
    """A colour; PICTURE for one that we do not know; None for no colour at all."""
    text = text.strip().lower()
    if match := _FUNCTION.search(text):
        a, b, c = (float(match[n]) * (2.55 if match[n + 1] else 1) for n in (2, 4, 6))
        if match[1] == "hsl":
            a, b, c = (255 * part for part in colorsys.hls_to_rgb(a / 360, c / 255, b / 255))
        colour, alpha = (round(a), round(b), round(c)), _fraction(match[8])
    elif match := _HEX.match(text):
        red, green, blue, *rest = bytes.fromhex(match[1] or "".join(c * 2 for c in match[2]))
        colour, alpha = (red, green, blue), rest[0] / 255 if rest else 1
    elif text in ("", "none", "inherit", "initial", "unset"):
        return None
    else:
        return _NAMED.get(text.split()[0], PICTURE)
    return colour if alpha >= 0.9 else CLEAR if alpha < 0.1 else PICTURE


def _fraction(text: str) -> float:
    """An opacity, which is whole if it is not given."""
    match = _LENGTH.match(text)
    return float(match[1]) / (100 if match[2] == "%" else 1) if match else 1.0


@lru_cache(1024)
def is_legible(colour: Colour, background: Colour) -> bool:
    if colour == CLEAR:
        return False
    if PICTURE in (colour, background):
        return True
    return sum(abs(a - b) for a, b in zip(colour, background, strict=True)) > 45


@lru_cache(256)
def _pixels(text: str) -> float | None:
    match = _LENGTH.match(text)
    return float(match[1]) * _PIXELS.get(match[2], 1.0) if match else None


def _any_below(limit: float, said: dict[str, str], names: tuple[str, ...]) -> bool:
    sizes = (_pixels(said[name]) for name in names if name in said)
    return any(size is not None and size < limit for size in sizes)


def parse_style(text: str) -> Style:
    """The declarations of a style attribute or of one rule."""
    return _parse_short_style(text) if len(text) < 1000 else _parse_style(text)


def _parse_style(text: str) -> Style:
    text = text.lower()
    if "/*" in text:
        text = _COMMENT.sub("", text)
    if "!" in text:  # an important declaration outweighs a later one
        text = _IMPORTANT.sub("", ";".join(sorted(text.split(";"), key=lambda each: "!" in each)))
    said = {name: value.strip()[:100] for name, value in _RELEVANT.findall(";" + text)}
    pictured = no_area = False
    if "(" in text:
        pictured = "url(" in text or "gradient(" in text
        no_area = any(map(text.__contains__, _SHAPING)) and bool(_NO_AREA.search(text))
    if not (said or pictured):
        return PLAIN
    removed = said["display"] == "none" if "display" in said else None
    if (
        no_area
        or ("opacity" in said and _fraction(said["opacity"]) < 0.1)
        or (":-" in ":".join(("", *said.values())) and _any_below(-500, said, _OFFSETS))
        or ("hidden" in map(said.get, _OVERFLOWS) and _any_below(2, said, _SIZES))
    ):
        removed = True
    size = said.get("font-size", "")
    if not size and "font" in said:
        size = match[0] if (match := _FONT_SIZE.search(said["font"])) else "medium"
    fill = said.get("background-color") or said.get("background", "")
    background = PICTURE if pictured else parse_colour(fill[:60])
    return Style(
        removed,
        said["visibility"] in ("hidden", "collapse") if "visibility" in said else None,
        _is_tiny(size) if size else None,
        parse_colour(said.get("color", "")[:60]),
        None if background == CLEAR else background,
    )


def _is_tiny(size: str) -> bool | None:
    if (pixels := _pixels(size)) is not None and pixels < 3:
        return True
    # A relative size is as tiny as its parent's.
    return None if size.endswith(("em", "%", "inherit")) and not size.endswith("rem") else False


_parse_short_style = lru_cache(4096)(_parse_style)


class Rules(NamedTuple):
    """Styles by selector: "tag", ".class", "#id", "tag.class" or "tag#id"."""

    direct: dict[str, Style]
    nested: dict[str, dict[str, Style]]  # then by the selector of an element around it
    outer: set[str]  # all those selectors of an element around
    named: set[str]  # every selector in any of these
    complete: bool  # none was left out
    source: list[str]  # every rule, followed or not, without its closing brace


def read_rules(source: str, allowance: Allowance) -> Rules:
    """The rules of a page's style sheets, which apply wherever in the page they stand.

    Rules under a conditional @media, and selectors with conditions, hold only for some readers.
    They are passed over here, and `overrides` reads them.
    """
    sheets = [
        css for attributes, css in _SHEET.findall(source) if css and "print" not in attributes
    ]
    css = _COMMENT.sub("", "\n".join(sheets))
    rules, selectors = css.count("}"), css.count(",")
    cost, affordable = RULE * rules + SELECTOR * selectors, max(allowance.left, 0) * 3 // 4
    if not (complete := rules <= MAX_RULES and cost <= affordable):
        kept = min(MAX_RULES, affordable // RULE)
        head = _opening(css, kept // 2)
        css, cost = f"{head}}}{_opening(css[len(head) :][::-1], kept // 2 + 1)[::-1]}", RULE * kept
    allowance.left -= cost
    # What is kept of a sheet grows with its selectors, to many times its length.
    short = len(css) < 32_000 and rules + selectors < 1000
    return (_parse_short_sheet if short else _parse_sheet)(css, complete)


def _opening(css: str, count: int) -> str:
    """As far as so many rules and selectors."""
    end = next(islice(_SEPARATOR.finditer(css), count, None), None)
    return css[: end.start()] if end else css


def _parse_sheet(css: str, complete: bool) -> Rules:
    pieces = _EVERY_SCREEN.sub("", css).split("}")
    rules = Rules({}, {}, set(), set(), complete, pieces)
    depth = 0
    for piece in pieces:
        selectors, *inner = piece.split("{")
        if depth == 0 and len(inner) == 1 and (style := parse_style(inner[0])) != PLAIN:
            for selector in dict.fromkeys(selectors.rpartition(";")[2].lower().split(",")):
                if match := _SELECTOR.fullmatch(selector.strip()[:100]):
                    table = rules.nested.setdefault(match[2], {}) if match[1] else rules.direct
                    key = match[1] or match[2]
                    table[key] = table[key].then(style) if key in table else style
        depth = max(0, depth + len(inner) - 1)
    rules.outer.update(*rules.nested.values())
    rules.named.update(*rules[:3])
    return rules


_parse_short_sheet = lru_cache(32)(_parse_sheet)  # a sender's mail shares one template
