"""How much work the pages of one message may take, so that no mix of them adds up to much.

Work is counted and not timed, so a message gets the same score on any machine. A unit is about a
microsecond. Of 8,300 real messages with HTML, the costliest takes 17,000.
"""

LEAST = 20_000  # for a message of up to 100 KB
BYTES_A_UNIT = 5  # of a larger one

READING = 100  # besides its tags, at half a unit each
ELEMENT, NEW_ELEMENT = 1, 3  # the latter on top, if its start tag is unlike all before
RULE, SELECTOR = 8, 3  # of a style sheet


class Allowance:
    def __init__(self, size: int) -> None:
        self.left = max(LEAST, size // BYTES_A_UNIT)
