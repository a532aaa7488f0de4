"""Hands mailsift's own mail to the site's mail server."""

import contextlib
import re
import smtplib
from collections.abc import Callable, Iterator

from .config.settings import Config, parse_address
from .errors import MailsiftError

SECONDS = 30.0
_ADDRESS = re.compile(r"[\w!#$%&'*+/=?^`{|}~.-]+@[\w-]+(?:\.[\w-]+)*")


class RefusedError(MailsiftError):
    """The server will not take this one message. It may take others."""


class DeferredError(MailsiftError):
    """The server has not taken this message, and may do so later."""


def is_address(text: str) -> bool:
    """Whether we can write to it. A catch-all takes any text for a recipient."""
    return text.isprintable() and len(text) <= 254 and bool(_ADDRESS.fullmatch(text))


def sender_for(config: Config, recipient: str) -> str:
    return config.sending.sender or f"postmaster@{recipient.rpartition('@')[2]}"


@contextlib.contextmanager
def sending(config: Config) -> Iterator[Callable[[str, bytes], None]]:
    """A function that sends a message to a recipient. Its envelope has no sender to bounce to."""
    address = parse_address(config.sending.relay)
    assert isinstance(address, tuple)

    def send(recipient: str, raw: bytes) -> None:
        text: str | bytes
        try:
            client.sendmail("", [recipient], raw, [] if recipient.isascii() else ["SMTPUTF8"])
            return
        except smtplib.SMTPRecipientsRefused as error:
            code, text = error.recipients[recipient]
        except smtplib.SMTPResponseException as error:
            code, text = error.smtp_code, error.smtp_error
        except smtplib.SMTPNotSupportedError:
            code, text = 500, b"the server takes only ASCII addresses"
        said = text if isinstance(text, str) else text.decode(errors="replace")
        raise (RefusedError if code >= 500 else DeferredError)(f"{recipient}: {code} {said}")

    try:
        with smtplib.SMTP(*address, "localhost", SECONDS) as client:
            yield send
    except OSError as error:  # which smtplib's own errors are too
        cause = error.strerror or str(error)
        raise MailsiftError(f"sending.relay {config.sending.relay}: {cause}") from None
