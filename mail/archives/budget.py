"""How much work the archives of one message may take together.

Work is counted and not timed, so a message is listed alike on any machine. A unit is about a
nanosecond, and each price is near what hostile input costs.
"""


class Unlisted(Exception):
    """There may be names that were not seen."""


class Budget:
    def __init__(self, message_size: int) -> None:
        self.left = 500_000 + 110 * message_size

    def spend(self, units: int) -> None:
        if units > self.left:
            raise Unlisted
        self.left -= units
