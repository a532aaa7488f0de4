"""Hands mailsift's own mail to the site's mail server."""

import contextlib
import smtplib
from collections.abc import Callable, Iterator

from ..config.settings import Config, parse_address
from ..errors import MailsiftError

SECONDS = 30.0


class RefusedError(MailsiftError):
    """The server will not take this one message. It may take others."""


def sender_for(config: Config, recipient: str) -> str:
    return config.sending.sender or f"postmaster@{recipient.rpartition('@')[2]}"


@contextlib.contextmanager
def sending(config: Config) -> Iterator[Callable[[str, bytes], None]]:
    """A function that sends a message to a recipient. Its envelope has no sender to bounce to."""
    address = parse_address(config.sending.relay)
    assert isinstance(address, tuple)

    def send(recipient: str, raw: bytes) -> None:
        try:
            client.sendmail("", [recipient], raw, [] if recipient.isascii() else ["SMTPUTF8"])
        except smtplib.SMTPRecipientsRefused as error:
            code, text = error.recipients[recipient]
            if code < 500:
                raise smtplib.SMTPResponseException(code, text) from None
            raise RefusedError(f"{recipient}: {code} {text.decode(errors='replace')}") from None

    try:
        with smtplib.SMTP(*address, "localhost", SECONDS) as client:
            yield send
    except OSError as error:  # which smtplib's own errors are too
        cause = error.strerror or str(error)
        raise MailsiftError(f"sending.relay {config.sending.relay}: {cause}") from None
