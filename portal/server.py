"""The users' own page. It may face the internet, and has none of the admin's routes.

There is no session: each request has its link's token. A GET changes nothing. Every address is
relative, so the page works below any path of a reverse proxy.
"""

import asyncio
import logging
import socket
from collections.abc import Callable
from urllib.parse import urlencode, urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from ..dashboard.asgi import serve_application
from ..dashboard.asking import Values, open_store
from ..dashboard.web import HEADERS, asset_routes, fields_of
from ..errors import MailsiftError
from ..pipeline import Pipeline
from ..store import lessons, people
from ..store.database import Store
from ..store.secret import secret_of
from . import actions
from .items import item_of
from .links import user_in
from .new_links import NewLinks
from .rendering import render
from .words import Languages, Words

log = logging.getLogger(__name__)

_HEADERS = HEADERS | {"Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex"}
_SHOWN = 50  # messages at a time


async def serve_portal(sock: socket.socket, pipeline: Callable[[], Pipeline]) -> None:
    """Serve on this bound socket until cancelled."""
    await serve_application(application(pipeline), sock, most_connections=100)


def application(pipeline: Callable[[], Pipeline]) -> Starlette:
    new_links = NewLinks(lambda: pipeline().config)

    async def framed(request: Request, answer: RequestResponseEndpoint) -> Response:
        request.state.pipeline, request.state.new_links = pipeline(), new_links
        portal = request.state.pipeline.config.portal
        # A proxy may or may not take the path of `portal.url` off.
        below = urlsplit((portal and portal.url) or "").path.rstrip("/")
        request.scope["path"] = request.scope["path"].removeprefix(below) or "/"
        response = await answer(request)
        response.headers.update(_HEADERS)
        return response

    return Starlette(
        routes=[
            Route("/", _page, methods=["GET", "POST"]),
            *asset_routes("style.css", "dashboard.css"),
        ],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=framed)],
        exception_handlers={MailsiftError: _trouble},
    )


def _trouble(request: Request, error: Exception) -> Response:
    """The cause is for the admin's log, and not for whoever asked."""
    log.warning("the users' page: %s", error)
    return PlainTextResponse("This page is not available just now. Please try again later.", 503)


async def _page(request: Request) -> Response:
    form = await fields_of(request) if request.method == "POST" else None
    return await asyncio.to_thread(_answer, request, form)


def _answer(request: Request, form: dict[str, str] | None) -> Response:
    pipeline, query = request.state.pipeline, request.query_params
    languages, token = Languages(pipeline.config), query.get("t", "")
    wish = request.headers.get("accept-language", "")[:200]
    with open_store(pipeline) as store:
        if (user := user_in(secret_of(store), token)) is None:
            return _door(request, languages.first_of(wish), bool(token), form)
        view = {name: query[name] for name in ("t", "show", "m", "page") if name in query}
        if form is not None:
            done = actions.act(store, pipeline, user, form, [*languages.all])
            return RedirectResponse(f"?{urlencode(view | {'done': done})}", 303)
        choices = people.choices_of(store, user)
        values = _values(store, user, view) | {
            "say": languages.first_of(choices.language, wish),
            "languages": languages.all,
            "digest": choices.digest or pipeline.config.digest.every,
            "done": query.get("done") if query.get("done") in actions.OUTCOMES else None,
            "can_move": pipeline.config.recall is not None,
        }
    return HTMLResponse(render("page.html", **values))


def _door(request: Request, words: Words, had_token: bool, form: dict[str, str] | None) -> Response:
    asked = form is not None and "address" in form
    if form is not None and asked:
        request.state.new_links.ask(form["address"], words)
    page = render("door.html", say=words, refused=had_token and not asked, asked=asked)
    return HTMLResponse(page, 403 if had_token and not asked else 200)


def _values(store: Store, user: str, view: dict[str, str]) -> Values:
    mail, own = actions.recent_mail(store, user), lessons.of_owner(store, user)
    show = "all" if view.get("show") == "all" else "junk"
    chosen = [each for each in mail if str(each["id"]) == view.get("m")]
    listed = [
        each
        for each in mail
        if show == "all" or each["verdict"] == "spam" or each["outcome"] == "recalled"
    ]
    if not (number := view.get("page", "0")).isdecimal() or len(number) > 6:
        raise HTTPException(400)
    first = int(number) * _SHOWN
    return {
        "user": user,
        "token": view["t"],
        "show": show,
        "chosen": [item_of(each) for each in chosen[:1]],
        "items": [item_of(each) for each in listed[first : first + _SHOWN] if each not in chosen],
        "older": int(number) + 1 if len(listed) > first + _SHOWN else None,
        "rescued": {each["key"]: each["source"] == "dashboard" for each in own if not each["spam"]},
        "lessons": own[:_SHOWN],
        "entries": people.entries_of(store, user),
        "frequencies": people.FREQUENCIES,
    }
