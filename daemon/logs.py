"""The daemon's log: one line per event, whatever text the mail brought."""

import logging
import logging.handlers
import os
import sys
from pathlib import Path

from ..mail.printable import printable
from ..mail.values import Envelope, Verdict

log = logging.getLogger(__name__)

_SYSLOG_PRIORITY = {logging.INFO: 6, logging.WARNING: 4}  # anything worse is 3, "err"


class _OneLine(logging.Formatter):
    def __init__(self, journal: bool) -> None:
        super().__init__(datefmt="%Y-%m-%dT%H:%M:%S%z")
        self._journal = journal

    def format(self, record: logging.LogRecord) -> str:
        text = printable(super().format(record))
        if self._journal:  # it stamps the time itself, and reads this prefix: sd-daemon(3)
            return f"<{_SYSLOG_PRIORITY.get(record.levelno, 3)}>{text}"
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


def log_verdict(verdict: Verdict, envelope: Envelope, size: int, seconds: float) -> None:
    if verdict.unscanned:
        level, outcome = logging.WARNING, f"verdict=unscanned reason={verdict.unscanned}"
    else:
        level = logging.INFO
        outcome = (
            f"verdict={'spam' if verdict.spam else 'ham'} score={verdict.score:.1f}"
            f" required={verdict.threshold:.1f}"
            f" tests={','.join(reason.name for reason in verdict.reasons[:3])}"
        )
    recipient = envelope.recipients[0] if envelope.recipients else None
    log.log(
        level,
        f"{outcome} queue_id={_word(envelope.queue_id)} client={_word(envelope.client_address)}"
        f" from=<{_word(envelope.sender, '')}> to=<{_word(recipient, '')}>"
        f" nrcpt={len(envelope.recipients)} size={size} ms={seconds * 1000:.1f}",
    )


def _word(text: str | None, unknown: str = "-") -> str:
    """A client's text with no space in it, so that it cannot pose as another field."""
    return text[:256].replace(" ", "\\x20") if text else unknown


def _stderr_is_the_journal() -> bool:
    status = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"
