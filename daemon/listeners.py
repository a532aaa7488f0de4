"""The entrances that the settings ask for, and their sockets.

Sockets are bound before the event loop exists and before any fork, so that a taken port is
reported on the terminal, and so that processes can share them.
"""

import contextlib
import errno
import importlib
import os
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from ..config import Config, parse_address
from ..errors import MailsiftError
from ..mail.values import Scan

# The class that serves each table of the settings. Its module is imported only if it is wanted.
ENTRANCES = {
    "proxy": ("..milter.proxy", "ProxyServer"),
    "milter": ("..milter.server", "MilterServer"),
    "spamd": ("..milter.spamd", "SpamdServer"),
}


class Server(Protocol):
    async def start(self, sock: socket.socket) -> None: ...

    async def stop(self) -> None:
        """Take no new mail, and return when the messages in flight are done."""


class Listener(NamedTuple):
    name: str  # its table in the settings
    sock: socket.socket
    server: Callable[[Scan, Callable[[], Config]], Server]

    @property
    def address(self) -> str:
        """Where it listens, with the port that the system chose for port 0."""
        if self.sock.family == socket.AF_UNIX:
            return f"unix:{self.sock.getsockname()}"
        host, port = self.sock.getsockname()[:2]
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@contextlib.contextmanager
def open_listeners(config: Config) -> Iterator[list[Listener]]:
    wanted = [
        (name, text, getattr(importlib.import_module(place[0], __package__), place[1]))
        for name, text in config.listeners.items()
        if (place := ENTRANCES.get(name))
    ]
    with contextlib.ExitStack() as stack:
        listeners = []
        for name, text, server in wanted:
            address = parse_address(text)
            try:
                sock = _bind_unix(address) if isinstance(address, str) else _bind_tcp(*address)
            except OSError as error:
                number = error.errno or 0  # below 0 if a name does not resolve
                cause = os.strerror(number) if number > 0 else error.args[-1]
                raise MailsiftError(f"{name}.listen: cannot listen on {text}: {cause}") from None
            stack.enter_context(sock)
            if isinstance(address, str):
                stack.callback(Path(address).unlink, missing_ok=True)
            listeners.append(Listener(name, sock, server))
        yield listeners


def _bind_tcp(host: str, port: int) -> socket.socket:
    # Of a name's addresses IPv4 goes first, as with "localhost" in most main.cf files.
    family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    return socket.create_server(address, family=family, backlog=socket.SOMAXCONN)


def _bind_unix(path: str) -> socket.socket:
    if Path(path).is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(path) == errno.ECONNREFUSED:  # left behind by a crash
                os.unlink(path)
    # `allow` cannot judge these clients, so the mode does: our user and our group.
    umask = os.umask(0o117)
    try:
        return socket.create_server(path, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
    finally:
        os.umask(umask)
