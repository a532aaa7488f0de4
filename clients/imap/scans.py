"""Scores mail for the accounts' threads, within `limits.scan_time`.

Only the main thread can be interrupted by a signal, so it does the scoring and nothing else.
"""

import asyncio
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future

from ...mail.values import Verdict
from ...pacing import Pace
from ...pipeline import NO_ENVELOPE, Pipeline

_Request = tuple[Pipeline, bytes, bool, Future[Verdict]]


class Scans:
    def __init__(self) -> None:
        self._requests: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()

    def verdict(self, pipeline: Pipeline, raw: bytes, stored: bool = False) -> Verdict:
        """For other threads, during `serve`. Mail that is `stored` is judged without DNS."""
        answer = Future[Verdict]()
        self._requests.put((pipeline, raw, stored, answer))
        return answer.result()

    def serve(self, work: Callable[[], None]) -> None:
        """For the main thread. Lasts as long as `work` does, and raises what it raises."""
        outcome = Future[None]()

        def run() -> None:
            try:
                work()
                outcome.set_result(None)
            except BaseException as error:  # noqa: BLE001 (raised again below)
                outcome.set_exception(error)
            self._requests.put(None)

        threading.Thread(target=run, daemon=True).start()
        pace = Pace()
        with asyncio.Runner() as runner:
            for pipeline, raw, stored, answer in iter(self._requests.get, None):
                answer.set_result(runner.run(pipeline.scan(raw, NO_ENVELOPE, pace, not stored)))
        outcome.result()
