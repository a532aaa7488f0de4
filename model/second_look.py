"""A second look, so that neither good words nor the form of a message can carry spam through.

The model reads the opening of one view, and the sender chooses what stands there. So each other
view, and the passage of each that is most like spam, is scored in its place, and the worst
counts. That can only raise a score, and no threshold has a say in it.
"""

import math
import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from ..features.body import split_words
from ..features.extract import MAX_TEXT, Reading, sample_from, without_gaps
from ..features.groups import vectorise
from ..features.links import find_links
from ..mail.allowance import LINK
from ..mail.content import Content, read_content
from ..mail.evidence import Evidence
from ..mail.mime import Message
from ..mail.replies import has_reply_marks, unquoted, without_prefixes, without_reply_fields
from ..mail.values import Reason, total_points
from ..mail.views import VERSION, other_views
from .passages import BLOCK, MAX_SEARCHED, Passage, weight_of, worst_passage
from .points import (
    BEYOND_ANY_TEXT,
    PASSAGE_HANDICAP,
    PASSAGE_LEAD,
    SURELY_SPAM,
    TELLING_WORDS,
    TEXT_BY_WORDS,
    VOUCHED_FOR,
)
from .scorer import Model

MAX_VIEWS = 12  # that are scored, besides the main one

_OF_THE_TEXT = ("TEXT", "WORDS", "PHRASES", "PUNCTUATION", "QUOTES_MAIL", "IS_REPLY")
# The good signs that no sender can make up.
_VOUCHING = ("KNOWN_SENDER_VERIFIED", "CLIENT_ALLOWLISTED", "VOUCHED")
_LINK = re.compile(r"https?://\S+")


class _Look(NamedTuple):
    """One more way to score the message: with `text` as the opening of the reading's content."""

    reading: Reading
    text: str
    handicap: float
    name: str
    meaning: str
    least: float = -math.inf  # the score below which it does not count


def second_look(
    model: Model,
    reading: Reading,
    evidence: Evidence | None,
    reasons: list[Reason],
    quote: bool,
    further: Sequence[Content] = (),
) -> list[Reason]:
    """What the worst view adds to the model's `reasons`. With `quote`, it is cited.

    `further` are views that the caller has read, such as the text and links of a PDF.
    """
    score = total_points(reasons)
    if score >= SURELY_SPAM:
        return []
    rest = total_points([each for each in reasons if each.name not in _OF_THE_TEXT])
    if rest < 0 and total_points([r for r in reasons if r.name in _VOUCHING]) <= VOUCHED_FOR:
        rest = -math.inf
    worst, found = score, []
    for look in _looks(model, reading, further, rest):
        sample = sample_from(look.reading, evidence, model.features, look.text)
        if "DISGUISED_WORD" in sample.signals:
            reading.message.allowance.left -= len(look.text)
        if (points := model.score(vectorise(sample)) - look.handicap) > max(worst, look.least):
            cited = " ".join(look.text.split())[:80] if quote else ""
            text = f"{look.meaning}: {cited}" if cited else look.meaning
            worst, found = points, [Reason(look.name, points - score, text)]
    return found


def _looks(
    model: Model, reading: Reading, further: Sequence[Content], rest: float
) -> Iterator[_Look]:
    """`rest` is the score apart from the text. It has no say in whether other views are read."""
    message, content, route = reading
    text_matters = rest >= BEYOND_ANY_TEXT
    if text_matters and any(page.goes_on for page in content.pages):
        content = read_content(message)
    others, complete = other_views(message, content)
    if reply := text_matters and has_reply_marks(message, content.subject, content.text):
        message = without_reply_fields(message, route.own_fields)
        content = replace(content, subject=without_prefixes(content.subject))
    if text_matters and model.features.body:
        yield from _of_main_view(model, Reading(message, content, route), reply, rest)

    views = {
        (view.text, *view.links, *(link for page in view.pages for link in page.links)): view
        for view in (*others, *further)
        if _says_more(model, view, content)
    }
    weighed = [
        (worst_passage(view.text, model.weights, model.features), view) for view in views.values()
    ]
    weighed.sort(key=lambda each: each[0].weight, reverse=True)
    if not (complete or weighed):
        unread = Reading(_past_limit(message), content, route)
        yield _Look(unread, _opening(content.text), 0.0, "OTHER_VIEW", "some views went unread")
    for passage, view in weighed[:MAX_VIEWS]:
        last = message.allowance.left <= 0
        if last or len(weighed) > MAX_VIEWS or not complete:
            message = _past_limit(message)
        links = find_links(view, view.text[:MAX_SEARCHED])
        message.allowance.left -= LINK * len(links)
        view = replace(view, subject=content.subject, attachments=content.attachments, links=links)
        yield from _of_other_view(Reading(message, view, route), passage)
        if last:
            return


def _past_limit(message: Message) -> Message:
    message = copy(message)
    message.exceeded = {*message.exceeded, "views"}
    return message


def _of_main_view(model: Model, reading: Reading, reply: bool, rest: float) -> Iterator[_Look]:
    """If it is a `reply`, the `reading` is without the marks of one."""
    content = reading.content
    long = len(content.text) >= 2 * BLOCK
    if not (long or reply):
        return
    passage = worst_passage(content.text, model.weights, model.features)
    if rest + max(0, TEXT_BY_WORDS * passage.weight) < 0:
        return
    if reply:
        links = find_links(content, content.text[:MAX_SEARCHED])
        reading = reading._replace(content=replace(content, links=links))
        meaning = "without the marks of a reply, which anyone can make up, it is more like spam"
        # A reply that is good mail even without its marks keeps what they earned.
        yield _Look(reading, _opening(content.text), 0.0, "NOT_AS_REPLY", meaning, least=0.0)
    if long and (reply or passage.lead >= PASSAGE_LEAD):
        meaning = "one passage is more like spam than the opening as a whole"
        text = unquoted(passage.text) if reply else passage.text
        yield _Look(reading, text, PASSAGE_HANDICAP, "PASSAGE", meaning)


def _of_other_view(reading: Reading, passage: Passage) -> Iterator[_Look]:
    view = reading.content
    meaning = f"{view.view} is more like spam than the main text"
    yield _Look(reading, _opening(view.text), 0.0, "OTHER_VIEW", meaning)
    if len(view.text) >= 2 * BLOCK and passage.weight > 0 and passage.lead >= PASSAGE_LEAD:
        yield _Look(reading, passage.text, PASSAGE_HANDICAP, "OTHER_VIEW", f"part of {meaning}")


def _opening(text: str) -> str:
    return unquoted(without_gaps(text[:MAX_SEARCHED])[: 2 * MAX_TEXT])[:MAX_TEXT] or " "


def _says_more(model: Model, view: Content, main: Content) -> bool:
    """Whether it is worth scoring. A plain version mostly repeats the page, with its links."""
    if view.pages or view.links:
        return True
    if view.view != VERSION or len(view.text) > MAX_SEARCHED:
        return bool(view.text)
    # Of a page that was not read to its end, only the opening can be compared.
    text = view.text[:MAX_TEXT] if any(page.goes_on for page in main.pages) else view.text
    words = set(split_words(_LINK.sub("", text).lower()))
    new = words.difference(split_words(main.text[:MAX_SEARCHED].lower()))
    if 3 * len(new) >= len(words):
        return bool(text)
    added = b" ".join(sorted(new)).decode()
    return weight_of(added, model.weights, model.features) >= TELLING_WORDS
