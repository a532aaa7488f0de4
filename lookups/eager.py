"""Run a coroutine at once, and pay for a task only if it has to wait.

With warm caches no check waits, and a dozen tasks would cost more than the checks do. This is
Python 3.12's eager task start, for 3.11. Up to its first wait the coroutine runs in the caller's
task, so it must not use `asyncio.timeout` or `asyncio.wait_for`.
"""

import asyncio
import types
from collections.abc import Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")


def _claim(awaited: Any, on_its_way: bool) -> None:
    # asyncio marks a future on its way from `await` to a task, and meanwhile nobody else may
    # await it. Ours is held up until the task starts, so the mark is lifted for that time.
    if awaited is not None:
        awaited._asyncio_future_blocking = on_its_way


@types.coroutine
def _relay(work: Coroutine[Any, Any, T], awaited: Any) -> Generator[Any, None, T]:
    try:
        while True:
            try:
                yield awaited
            except BaseException as error:  # noqa: BLE001 - passed on, as `await` would
                awaited = work.throw(error)
            else:
                awaited = work.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result


async def _resume(work: Coroutine[Any, Any, T], awaited: Any) -> T:
    _claim(awaited, True)
    return await _relay(work, awaited)


def start(work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
    """The future of `work`, which is already done unless it had to wait."""
    loop = asyncio.get_running_loop()
    try:
        awaited = work.send(None)
    except StopIteration as stop:
        done: asyncio.Future[T] = loop.create_future()
        done.set_result(stop.value)
        return done
    _claim(awaited, False)
    return loop.create_task(_resume(work, awaited))
