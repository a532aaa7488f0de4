"""How this host's Postfix is configured, as `postconf` tells it."""

import contextlib
import re
from typing import NamedTuple

from ..config.checks import same_address
from ..config.settings import parse_address
from ..errors import MailsiftError
from .probes import reachable
from .programs import output_of, run

QUEUE = "/var/spool/postfix/"
SUBMISSION_PORTS = {"submission", "submissions", "smtps", "587", "465"}
_ITEM = re.compile(r"\{[^}]*\}|[^\s,]+")


class Service(NamedTuple):
    """An entry of master.cf."""

    name: str  # such as smtp/inet
    command: str
    arguments: str

    @property
    def port(self) -> str:
        address, kind = self.name.rsplit("/", 1)
        return address.rpartition(":")[2] if kind == "inet" else ""


def assignments(text: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in text.splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}


def items(value: str) -> list[str]:
    """Those of a list, where one may be a group in braces."""
    return _ITEM.findall(value)


def leads_to(destination: str, listen: str) -> bool:
    """Whether a milter, or a transport with its next hop, is the listener at this address."""
    text = destination.strip("{} ").replace(",", " ").partition(" ")[0]
    ours = reachable(listen)
    if isinstance(ours, str):
        return text.partition("unix:")[2].lstrip("/") in (ours[1:], ours.removeprefix(QUEUE))
    if found := re.search(r"(\[[^]]*\]|[^:]+):\d+$", text):
        with contextlib.suppress(MailsiftError):
            return same_address(parse_address(found[0]), ours)
    return False


class Postfix:
    """Values are as Postfix uses them, with other settings expanded in them."""

    def __init__(self) -> None:
        self.main = assignments(run("postconf", "-x"))
        self.options = assignments(run("postconf", "-Px"))
        entries = [line.split(None, 8) for line in run("postconf", "-M").splitlines()]
        self.services = [Service(f"{e[0]}/{e[1]}", e[7], "".join(e[8:])) for e in entries]

    @classmethod
    def found(cls) -> "Postfix | None":
        return cls() if output_of("postconf", "-M") else None

    @property
    def incoming(self) -> list[Service]:
        """Those that get the mail of port 25. Behind postscreen, they are of the type `pass`."""
        return [
            each
            for each in self.services
            if each.command == "smtpd"
            and (each.port in ("smtp", "25") or each.name[-5:] == "/pass")
        ]

    @property
    def submission(self) -> list[Service]:
        return [s for s in self.services if s.command == "smtpd" and s.port in SUBMISSION_PORTS]

    def setting(self, service: Service, name: str) -> str:
        return self.options.get(f"{service.name}/{name}", self.main.get(name, ""))

    def milters(self, service: Service) -> list[str]:
        return items(self.setting(service, "smtpd_milters"))

    def hindrance(self, service: Service) -> str:
        """The setting, if any, that keeps this service's milters from seeing the mail."""
        if "no_milters" in items(self.setting(service, "receive_override_options")):
            return "receive_override_options=no_milters"
        return "smtpd_proxy_filter" if self.setting(service, "smtpd_proxy_filter") else ""

    def piped_to(self, transport: str) -> str:
        """The arguments of that transport, if it runs a program."""
        name = f"{transport.partition(':')[0]}/unix"
        return "".join(s.arguments for s in self.services if (s.name, s.command) == (name, "pipe"))
