"""What the dashboard and the users' page share: their headers, their look, and reading a form."""

import contextlib
from collections.abc import AsyncIterator
from importlib.resources import files

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from ..workbench import reports

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with no-referrer, a browser hides its Origin from us too
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_FORM_ROOM = 4096  # bytes of a form besides a message


def asset_routes(*names: str) -> list[Route]:
    return [*map(_asset, names)]


def _asset(name: str) -> Route:
    package = reports.__name__ if name == "style.css" else __package__  # one look for all
    content = files(package).joinpath("templates", name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(
            content, media_type="text/css" if name.endswith(".css") else "text/javascript"
        )

    return Route(f"/{name}", send)


@contextlib.asynccontextmanager
async def form_of(request: Request, most: int, too_large: str) -> AsyncIterator[FormData]:
    """The size is judged before a byte of the form is read."""
    length = request.headers.get("content-length")
    if length is None or "transfer-encoding" in request.headers:
        raise HTTPException(411, "The form did not state its length.")
    if int(length) > most + _FORM_ROOM:
        raise HTTPException(413, too_large)
    try:
        async with request.form(max_files=1, max_fields=3, max_part_size=int(length)) as form:
            yield form
    except ClientDisconnect:
        raise HTTPException(400, "The form was cut short.") from None


async def fields_of(request: Request) -> dict[str, str]:
    """Of a form that has only a few short ones."""
    async with form_of(request, 0, "That form is too long.") as form:
        return {name: str(value) for name, value in form.items()}
