"""The entrances that the settings ask for, and their sockets.

Sockets are bound before the event loop exists and before any fork, so that a taken port is
reported on the terminal, and so that processes can share them. Those that systemd has bound
for us are used instead, and stay open when we end.
"""

import contextlib
import errno
import importlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..config.checks import same_address
from ..config.settings import Address, Config, parse_address
from ..errors import MailsiftError

if TYPE_CHECKING:  # the client of the lesson socket imports this module, and needs no entrance
    from ..milter.entrance import Entrance

# The class that serves each table of the settings. Its module is imported only if it is wanted.
ENTRANCES = {
    "proxy": ("..milter.smtp.proxy", "ProxyServer"),
    "milter": ("..milter.protocol.server", "MilterServer"),
    "spamd": ("..milter.spamd.server", "SpamdServer"),
    "rspamd": ("..milter.rspamd.server", "RspamdServer"),
}
SERVERS = ENTRANCES | {  # these count no verdicts
    "outgoing": ("..milter.smtp.outgoing", "OutgoingServer"),
    "delivery": ("..milter.smtp.per_user", "DeliveryServer"),
}


class Listener(NamedTuple):
    name: str  # its table in the settings
    sock: socket.socket
    address: str  # with the port that the system chose for port 0
    # None for those that the supervisor serves itself.
    server: "type[Entrance] | None"


@contextlib.contextmanager
def open_listeners(config: Config) -> Iterator[list[Listener]]:
    given = _from_systemd(config)
    with contextlib.ExitStack() as stack:
        listeners = []
        for name, text in config.listeners.items():
            server = None
            if place := SERVERS.get(name):
                server = getattr(importlib.import_module(place[0], __package__), place[1])
            for sock in given.get(name) or [stack.enter_context(_bound(name, text))]:
                listeners.append(Listener(name, sock, _spelled(_address_of(sock)), server))
        yield listeners


def _from_systemd(config: Config) -> dict[str, list[socket.socket]]:
    """The sockets of sd_listen_fds(3), by the listener of the same name, or else address."""
    count = os.environ.get("LISTEN_FDS", "")
    if os.environ.get("LISTEN_PID") != str(os.getpid()) or not count.isdecimal():
        return {}
    labels = dict(enumerate(os.environ.get("LISTEN_FDNAMES", "").split(":")))
    given: dict[str, list[socket.socket]] = {}
    for number in range(int(count)):
        sock = socket.socket(fileno=3 + number)
        if not sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            raise MailsiftError("systemd's socket must have ListenStream= and Accept=no")
        address = _address_of(sock)
        names = [n for n in config.listeners if n == labels.get(number)] or [
            n for n, text in config.listeners.items() if same_address(parse_address(text), address)
        ]
        if not names:  # its clients would wait for ever
            raise MailsiftError(
                f"systemd passed a socket on {_spelled(address)}, but no listener in the settings"
                " has its name or address: add the listener's table, or disable the socket unit"
            )
        given.setdefault(names[0], []).append(sock)
    return given


def _address_of(sock: socket.socket) -> Address:
    name = sock.getsockname()
    return os.fsdecode(name) if sock.family == socket.AF_UNIX else (name[0], name[1])


def _spelled(address: Address) -> str:
    if isinstance(address, str):
        return f"unix:{address}"
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@contextlib.contextmanager
def _bound(name: str, text: str) -> Iterator[socket.socket]:
    address = parse_address(text)
    try:
        sock = bind_unix(address) if isinstance(address, str) else _bind_tcp(*address)
    except OSError as error:
        number = error.errno or 0  # below 0 if a name does not resolve
        cause = os.strerror(number) if number > 0 else error.args[-1]
        if number == errno.EACCES and isinstance(address, tuple):
            cause += f"; use a port from 1024 up, or enable mailsift-{name}.socket"
        raise MailsiftError(f"{name}.listen: cannot listen on {text}: {cause}") from None
    try:
        with sock:
            yield sock
    finally:
        if isinstance(address, str):
            Path(address).unlink(missing_ok=True)


def _bind_tcp(host: str, port: int) -> socket.socket:
    # Of a name's addresses IPv4 goes first, as with "localhost" in most main.cf files.
    family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    return socket.create_server(address, family=family, backlog=socket.SOMAXCONN)


def bind_unix(path: str) -> socket.socket:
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
