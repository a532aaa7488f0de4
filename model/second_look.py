"""A second look, so that neither good words nor the form of a message can carry spam through.

The model reads the opening of one view, and the sender chooses what stands there. So each other
view, and the passage of each that is most like spam, is scored in its place, and the worst
counts. That can only raise a score, and no threshold has a say in it.
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ..features.extract import MAX_TEXT, shared_sample, view_sample
from ..features.groups import Sample, vectorise
from ..mail.hostnames import host_of
from ..mail.links import written_links
from ..mail.reading import Reading
from ..mail.replies import quotes_mail, unquoted, without_prefixes
from ..mail.values import Reason, total_points
from ..mail.views import View
from .passages import BLOCK, MAX_SEARCHED, weight_of, worst_passage
from .points import (
    BEYOND_ANY_TEXT,
    PASSAGE_HANDICAP,
    PASSAGE_LEAD,
    SURELY_SPAM,
    TELLING_WORDS,
    TEXT_BY_WORDS,
)
from .scorer import Model

MAX_LOOKS = 8  # for one message

_OF_THE_TEXT = ("TEXT", "WORDS", "PHRASES", "PUNCTUATION", "QUOTES_MAIL", "IS_REPLY")
_MANY_WORDS = 30


class _Look(NamedTuple):
    """One more way to score the message: as this view, with this text."""

    view: View
    text: str
    handicap: float
    name: str
    meaning: str
    least: float = -math.inf  # the score below which it does not count


def second_look(
    model: Model, reading: Reading, shared: Sample | None, reasons: list[Reason], quote: bool
) -> list[Reason]:
    """What the worst view adds to the model's `reasons`. With `quote`, it is cited."""
    score = total_points(reasons)
    if score >= SURELY_SPAM:
        return []
    rest = score - total_points([each for each in reasons if each.name in _OF_THE_TEXT])
    worst, found = score, []
    for look in islice(_looks(model, reading, rest), MAX_LOOKS):
        shared = shared or shared_sample(reading, model.features)
        # Anyone can make up the marks of a reply, so they count in the first look alone.
        text = unquoted(look.text)
        view = _with_every_link(look.view)
        sample = view_sample(shared, reading, view, model.features, text, as_reply=False)
        if (points := model.score(vectorise(sample)) - look.handicap) > max(worst, look.least):
            cited = " ".join(text[:MAX_TEXT].split())[:80] if quote else ""
            meaning = f"{look.meaning}: {cited}" if cited else look.meaning
            worst, found = points, [Reason(look.name, points - score, meaning)]
    return found


def _with_every_link(view: View) -> View:
    links = written_links(view, view.text[:MAX_SEARCHED])
    return view._replace(markup=view.markup._replace(links=links))


def _looks(model: Model, reading: Reading, rest: float) -> Iterator[_Look]:
    """The likeliest first. `rest`, the score apart from the text, has no say in other views."""
    main, *others = reading.views
    if rest >= BEYOND_ANY_TEXT and model.features.body:
        yield from _of_main_view(model, reading, rest)
    views = {
        (view.text, *view.markup.links): view for view in others if _says_more(model, view, main)
    }
    weighed = [(worst_passage(view.text, model), view) for view in views.values()]
    for passage, view in sorted(weighed, key=lambda each: -each[0].weight):
        meaning = f"{view.name} is more like spam than the main text"
        yield _Look(view, view.text[:MAX_SEARCHED], 0.0, "OTHER_VIEW", meaning)
        if len(view.text) >= 2 * BLOCK and passage.weight > 0 and passage.lead >= PASSAGE_LEAD:
            yield _Look(view, passage.text, PASSAGE_HANDICAP, "OTHER_VIEW", f"part of {meaning}")


def _of_main_view(model: Model, reading: Reading, rest: float) -> Iterator[_Look]:
    view, subject = reading.views[0], reading.subject
    reply = reading.is_reply or without_prefixes(subject) != subject or quotes_mail(view.text)
    long = len(view.text) >= 2 * BLOCK
    if not (long or reply):
        return
    passage = worst_passage(view.text, model)
    if rest + max(0, TEXT_BY_WORDS * passage.weight) < 0:
        return
    if reply:
        meaning = "without the marks of a reply, which anyone can make up, it is more like spam"
        # A reply that is good mail even without its marks keeps what they earned.
        yield _Look(view, view.text[: 8 * MAX_TEXT], 0.0, "NOT_AS_REPLY", meaning, least=0.0)
    if long and (reply or passage.lead >= PASSAGE_LEAD):
        meaning = "one passage is more like spam than the opening as a whole"
        yield _Look(view, passage.text, PASSAGE_HANDICAP, "PASSAGE", meaning)


def _says_more(model: Model, view: View, main: View) -> bool:
    """Whether it is worth scoring. Most versions and hidden texts only repeat the main one."""
    if view.added is None:
        return bool(view.text or view.markup.links)
    if view.markup.links and not {*map(host_of, view.markup.links)} <= {
        *map(host_of, main.markup.links)
    }:
        return True
    if len(view.added) >= _MANY_WORDS and 3 * view.novelty >= 1:
        return True
    return bool(view.added) and weight_of(" ".join(view.added), model) >= TELLING_WORDS
