"""A bounded store of values that expire. When it is full, the least recently used goes."""

import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._entries: OrderedDict[Hashable, tuple[T, float, int]] = OrderedDict()

    def get(self, key: Hashable) -> T | None:
        entry = self._entries.get(key)
        if entry is None or entry[1] <= time.monotonic():
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: Hashable, value: T, expires: float, size: int = 1) -> None:
        """Keep `value` until the monotonic time `expires`. It takes `size` of the capacity."""
        if key in self._entries:
            self._room += self._entries.pop(key)[2]
        self._entries[key] = (value, expires, size)
        self._room -= size
        while self._room < 0:
            self._room += self._entries.popitem(last=False)[1][2]
