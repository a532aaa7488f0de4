"""How much work one message's pages, links and views may take together.

Work is counted and not timed, so a message gets the same score on any machine. A unit is about a
microsecond.
"""

# A message has a unit for every two bytes up to 21 KB, and for every three beyond 100 KB.
_LEAST, MOST_FOR_SMALL, _SMALL = 2000, 12_500, 100_000

READING = 100  # besides its tags, at half a unit each
ELEMENT, NEW_ELEMENT = 1, 3  # the latter on top, if its start tag is unlike all before
TRIES_A_UNIT = 8  # of nested selectors
RULE, SELECTOR = 8, 3  # of a style sheet
LINK = 35  # that is unwrapped in a text, or weighed in a view
EVENT_LINE = 20  # of an invitation


class Allowance:
    def __init__(self, size: int) -> None:
        self.left = min(_LEAST + size // 2, MOST_FOR_SMALL) + max(size - _SMALL, 0) // 3
