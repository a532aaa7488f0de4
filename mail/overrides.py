"""The style rules by which some mail programs show what `styles` takes to be hidden.

Any rule may hold for some reader, whatever its @media, its selector or its rank. So each is taken
to match all elements with the last name in its selector, and showing wins over hiding.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from .styles import PICTURE, PLAIN, Rules, Style, parse_style

ANY = "*"  # the key of rules that name no tag, class or id

_CONDITION = re.compile(r"\[[^\[\]]*+\]|\([^()]*+\)|::?[\w-]++")
_COMBINATOR = re.compile(r"[\s>+~]")
_NAME = re.compile(r"[.#]?[\w-]+")
# Any value of these that does not hide may undo one that does.
_UNCOVERS = re.compile(
    r"(?<![\w-])(?:opacity|overflow|max-height|position|left|top|text-indent|transform|clip)"
    r"(?:-[xy]|-path)?\s*+:"
)


class Overrides(NamedTuple):
    """Styles by the last name in a selector: "tag", ".class", "#id" or ANY."""

    hiding: dict[str, Style]
    showing: dict[str, Style]
    important: dict[str, Style]  # those of `showing` that outweigh a style attribute

    def apply(self, keys: tuple[str, ...], style: Style, inline: Style) -> Style:
        """For an element that has this `style` from the rules that hold for everyone."""
        for table in self:
            if table is self.important:
                style = style.then(inline)
            for key in (ANY, *keys):
                if key in table:
                    style = style.then(table[key])
        return style


def _showing(declarations: str, style: Style) -> Style:
    uncovers = style.removed is False or (not style.removed and _UNCOVERS.search(declarations))
    shown = Style(
        False if uncovers else None,
        False if style.invisible is False else None,
        False if style.tiny is False else None,
        PICTURE if style.colour or style.background else None,
    )
    return PLAIN if shown == PLAIN else shown


def _key(selector: str) -> str:
    if _NAME.fullmatch(selector := selector.strip()[-200:]):
        return selector
    last = _COMBINATOR.split(_CONDITION.sub("*", selector))[-1]
    return names[-1] if (names := _NAME.findall(last)) else ANY


def read_overrides(rules: Rules) -> Overrides:
    short = len(rules.source) < 1000 and sum(map(len, rules.source)) < 32_000
    return (_parse_short if short else _parse)(tuple(rules.source))


def _parse(rules: tuple[str, ...]) -> Overrides:
    found = Overrides({}, {}, {})
    for rule in rules:
        style = parse_style(rule.rpartition("{")[2])  # as `styles` has parsed and kept it
        selectors, _, declarations = rule.lower().rpartition("{")
        shown = _showing(declarations, style)
        if shown is PLAIN and not style.removed:
            continue
        for key in map(_key, set(selectors.rpartition("{")[2].rpartition(";")[2].split(","))):
            if style.removed and key[0] in ".#":  # a bare tag would match far too much
                found.hiding[key] = Style(removed=True)
            for table in found[1 : 3 if "important" in declarations else 2]:
                table[key] = table.get(key, PLAIN).then(shown)
    return found


_parse_short = lru_cache(32)(_parse)  # a sender's mail shares one template
