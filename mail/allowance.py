"""How much work one message's pages, links and views may take together.

Work is counted and not timed, so a message gets the same score on any machine. A unit is about a
microsecond. Real mail hardly ever takes it all.
"""

LEAST = 20_000  # for a message of up to 100 KB
BYTES_A_UNIT = 5  # of a larger one

READING = 100  # besides its tags, at half a unit each
ELEMENT, NEW_ELEMENT = 1, 3  # the latter on top, if its start tag is unlike all before
RULE, SELECTOR = 8, 3  # of a style sheet
LINK = 30  # that is unwrapped in a text, or weighed in a view


class Allowance:
    def __init__(self, size: int) -> None:
        self.left = max(LEAST, size // BYTES_A_UNIT)
