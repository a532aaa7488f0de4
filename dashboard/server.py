"""The dashboard's server: routes, the gate before them, and the headers on every answer.

It writes no settings. Pages are made in threads, so that they hold up nothing else.
"""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from ..errors import MailsiftError
from ..pipeline import Pipeline
from . import check, entry, gate, incidents, lessons, pages, users
from .asgi import serve_application
from .asking import Page, Query, Values
from .web import HEADERS, asset_routes, fields_of, form_of

log = logging.getLogger(__name__)

_ASSETS = ("style.css", "dashboard.css", "slider.js")
_PUBLIC = {"/login", *(f"/{name}" for name in _ASSETS)}

Problems = Callable[[], list[str]]
CatchUp = Callable[[], Awaitable[None]]


async def serve_dashboard(
    sock: socket.socket,
    pipeline: Callable[[], Pipeline],
    catch_up: CatchUp,
    problems: Problems = list,
) -> None:
    """Serve on this bound socket until cancelled.

    `pipeline` gives the one in force, and `catch_up` hands it what the store has learned by now.
    """
    try:
        gate.load_token(pipeline().config.state_dir)
    except MailsiftError as error:
        log.error("%s", error)  # mail goes on, and each request tries again
    await serve_application(application(pipeline, catch_up, problems), sock, most_connections=100)


def application(
    pipeline: Callable[[], Pipeline], catch_up: CatchUp, problems: Problems
) -> Starlette:
    sessions = gate.Sessions()

    async def guarded(request: Request, answer: RequestResponseEndpoint) -> Response:
        request.state.pipeline, request.state.problems = pipeline(), problems
        request.state.sessions, request.state.catch_up = sessions, catch_up
        try:
            response = _stopped(request) or await answer(request)
        except HTTPException as error:
            response = PlainTextResponse(error.detail, error.status_code)
        response.headers.update(HEADERS)
        return response

    routes = [
        *(Route(path, _showing(page)) for path, page in pages.PAGES.items()),
        *asset_routes(*_ASSETS),
        Route("/users", _change_user, methods=["POST"]),
        *_numbered("/journal", entry.entry, entry.mark),
        *_numbered("/lessons", lessons.lesson, lessons.undo),
        *_numbered("/incidents", incidents.incident, incidents.act),
        Route("/check", _check, methods=["GET", "POST"]),
        Route("/login", _login, methods=["GET", "POST"]),
        Route("/logout", _logout, methods=["POST"]),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guarded)],
        exception_handlers=dict.fromkeys((HTTPException, MailsiftError), _trouble),
    )


def _stopped(request: Request) -> Response | None:
    config = request.state.pipeline.config
    gate.check_caller(request, config)
    try:
        token = request.state.token = gate.load_token(config.state_dir)
    except MailsiftError as error:
        raise HTTPException(503, str(error)) from None
    request.state.signed_in = request.state.sessions.holds(
        token, request.cookies.get(gate.COOKIE, "")
    )
    if request.state.signed_in or request.scope["path"] in _PUBLIC:
        return None
    query = request.scope["query_string"].decode("latin-1")
    return RedirectResponse(_sign_in_for(request.scope["path"] + f"?{query}" * bool(query)), 303)


def _sign_in_for(asked: str) -> str:
    onward = gate.local_address(asked)
    return "/login" if onward == "/" else f"/login?{urlencode({'next': onward})}"


def _html(request: Request, template: str, status: int = 200, **values: object) -> Response:
    frame = {"here": request.scope["path"], "signed_in": request.state.signed_in}
    frame["shared"] = bool(request.state.pipeline.config.store)
    if request.state.signed_in:
        frame |= {"in_force": request.state.pipeline, "problems": request.state.problems()}
    return HTMLResponse(pages.render(template, frame | values), status)


def _showing(page: Page) -> Callable[[Request], Response]:
    def show(request: Request) -> Response:
        values = page(request.state.pipeline, request.query_params)
        return _html(request, page.__name__, 200, **values)

    return show


def _trouble(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _html(request, "trouble", error.status_code, cause=error.detail, store=False)
    return _html(request, "trouble", 503, cause=str(error), store=True)


def _numbered(
    path: str,
    page: Callable[[Pipeline, int, Query], Values],
    act: Callable[[Pipeline, int, Query], str],
) -> list[Route]:
    """The page of one thing, and what takes its form and says where to go next."""

    def show(request: Request) -> Response:
        values = page(request.state.pipeline, request.path_params["number"], request.query_params)
        return _html(request, page.__name__, 200, **values)

    async def take(request: Request) -> Response:
        said = await fields_of(request)
        pipeline, number = request.state.pipeline, request.path_params["number"]
        onward = await asyncio.to_thread(act, pipeline, number, said)
        await request.state.catch_up()  # or the next page might judge without this lesson
        return RedirectResponse(onward, 303)

    path += "/{number:int}"
    return [Route(path, show), Route(path, take, methods=["POST"])]


async def _change_user(request: Request) -> Response:
    pipeline, said = request.state.pipeline, await fields_of(request)
    return RedirectResponse(await asyncio.to_thread(users.change, pipeline, said), 303)


async def _check(request: Request) -> Response:
    if request.method != "POST":
        return _html(request, "check", 200, **check.BLANK)
    async with form_of(request, check.MOST_CHECKED, check.TOO_LARGE) as form:
        file = form.get("file")
        raw = await file.read() if isinstance(file, UploadFile) else b""
        pasted, user = (str(form.get(name, "")) for name in ("message", "user"))
    values = await asyncio.to_thread(check.check, request.state.pipeline, raw, pasted, user)
    return _html(request, "check", 200, **values)


async def _login(request: Request) -> Response:
    onward = gate.local_address(request.query_params.get("next", ""))
    if request.method != "POST":
        return _html(request, "login", wrong=False, action=_sign_in_for(onward))
    given = (await fields_of(request)).get("token", "")
    if not gate.is_token(request.state.token, given):
        return _html(request, "login", 403, wrong=True, action=_sign_in_for(onward))
    response = RedirectResponse(onward, 303)
    response.set_cookie(
        gate.COOKIE,
        request.state.sessions.open(request.state.token),
        max_age=gate.SESSION,
        secure=request.headers["origin"].startswith("https:"),
        httponly=True,
        samesite="strict",
    )
    return response


async def _logout(request: Request) -> Response:
    request.state.sessions.end(request.state.token, request.cookies[gate.COOKIE])
    response = RedirectResponse("/login", 303)
    response.delete_cookie(gate.COOKIE, httponly=True, samesite="strict")
    return response
