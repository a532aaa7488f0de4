"""The part of CSS that decides whether a reader can see text: display, size and colour."""

import re
from functools import lru_cache
from typing import NamedTuple

Colour = tuple[int, int, int]
CLEAR: Colour = (-1, -1, -1)  # transparent
PICTURE: Colour = (-2, -2, -2)  # a background whose colour we cannot know
MAX_RULES = 2000


class Style(NamedTuple):
    """What one element declares. None leaves a property as it is inherited."""

    removed: bool | None = None  # nothing inside it is shown
    invisible: bool | None = None
    tiny: bool | None = None
    colour: Colour | None = None
    background: Colour | None = None

    def then(self, later: "Style") -> "Style":
        """This style with later declarations laid over it."""
        return Style(*(a if b is None else b for a, b in zip(self, later, strict=True)))  # type: ignore[arg-type]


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
_HEX = re.compile(r"#?([0-9a-f]{6})\b|#([0-9a-f]{3})\b")
_RGB = re.compile(r"rgba?\(\s*(\d{1,3})[\s,]+(\d{1,3})[\s,]+(\d{1,3})[\s,/]*([\d.]*)")
_LENGTH = re.compile(r"(-?\d{0,6}\.?\d{1,6})\s*([a-z%]*)")
_PIXELS = {"pt": 1.33, "em": 16.0, "rem": 16.0, "%": 0.16, "in": 96.0, "cm": 38.0, "mm": 3.8}
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.S)
_SIMPLE_SELECTOR = re.compile(r"(?:(?:html|body)[ >]+)*(?:[a-z0-9]*([.#][\w-]+)|([a-z0-9]+))")


@lru_cache(1024)
def parse_colour(text: str) -> Colour | None:
    """A colour; PICTURE for one that we do not know; None for no colour at all."""
    text = text.strip().lower()
    if match := _RGB.search(text):
        alpha = _pixels(match[4])
        if alpha is not None and alpha < 0.9:
            return CLEAR if alpha < 0.1 else PICTURE
        return int(match[1]), int(match[2]), int(match[3])
    if match := _HEX.match(text):
        red, green, blue = bytes.fromhex(match[1] or "".join(c * 2 for c in match[2]))
        return red, green, blue
    if text in ("", "none", "inherit", "initial", "unset"):
        return None
    return _NAMED.get(text.split()[0], PICTURE)


@lru_cache(1024)
def is_legible(colour: Colour, background: Colour) -> bool:
    if colour == CLEAR:
        return False
    if PICTURE in (colour, background):
        return True
    return sum(abs(a - b) for a, b in zip(colour, background, strict=True)) > 45


def _pixels(text: str | None) -> float | None:
    match = _LENGTH.match(text or "")
    return float(match[1]) * _PIXELS.get(match[2], 1.0) if match else None


def parse_style(text: str) -> Style:
    """The declarations of a style attribute or of one rule."""
    return _parse_short_style(text) if len(text) < 1000 else _parse_style(text)


def _parse_style(text: str) -> Style:
    text = text.lower().replace("!important", "")
    if "/*" in text:
        text = _COMMENT.sub("", text)
    pairs = (declaration.partition(":") for declaration in text.split(";"))
    said = {name.strip(): value.strip() for name, _, value in pairs}

    def below(limit: float, *names: str) -> bool:
        sizes = (_pixels(said[name]) for name in names if name in said)
        return any(size is not None and size < limit for size in sizes)

    removed = said["display"] == "none" if "display" in said else None
    clipped = said.get("overflow") == "hidden"
    if (
        below(0.1, "opacity")
        or below(-500, "text-indent", "left", "top", "margin-left", "margin-top")
        or (clipped and below(2, "height", "max-height", "width", "max-width"))
    ):
        removed = True
    size = said.get("font-size") or said.get("font", "")
    # A relative size is as tiny as its parent's, unless it is itself next to nothing.
    relative = size.endswith(("em", "%", "inherit")) and not size.endswith("rem")
    tiny = (_pixels(size) or 0) < 3 if _LENGTH.match(size) else False
    fill = said.get("background-color") or said.get("background", "")
    pictured = "url(" in text or "gradient(" in text
    background = PICTURE if pictured else parse_colour(fill[:60])
    return Style(
        removed,
        said["visibility"] in ("hidden", "collapse") if "visibility" in said else None,
        tiny if size and (tiny or not relative) else None,
        parse_colour(said.get("color", "")[:60]),
        None if background == CLEAR else background,
    )


_parse_short_style = lru_cache(4096)(_parse_style)


def parse_sheet(css: str, rules: dict[str, Style]) -> None:
    """Add the rules that always apply to `rules`, keyed "tag", ".class" or "#id".

    Rules under @media, and selectors with conditions, hold only for some readers. They are
    passed over, so that text which anyone might see is counted as seen.
    """
    depth = 0
    for piece in _COMMENT.sub("", css).split("}")[:MAX_RULES]:
        selectors, *inner = piece.split("{")
        if depth == 0 and len(inner) == 1 and (style := parse_style(inner[0])) != PLAIN:
            for selector in selectors.rpartition(";")[2].lower().split(","):
                if match := _SIMPLE_SELECTOR.fullmatch(selector.strip()[:100]):
                    key = match[1] or match[2]
                    rules[key] = rules[key].then(style) if key in rules else style
        depth = max(0, depth + len(inner) - 1)
