"""Logs in to an IMAP account over verified TLS. No error quotes the secret.

Of the server's answer to a login, only an alert is shown, as RFC 3501, section 7.1, demands.
"""

import contextlib
import os
import re
import ssl
import subprocess
from base64 import b64encode
from collections.abc import Callable, Iterator
from pathlib import Path

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from ...config.settings import Account
from ...errors import MailsiftError
from ...mail.printable import printable

TIMEOUT = 60  # seconds for each answer of the server
COMMAND_TIMEOUT = 120  # a password manager may be asking the user

FAULTS = (OSError, IMAPClientError)  # of the network or the server, which may pass

_ALERT = re.compile(rb"\S+ (?:OK|NO|BAD|BYE|PREAUTH) \[ALERT\] *(\S.*)", re.IGNORECASE)
_LONGEST_ALERT = 1000  # characters; Gmail's may hold a long link
_MOST_ALERTS = 5  # that are kept during a login


class RefusedError(MailsiftError):
    """Trying again at once would not help, and might get the account locked."""


@contextlib.contextmanager
def logged_in(account: Account, on_alert: Callable[[str], None]) -> Iterator[IMAPClient]:
    """Raises RefusedError or one of FAULTS. If the login fails, the error holds the alerts."""
    try:
        context = ssl.create_default_context(cafile=account.ca_file)
    except OSError as error:
        raise RefusedError(f"ca_file {account.ca_file}: {error.strerror}") from None
    implicit = account.security == "tls"
    with contextlib.ExitStack() as stack:
        secret = _secret(account)
        try:
            client = IMAPClient(
                account.host, account.port, ssl=implicit, ssl_context=context, timeout=TIMEOUT
            )
            stack.callback(_hang_up, client)
            if not implicit:
                if not client.has_capability("STARTTLS"):
                    raise RefusedError("the server does not offer STARTTLS")
                client.starttls(context)
        except ssl.SSLCertVerificationError as error:
            cause = f"the server's certificate is not trusted: {error.verify_message}"
            raise RefusedError(cause) from None
        client.normalise_times = False  # so that a date does not depend on our time zone
        alerts = _Alerts(client, secret)
        if implicit:  # before TLS, anyone could have written it (RFC 9051, section 7.1)
            alerts.notice(client.welcome or b"")
        try:
            _authenticate(client, account, secret)
        except (RefusedError, ConnectionError) as error:
            if not alerts.kept:
                raise
            raise type(error)(f"{error}, and says: {' '.join(alerts.kept)}") from None
        alerts.pass_to(on_alert)
        _introduce(client)
        yield client
        client.logout()


class _Alerts:
    """Watches the server's lines, since imaplib drops the text of most alerts."""

    def __init__(self, client: IMAPClient, secret: str) -> None:
        self.kept: list[str] = []
        self._secrets = _spellings(secret)
        self._listener: Callable[[str], None] | None = None
        self._readline: Callable[[], bytes] = client._imap.readline
        client._imap.readline = self._read

    def _read(self) -> bytes:
        self.notice(line := self._readline())
        return line

    def notice(self, line: bytes) -> None:
        if not (alert := _ALERT.match(line)):
            return
        words = alert[1].decode(errors="replace").strip()
        for secret in self._secrets:
            words = re.sub(secret, "***", words)
        words = printable(words[:_LONGEST_ALERT])
        if self._listener:
            self._listener(words)
        elif words not in self.kept and len(self.kept) < _MOST_ALERTS:
            self.kept.append(words)

    def pass_to(self, listener: Callable[[str], None]) -> None:
        self._listener = listener
        for words in self.kept:
            listener(words)


def _spellings(secret: str) -> list[str]:
    """Patterns for the secret as a server might echo it: in SASL's base64, quoted, or plain."""
    data = secret.encode()
    cuts = (data[at : at + (len(data) - at) // 3 * 3] for at in range(3))
    encoded = [re.escape(b64encode(cut).decode()) for cut in cuts if cut]
    quoted = re.sub(r'["\\]', r"\\\g<0>", secret)
    in_a_word = [rf"(?<!\S)\S*?{each}\S*" for each in encoded]
    return [*in_a_word, re.escape(quoted), re.escape(secret)]


def _introduce(client: IMAPClient) -> None:
    """NetEase opens no folder for a client that has not sent ID (RFC 2971)."""
    if client.has_capability("ID"):
        try:
            client.id_({"name": "mailsift"})
        except IMAPClientAbortError:
            raise
        except IMAPClientError:
            pass  # no other server needs it


def _hang_up(client: IMAPClient) -> None:
    with contextlib.suppress(OSError):
        client.shutdown()


def _authenticate(client: IMAPClient, account: Account, secret: str) -> None:
    # LOGIN comes first, since iCloud offers PLAIN and then refuses it. A second try would count
    # against the account. imaplib sends the name unquoted, so it must be an atom.
    simple = re.fullmatch(r"[\w.@+=/-]+", account.user, re.ASCII) and secret.isascii()
    by_login = simple and not client.has_capability("LOGINDISABLED")
    try:
        if account.auth == "oauth2" and client.has_capability("AUTH=XOAUTH2"):
            client.oauth2_login(account.user, secret)
        elif account.auth == "oauth2":
            client.oauthbearer_login(account.user, secret)
        elif client.has_capability("AUTH=PLAIN") and not by_login:
            client.plain_login(account.user, secret)
        elif (account.user + secret).isascii():
            client.login(account.user, secret)
        else:
            raise RefusedError("the server takes only ASCII in a login")
    except LoginError as error:
        # RFC 5530: UNAVAILABLE is a fault of the server, not of the secret.
        if isinstance(error.__context__, IMAPClientAbortError) or "[UNAVAILABLE]" in str(error):
            raise ConnectionError("the server broke off the login") from None
        what = "token" if account.auth == "oauth2" else "password"
        raise RefusedError(f"the server refused the user name or the {what}") from None


def _secret(account: Account) -> str:
    """Fetched for each login, since tokens expire."""
    if account.secret_command:
        source, data = "secret_command", _output_of(account.secret_command)
    else:
        source = f"the credential {account.secret_credential}"
        if not (folder := os.environ.get("CREDENTIALS_DIRECTORY")):
            raise RefusedError(f"{source} needs a systemd unit with LoadCredential=")
        try:
            data = Path(folder, account.secret_credential or "").read_bytes()
        except OSError as error:
            raise RefusedError(f"{source}: {error.strerror}") from None
    lines = data.splitlines() or [b""]
    if not (secret := lines[0].decode("utf-8-sig", "replace")):
        raise RefusedError(f"{source} gave an empty first line")
    return secret


def _output_of(command: str) -> bytes:
    try:
        # Its standard error is dropped too: under systemd that would be the log.
        result = subprocess.run(command, shell=True, capture_output=True, timeout=COMMAND_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise RefusedError(f"secret_command took more than {COMMAND_TIMEOUT} s") from None
    if result.returncode:
        raise RefusedError(f"secret_command failed with status {result.returncode}")
    return result.stdout
