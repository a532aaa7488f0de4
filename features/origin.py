"""Signs that hold at any site: whether a message comes from where it says.

They have starting points, which matter most while there is little mail to learn from. A sender
can forge each of the good signs, so none is worth much.
"""

from ..mail.domains import owner, registered
from ..mail.reading import Reading
from ..mail.received import Hop
from .groups import Sample
from .routing import server_hops, traits

# The free mail providers whose servers we know by their names: their own, or one of the others.
_PROVIDERS = frozenset(
    "126 163 aol gmail gmx hotmail icloud live mail outlook proton protonmail qq rediffmail yahoo "  # noqa: SIM905
    "yandex ymail zoho".split()
)
_SERVERS = ("google", "msn", "outlook")


def _operator(hop: Hop) -> str:
    return registered(hop.name or hop.helo)


def add_origin(sample: Sample, reading: Reading) -> None:
    signals, route, home = sample.signals, reading.route, reading.sender.home
    if reading.message.first.get("x-priority", "").startswith(("1", "2")):
        signals["URGENT"] = ""
    if route.relay is None:
        return
    hops = [route.relay, *[hop for hop, _ in server_hops(route) if hop.public]]
    # If the relay is a list or a forwarder, the hop into it tells what the relay would have told.
    operator, entry = _operator(route.relay), 0
    for number, hop in enumerate(hops[1:], 1):
        if _operator(hop) != operator:
            entry = number
            break
    if entry:
        for trait in traits(hops[entry]):
            if trait != "HELO_MISMATCH":
                signals[f"EARLIER_{trait}"] = hops[entry].name or hops[entry].address

    servers = hops[: entry + 1]
    domains = [registered(h.name) for h in servers if h.name and "DYNAMIC_NAME" not in traits(h)]
    if home in domains:
        signals["SENT_FROM_HOME"] = home
    if (bounces := registered(route.sender_domain)) in domains:
        signals["SENT_BY_ENVELOPE_DOMAIN"] = bounces
    provider = owner(home)
    if provider in _PROVIDERS and not any(owner(h.name) in (provider, *_SERVERS) for h in hops):
        signals["FREEMAIL_FROM_ELSEWHERE"] = home
