"""The host that the Thunderbird add-on talks to, by native messaging.

A frame is a 32-bit length in the machine's byte order, then that much JSON. A request is
`{"action": "check" | "spam" | "ham", "mail": BASE64}`. Each gets one reply, in order; whatever
goes wrong, the reply is `{"error": TEXT}` and the host carries on.
"""

import contextlib
import logging
import struct
from collections import deque
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec

from ..config.settings import Config
from ..errors import MailsiftError
from ..learning.follower import Follower
from ..learning.teacher import Teacher
from ..learning.traffic import Traffic
from ..mail.old_verdicts import OURS, read_marks
from ..mail.printable import printable
from ..mail.reading import Reading
from ..model.file import load_model
from ..model.scorer import Model
from ..pipeline import Pipeline, open_model
from ..reloading import Reloader
from ..store.database import Store, StoreError
from ..store.labels import label_of
from ..store.serialise import checksum_of, message_key

log = logging.getLogger(__name__)

MOST_REQUEST = 24 * 1024 * 1024  # bytes; the add-on sends the first 16 MiB of a message
# These two keep a reply far below the 1 MB at which Thunderbird hangs up.
MOST_REASONS = 8
MOST_TEXT = 300
_LENGTH = struct.Struct("=I")

Reply = dict[str, object]


class Request(msgspec.Struct):
    action: Literal["check", "spam", "ham"]
    mail: bytes


class Host:
    """Answers with the settings, model and lessons that are on disk at that moment."""

    def __init__(self, config_file: Path | None, model_file: Path | None) -> None:
        self._config_file, self._model_file = config_file, model_file
        self._reloader: Reloader | None = None
        self._counted: deque[str] = deque(maxlen=2000)

    def answer(self, request: Request) -> Reply:
        pipeline = self.pipeline()
        with Store(pipeline.config.store_place) as store:
            if request.action == "check":
                traffic = Traffic()
                pipeline = pipeline.heard_by(traffic.note)
                Follower().follow(pipeline, store, only=())
                reply = _check(pipeline, store, request.mail)
                # A message that is opened again and again must not pass for common mail.
                if (checksum := checksum_of(request.mail)) not in self._counted:
                    self._counted.append(checksum)
                    with contextlib.suppress(StoreError):  # a full disk must not cost the verdict
                        traffic.save(store)
                return reply
            teacher = Teacher(store, pipeline)
            return teacher.teach(
                request.mail, request.action == "spam", "", "thunderbird"
            )._asdict()

    def pipeline(self) -> Pipeline:
        """Raises until the files have once been good, so that the add-on can show the fault."""
        if self._reloader is None:
            self._reloader = Reloader(self._config_file, self._model_file, _warn, self._first_model)
        return self._reloader.current()

    def _first_model(self, config: Config) -> Model:
        """The starter model stands in for a missing default, never for a file that was named."""
        return load_model(self._model_file) if self._model_file else open_model(config)


def _warn(problem: str) -> None:
    log.warning("%s", printable(problem))


def _server_verdict(reading: Reading) -> bool | None:
    """What a mailsift on the mail server said, if it stands where no sender can have put it."""
    message, route = reading.message, reading.route
    status = message.first.get("x-spam-status", "")
    ours = message.fields[: route.own_fields] if route.relay else []
    if ("x-spam-status", status) not in ours or "unscanned" in status:
        return None
    return read_marks(message).get(OURS)


def _check(pipeline: Pipeline, store: Store, raw: bytes) -> Reply:
    """The user's lesson on this very message counts most, then the server's tag, then our score."""
    examined = pipeline.examine(raw, explain=True)
    if examined is None:
        raise MailsiftError("this message could not be scored")
    verdict, reading = examined.verdict, examined.reading
    if (taught := label_of(store, "", message_key(reading.message))) is not None:
        spam, by = taught, ", as you taught. Score"
    elif (tagged := _server_verdict(reading)) is not None:
        spam, by = tagged, ", says your mail server. On this computer: score"
    else:
        spam, by = verdict.spam, ". Score"
    label = "Spam" if spam else "Not spam"
    rows = [(reason.points, reason.text) for reason in verdict.reasons[:MOST_REASONS]]
    if rest := verdict.reasons[MOST_REASONS:]:
        rows.append((sum(reason.points for reason in rest), "the other reasons together"))
    return {
        "spam": spam,
        "score": verdict.score,
        "label": label,
        "summary": f"{label}{by} {verdict.score:.1f}, threshold {verdict.threshold:.1f}",
        "reasons": [(f"{points:+.1f}", printable(text)[:MOST_TEXT]) for points, text in rows],
    }


def serve(host: Host, requests: BinaryIO, replies: BinaryIO) -> None:
    """Answer until the input ends."""
    while len(head := requests.read(_LENGTH.size)) == _LENGTH.size:
        (size,) = _LENGTH.unpack(head)
        if size > MOST_REQUEST:
            while size and (skipped := requests.read(min(size, 1 << 16))):
                size -= len(skipped)
            reply = _error(f"a request may have at most {MOST_REQUEST} bytes")
        else:
            reply = _reply(host, requests.read(size))
        data = msgspec.json.encode(reply)
        replies.write(_LENGTH.pack(len(data)) + data)
        replies.flush()


def _reply(host: Host, frame: bytes) -> Reply:
    try:
        return host.answer(msgspec.json.decode(frame, type=Request))
    except msgspec.DecodeError as error:
        return _error(f"bad request: {error}")
    except MailsiftError as error:
        return _error(str(error))
    except Exception as error:
        log.exception("a request failed")
        return _error(f"the request failed: {error!r}")


def _error(cause: str) -> Reply:
    return {"error": f"mailsift: {printable(cause)[:MOST_TEXT]}"}
