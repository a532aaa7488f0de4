"""Evidence in header fields: what we write, and what may be believed of what others wrote.

Old mail is never looked up in today's DNS. What we knew at delivery is read back from our own
Authentication-Results and X-Spam-DNS. A field is believed only above the first untrusted hop,
where no sender can have put it.
"""

import re

from msgspec.structs import replace

from .authresults import authserv_id, format_results, parse_results
from .evidence import Evidence, Listing
from .mime import Message
from .route import Route

DNS_FIELD = "X-Spam-DNS"

_UNSAFE = re.compile(r"[^A-Za-z0-9_.:-]")
_MOST_LISTINGS = 8


def evidence_fields(own_id: str, evidence: Evidence) -> list[tuple[str, str]]:
    """Authentication-Results, and a field for the results that it has no method for."""
    words = ["unavailable"] if evidence.unavailable else []
    if evidence.helo is not None:
        words.append(f"helo={'ok' if evidence.helo else 'unknown'}")
    if evidence.sender_domain:
        words.append(f"sender={evidence.sender_domain}")
    if evidence.arc_dmarc_pass:
        words.append("arc=trusted")
    # Those of each role first, so that a cut loses no signal.
    first = {listing.role: listing for listing in reversed(evidence.listings)}
    for listing in list(dict.fromkeys([*first.values(), *evidence.listings]))[:_MOST_LISTINGS]:
        parts = listing.role, listing.zone, listing.subject
        words.append("listed=" + "/".join(_UNSAFE.sub("_", part[:253]) for part in parts))
    fields = [("Authentication-Results", format_results(own_id, evidence))]
    gap = " " if sum(map(len, words)) < 200 else "\n\t"
    return [*fields, (DNS_FIELD, gap.join(words))] if words else fields


def _results(fields: list[tuple[str, str]], ids: tuple[str, ...]) -> list[str]:
    return [v for name, v in fields if name == "authentication-results" and authserv_id(v) in ids]


def verified_in_front(message: Message, route: Route, ids: tuple[str, ...]) -> Evidence | None:
    """What the verifiers that the admin trusts have found."""
    values = _results(message.fields[: route.own_fields], ids) if ids else []
    return parse_results(values) if values else None


def recorded_by_us(message: Message, route: Route, own_id: str) -> Evidence | None:
    """What we found when this stored message was delivered."""
    names = [name for name, _ in message.fields]
    # Mail from inside has no untrusted hop, and our fields stand above its earliest one.
    last_hop = len(names) - names[::-1].index("received") if "received" in names else 0
    ours = message.fields[: route.own_fields if route.relay else last_hop]
    if not (values := _results(ours, (own_id,))):
        return None
    words = next((value for name, value in ours if name == DNS_FIELD.lower()), "").split()
    said = dict(word.partition("=")[::2] for word in words)
    listed = (word[7:].split("/") for word in words if word.startswith("listed="))
    return replace(
        parse_results(values[:1]),
        helo=said["helo"] == "ok" if "helo" in said else None,
        sender_domain=said.get("sender"),
        arc_dmarc_pass=said.get("arc") == "trusted",
        listings=tuple(Listing(*parts) for parts in listed if len(parts) == 3),
        unavailable="unavailable" in said,
    )
