"""The page Check: what `mailsift check` says of a pasted message, or of those in a file."""

import contextlib
import re
import tempfile
from email import message_from_string
from itertools import islice
from pathlib import Path

from starlette.exceptions import HTTPException

from ..errors import MailsiftError
from ..learning.audiences import verdict_for
from ..mail.decoding import encode_text
from ..mail.values import LONGEST_USER, Envelope, Reason
from ..pipeline import Pipeline
from ..sources.messages import Sources
from ..store.database import StoreError
from .asking import Values, open_store
from .reasons import Told, told

MOST_CHECKED = 2 * 1024 * 1024  # bytes
MOST_MESSAGES = 20
TOO_LARGE = "A message may have up to 2 MB here. For a larger one, use: mailsift check"
BLANK: Values = {"results": [], "more": False, "empty": False, "damaged": False, "user": ""}

_CONTENT_TYPE = re.compile(r"^(content-type:.*(?:\n[ \t].*)*)", re.IGNORECASE | re.MULTILINE)


def check(pipeline: Pipeline, file: bytes, pasted: str, user: str) -> Values:
    """The file goes before the pasted text."""
    user = user.strip().removeprefix("<").removesuffix(">")
    if len(user) > LONGEST_USER or re.search(r"[\s,;\0]", user):
        raise HTTPException(400, "The recipient must be one address.")
    raw = file or _as_sent(pasted).lstrip()
    messages = _messages_in(raw) if raw else []
    envelope = Envelope(recipients=(user,) if user else ())
    examined = [pipeline.examine(each, envelope, True) for each in messages[:MOST_MESSAGES]]
    with open_store(pipeline) if user else contextlib.nullcontext() as store:
        results = [
            each and (each.reading.subject, verdict_for(user, each, pipeline, store, explain=True))
            for each in examined
        ]
    return {
        "results": results,
        "reasons": _told(pipeline, [each[1].reasons if each else () for each in results]),
        "more": len(messages) > MOST_MESSAGES,
        "empty": not raw,
        "damaged": not file and "\ufffd" in pasted,
        "user": user,
    }


def _told(pipeline: Pipeline, reasons: list[tuple[Reason, ...]]) -> list[list[Told]]:
    """Checking needs no store, so without one the reasons only lack their links."""
    if pipeline.learned.taught:
        with contextlib.suppress(StoreError), open_store(pipeline) as store:
            return [told(store, each) for each in reasons]
    return [told(None, each) for each in reasons]


def _as_sent(text: str) -> bytes:
    """A browser sends characters, so each part goes back into the charset that it names."""
    top, *rest = _CONTENT_TYPE.split(text.lstrip("\ufeff"))
    fields, parts = rest[::2], rest[1::2]
    charsets = [message_from_string(field[:1000]).get_content_charset("") for field in fields]
    pieces = [top, *map(str.__add__, fields, parts)]
    return b"".join(map(encode_text, pieces, [next(iter(charsets), ""), *charsets]))


def _messages_in(raw: bytes) -> list[bytes]:
    """One more than is checked, if there is one."""
    with tempfile.TemporaryDirectory() as folder, Sources() as sources:
        path = Path(folder, "message")
        path.write_bytes(raw)
        try:
            messages = []
            for _, message in islice(sources.each((str(path),)), MOST_MESSAGES + 1):
                if len(message) > MOST_CHECKED:
                    raise HTTPException(413, TOO_LARGE)
                messages.append(message)
        except MailsiftError as error:
            cause = str(error).replace(f"{path}: ", "").replace(str(path), "message")
            raise HTTPException(400, f"That cannot be checked: {cause}") from None
    return messages
