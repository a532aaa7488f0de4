"""How a reason names the lessons that it rests on: by their ids, at the end of its text.

The text is stored and shown everywhere already, and an id says nothing of who gave the lesson.
"""

import re
from collections.abc import Iterable

from ..mail.values import Reason

_MOST = 3
# In any other reason, such words may be a quotation from the message.
_CITING = ("LEARNED_SPAM", "LEARNED_HAM", "WAVE", "REPORTED", "REPORTED_DOMAIN")
_CITATION = re.compile(r" \(lessons? ([0-9]{1,18}(?:, [0-9]{1,18})*)\)\Z")


def citing(text: str, lessons: Iterable[int]) -> str:
    """The text, with the latest few of these."""
    if not (latest := sorted(lessons)[-_MOST:]):
        return text
    return f"{text} ({'lessons' if latest[1:] else 'lesson'} {', '.join(map(str, latest))})"


def cited_in(reason: Reason) -> tuple[str, list[int]]:
    """Its text without the lessons, and their ids. A reason of an older release names none."""
    if reason.name in _CITING and (found := _CITATION.search(reason.text)):
        return reason.text[: found.start()], [*map(int, found[1].split(","))]
    return reason.text, []
