"""One request to one of our own processes, on its Unix socket. The answer is a line of JSON."""

import contextlib
import socket
from typing import NamedTuple, TypeVar

import msgspec

from .errors import MailsiftError

T = TypeVar("T")


class Remedies(NamedTuple):
    absent: str  # if nothing listens
    denied: str  # if we may not connect
    garbled: str  # if the answer is none


def ask(path: str, request: bytes, form: type[T], seconds: float, remedies: Remedies) -> T:
    """Raises MailsiftError, which begins with the path."""
    try:
        with socket.socket(socket.AF_UNIX) as sock, sock.makefile("rb") as stream:
            sock.settimeout(seconds)
            sock.connect(path)
            with contextlib.suppress(ConnectionError):  # refused early; the answer says why
                sock.sendall(request)
            return msgspec.json.decode(stream.readline(), type=form)
    except (FileNotFoundError, ConnectionRefusedError):
        cause = f"nothing listens there; {remedies.absent}"
    except PermissionError:
        cause = f"permission denied; {remedies.denied}"
    except OSError as error:
        cause = error.strerror or str(error)
    except msgspec.DecodeError:
        cause = remedies.garbled
    raise MailsiftError(f"{path}: {cause}")
