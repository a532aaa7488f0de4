"""Keeps one message from holding up others on an event loop that they share.

A scan is a few steps, each bounded by the limits of scanning. As a rule they run on the loop at
once. After a long step the loop serves its clients for a while, and scans take turns. Heavy work
has one lane beside the loop: the steps of a large message, and the opening of documents.

Wherever scans wait, the one that has done least work goes first. One that is still waiting at its
deadline raises `Overloaded`. So load can delay a verdict, but never change one.
"""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from heapq import heappop, heappush
from itertools import count
from time import monotonic, thread_time
from typing import NoReturn, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

LARGE_BYTES = 256 * 1024
LONG_TURN, LONGEST_TURN = 0.002, 0.005  # seconds of CPU: the loop then rests; the scan then waits
REST = 0.25  # of a long turn. Clients need it to connect and to send.
DELAY = 100  # a second of work puts a scan so many seconds back in a queue, so none starves
# Until a message has been read, its size stands in for its work. Small ones are all alike.
_SECONDS_A_BYTE, _SMALL_BYTES = 2e-7, 8 * 1024
# The loop waits this long for the interpreter after each system call. Python's own 5 ms add up.
_SWITCH_SECONDS = 0.0001

_chores = ThreadPoolExecutor(1, "chores")  # a thread starts only when it is used


class Overloaded(Exception):
    """Other mail has kept this scan waiting past its deadline."""


class Stuck(BaseException):
    """The scan has computed for the whole time. No handler of mere faults may swallow that."""


async def aside(slow: bool, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call it, and if it is `slow` in a thread that no scan holds up. For tagging and hashing."""
    if slow:
        return await asyncio.wrap_future(_chores.submit(function, *args, **kwargs))
    return function(*args, **kwargs)


class _Queue:
    def __init__(self) -> None:
        self.busy = False
        self._waiting: list[tuple[float, int, asyncio.Future[bool]]] = []
        self._numbers = count()

    def join(self, due: float, deadline: float) -> asyncio.Future[bool]:
        """The result says whether its turn has come in time."""
        loop = asyncio.get_running_loop()
        called: asyncio.Future[bool] = loop.create_future()
        heappush(self._waiting, (due, next(self._numbers), called))

        def expire() -> None:
            if not called.done():
                called.set_result(False)

        timer = loop.call_later(deadline - monotonic(), expire)
        called.add_done_callback(lambda _: timer.cancel())
        return called

    def call_next(self) -> None:
        while self._waiting and self._waiting[0][-1].done():
            heappop(self._waiting)
        self.busy = bool(self._waiting)
        if self.busy:
            heappop(self._waiting)[-1].set_result(True)


class Pace:
    """Runs the scans of a process. It owns SIGVTALRM, so only the main thread can make one."""

    def __init__(self) -> None:
        self.turns, self.lane = _Queue(), _Queue()
        self.thread = ThreadPoolExecutor(1, "lane")
        self.last: Work | None = None  # that ran on the loop
        self.turn = 0.0  # seconds for which it has had the loop
        signal.signal(signal.SIGVTALRM, _interrupt)
        sys.setswitchinterval(_SWITCH_SECONDS)

    def end_turn(self) -> None:
        loop, turn = asyncio.get_running_loop(), self.turn
        self.last, self.turn = None, 0.0
        if turn > LONG_TURN:
            loop.call_later(max(REST * turn, 0.001), self.end_turn)
        else:
            self.turns.call_next()
            if self.turns.busy:
                loop.call_soon(self.end_turn)


def _interrupt(*_: object) -> NoReturn:
    raise Stuck


class Work:
    """One scan whose steps run at once, without ever giving way."""

    async def step(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return function(*args, **kwargs)


class PacedWork(Work):
    """One scan among others, of a message of `size` bytes, which may wait for so many seconds."""

    def __init__(self, pace: Pace, size: int, seconds: float) -> None:
        self._pace, self._size, self._seconds = pace, size, seconds
        self._arrived, self._done = monotonic(), 0.0
        self._computed = 0.0  # on the loop. Unlike time in the lane, no other mail adds to it.

    async def step(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        pace = self._pace
        if self._size > LARGE_BYTES:
            loop, call = asyncio.get_running_loop(), partial(function, *args, **kwargs)
            return await self.in_lane(partial(loop.run_in_executor, pace.thread, call))
        if self._computed > self._seconds:  # so it would miss its deadline by its own fault
            raise Stuck
        if pace.last is not self or pace.turn > LONGEST_TURN:
            if pace.turns.busy and not await self._join(pace.turns):
                raise Overloaded
            pace.last, pace.turn = self, 0.0
        began = thread_time()
        signal.setitimer(signal.ITIMER_VIRTUAL, self._seconds)
        try:
            return function(*args, **kwargs)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            self._done += (spent := thread_time() - began)
            self._computed += spent
            pace.turn += spent
            if pace.turn > LONG_TURN and not pace.turns.busy:
                pace.turns.busy = True
                asyncio.get_running_loop().call_soon(pace.end_turn)

    async def in_lane(self, heavy: Callable[[], Awaitable[T]]) -> T:
        lane = self._pace.lane
        called = self._join(lane)
        if not lane.busy:
            lane.call_next()
        try:
            if not await called:
                raise Overloaded
            began = monotonic()
            result = await heavy()
            self._done += monotonic() - began
            return result
        finally:
            if called.done() and not called.cancelled() and called.result():
                lane.call_next()

    def _join(self, queue: _Queue) -> asyncio.Future[bool]:
        work = self._done or max(self._size, _SMALL_BYTES) * _SECONDS_A_BYTE
        return queue.join(self._arrived + DELAY * work, self._arrived + self._seconds)
