"""Draws a bounded sample of the mail that is given to `train`, to be kept for retraining."""

import random
from collections.abc import Iterable, Iterator

from ..mail.mime import Message
from ..mail.route import as_queued
from ..mail.sender import from_mailbox
from ..mail.values import Example
from ..store.samples import MOST_OF_A_CLASS, Packed
from ..store.serialise import address_of, message_key, pack


def key_of_example(example: Example) -> str:
    return message_key(Message(as_queued(example.raw)))


def packed(example: Example, number: int, mark: str = "") -> Packed:
    message, (_, raw, spam, category, *_) = Message(as_queued(example.raw)), example
    key, address = message_key(message), address_of(from_mailbox(message))
    return Packed(number, key, spam, category, pack(raw), mark, example.owner, address)


class Sampler:
    """Every message of a class has the same chance, so the sample spreads over the whole time."""

    def __init__(self, most: int = MOST_OF_A_CLASS) -> None:
        self._most = most
        self._reservoirs: dict[bool, list[Packed]] = {False: [], True: []}

    def watch(self, examples: Iterable[Example]) -> Iterator[Example]:
        """Pass the mail on, and keep some of it (reservoir sampling)."""
        chance, seen = random.Random(0), {False: 0, True: 0}
        for number, example in enumerate(examples):
            seen[example.spam] += 1
            count = seen[example.spam]
            place = count - 1 if count <= self._most else chance.randrange(count)
            if place < self._most:
                self._reservoirs[example.spam][place : place + 1] = [packed(example, number)]
            yield example

    def drawn(self) -> list[Packed]:
        """Of one person's copies of a message, only the later."""
        rows = sorted(self._reservoirs[False] + self._reservoirs[True])
        return [*{(row.key, row.owner): row for row in rows}.values()]
