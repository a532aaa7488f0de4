"""The `dns.resolver` setting. Apart from the resolver, so that checking it imports no dnspython."""

import ipaddress

from ..errors import MailsiftError


def parse_server(text: str) -> tuple[str, int]:
    """The address and port in `127.0.0.1`, `127.0.0.1:5353`, `::1` or `[::1]:53`."""
    host, port = text.strip(), "53"
    if "]:" in host or host.count(":") == 1:
        host, _, port = host.rpartition(":")
    try:
        address = ipaddress.ip_address(host.removeprefix("[").removesuffix("]"))
        if 0 < int(port) < 65536:
            return str(address), int(port)
    except ValueError:
        pass
    raise MailsiftError(
        f"dns.resolver: {text!r} is not an IP address with an optional port, "
        "such as 127.0.0.1, 127.0.0.1:5353 or [::1]:53"
    )
