"""`/metrics` for Prometheus and `/health`, served by the supervisor to the clients in `allow`."""

import asyncio
import itertools
import socket
from collections.abc import Callable, Iterator, Mapping
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from ..config.settings import Config
from ..dashboard.asgi import serve_application
from ..milter.access import is_allowed
from ..store.incidents import Kind
from .control import TIMEOUT, Status
from .counts import EDGES, LIMITS, REASONS, STAGES, VERDICTS, Counts, Key
from .listeners import ENTRANCES, SERVERS

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _BriefConnection(H11Protocol):
    """uvicorn would wait for ever for a first request, and the supervisor's files would run out."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        asyncio.get_running_loop().call_later(TIMEOUT, transport.abort)


class MetricsServer(Collector):
    def __init__(
        self, status: Callable[[], Status], counts: Counts, config: Callable[[], Config]
    ) -> None:
        self._status = status
        self._counts = counts
        self._config = config

    async def serve(self, sock: socket.socket) -> None:
        """Serve on this bound socket until cancelled."""
        pages = Starlette(
            routes=[Route("/metrics", self._metrics), Route("/health", self._health)],
            exception_handlers={
                404: lambda *_: _page("try /metrics or /health\n", 404),
                405: lambda *_: _page("use GET\n", 501),
            },
        )
        pages.router.redirect_slashes = False
        # A Unix socket has no address; its file's permissions say who may connect.
        local = sock.family == socket.AF_UNIX

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            peer = scope["client"]
            if local or (peer and is_allowed(peer[0], self._config().allow)):
                await pages(scope, receive, send)
            else:
                await _page("this address is not in `allow`\n", 403)(scope, receive, send)

        await serve_application(guarded, sock, _BriefConnection)

    def collect(self) -> Iterator[Metric]:
        status, totals = self._status(), self._counts.totals()
        messages = CounterMetricFamily(
            "mailsift_messages", "Messages judged.", labels=["entrance", "verdict"]
        )
        for key in itertools.product(ENTRANCES, VERDICTS):
            messages.add_metric(key, totals[key])
        yield messages
        refusals = CounterMetricFamily(
            "mailsift_refusals", "Mail or clients over a limit.", labels=["entrance", "limit"]
        )
        for key in itertools.product(SERVERS, LIMITS):
            refusals.add_metric(key, totals[key])
        yield refusals
        for limit, meaning in (("connections", "Clients."), ("buffered_bytes", "Bytes held.")):
            yield GaugeMetricFamily(f"mailsift_{limit}", meaning, totals["in use", limit])
        unscanned = {reason: totals["unscanned", reason] for reason in REASONS}
        yield _counter("mailsift_unscanned", "Messages without a score.", "reason", unscanned)
        yield _counter("mailsift_outgoing", "Our users' own messages.", "verdict", status.outgoing)
        yield _counter("mailsift_reloads", "Changes taken up or refused.", "result", status.reloads)
        yield CounterMetricFamily(
            "mailsift_worker_restarts", "Workers replaced.", status.worker_restarts
        )
        scores = HistogramMetricFamily("mailsift_score", "Scores of messages.", labels=[])
        scores.add_metric([], _buckets(totals, "points"), totals["points", "sum"])
        yield scores
        times = HistogramMetricFamily("mailsift_stage_seconds", "Time per stage.", labels=["stage"])
        for stage in (*STAGES, "total"):
            times.add_metric([stage], _buckets(totals, stage), totals[stage, "sum"])
        yield times
        yield GaugeMetricFamily("mailsift_workers", "Workers serving.", len(status.workers))
        yield GaugeMetricFamily("mailsift_threshold", "The threshold in force.", status.threshold)
        lessons = GaugeMetricFamily("mailsift_lessons", "Lessons in force.", labels=["class"])
        for kind, count in status.lessons.items():
            lessons.add_metric([kind], count)
        yield lessons
        events = GaugeMetricFamily("mailsift_incidents", "Of the last day.", labels=["kind"])
        for kind in get_args(Kind):
            events.add_metric([kind], sum(each.kind == kind for each in status.incidents))
        yield events
        moved = sum(each.moved for each in status.incidents)
        yield GaugeMetricFamily("mailsift_recalled", "Copies that those moved to Junk.", moved)
        dns = GaugeMetricFamily("mailsift_dns_up", "Whether it answers.", labels=["source"])
        for source, healthy in status.dns.items():
            dns.add_metric([source], healthy)
        yield dns

    # Coroutines, so that Starlette reads the supervisor's state in its loop and not in a thread.
    async def _metrics(self, _: Request) -> Response:
        return _page(generate_latest(self))

    async def _health(self, _: Request) -> Response:
        return _page("ok\n") if self._status().workers else _page("no worker is serving\n", 503)


def _page(body: str | bytes, status: int = 200) -> Response:
    return PlainTextResponse(body, status, {"Connection": "close"}, _CONTENT_TYPE)


def _counter(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _buckets(totals: dict[Key, float], name: str) -> list[tuple[str, float]]:
    edges = [*map(str, EDGES[name]), "+Inf"]
    counts = itertools.accumulate(totals[name, bucket] for bucket in range(len(edges)))
    return list(zip(edges, counts, strict=True))
