"""The daemon's log: one line per event, whatever text the mail brought."""

import json
import logging
import logging.handlers
import os
import sys
from pathlib import Path
from typing import Any

from ..mail.printable import printable
from ..mail.values import Envelope, Verdict

log = logging.getLogger(__name__)

_SYSLOG_PRIORITY = {logging.INFO: 6, logging.WARNING: 4}  # anything worse is 3, "err"


class _OneLine(logging.Formatter):
    as_json = False

    def __init__(self, journal: bool) -> None:
        super().__init__(datefmt="%Y-%m-%dT%H:%M:%S%z")
        self._journal = journal

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        if self.as_json:
            stamp = self.formatTime(record, self.datefmt)
            fields = getattr(record, "fields", None) or {"message": text}
            text = json.dumps({"time": stamp, "level": record.levelname.lower(), **fields})
        else:
            text = printable(text)
        if self._journal:  # it stamps the time itself, and reads this prefix: sd-daemon(3)
            return f"<{_SYSLOG_PRIORITY.get(record.levelno, 3)}>{text}"
        if self.as_json:
            return text
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        return f"{self.formatTime(record, self.datefmt)} {level}{text}"


def start_logging(file: Path | None) -> None:
    """Log to standard error, or to a file, which is opened anew after logrotate moved it."""
    handler: logging.Handler = logging.StreamHandler()
    if file is not None:
        handler = logging.handlers.WatchedFileHandler(file, encoding="utf-8")
    handler.setFormatter(_OneLine(journal=file is None and _stderr_is_the_journal()))
    # No line shows these, and finding them costs more than the rest of a record.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("mailsift").setLevel(logging.INFO)


def set_format(name: str) -> None:
    _OneLine.as_json = name == "json"


def log_verdict(
    entrance: str, verdict: Verdict, envelope: Envelope, size: int, seconds: float
) -> None:
    fields: dict[str, Any] = {"verdict": verdict.outcome}
    if verdict.unscanned:
        fields["reason"] = verdict.unscanned
    else:
        fields["score"] = round(float(verdict.score), 1)
        fields["required"] = round(float(verdict.threshold), 1)
        fields["tests"] = ",".join(reason.name for reason in verdict.reasons[:3])
    texts = {
        "queue_id": envelope.queue_id,
        "client": envelope.client_address,
        "from": envelope.sender,
        "to": envelope.recipients[0] if envelope.recipients else None,
    }
    for key, text in texts.items():
        if _OneLine.as_json:
            fields[key] = text and text[:256]
        else:
            fields[key] = f"<{_word(text, '')}>" if key in ("from", "to") else _word(text)
    fields |= {"nrcpt": len(envelope.recipients), "size": size, "ms": round(seconds * 1000, 1)}
    fields["entrance"] = entrance
    line = " ".join([f"{key}={value}" for key, value in fields.items()])
    log.log(logging.WARNING if verdict.unscanned else logging.INFO, line, extra={"fields": fields})


def _word(text: str | None, unknown: str = "-") -> str:
    """A client's text with no space in it, so that it cannot pose as another field."""
    return text[:256].replace(" ", "\\x20") if text else unknown


def _stderr_is_the_journal() -> bool:
    status = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"
