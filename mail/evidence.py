"""What DNS and the signatures say about a message. A plain value, so that it can be stored.

None means that a check was not made or got no answer. That is no evidence either way, and neither
is the result "temperror".
"""

from msgspec import Struct, field


class Signature(Struct, frozen=True):
    result: str  # pass, fail, neutral, policy, permerror or temperror (RFC 8601, 2.7.1)
    domain: str  # d=, in lower case; "" if it has none
    selector: str = ""


class Listing(Struct, frozen=True):
    # client (a source of spam), policy (should not send directly), allowed, or domain
    role: str = field(name="kind")
    zone: str  # the list's public name, never with a key
    subject: str  # the address or domain that is listed


class Evidence(Struct, frozen=True, omit_defaults=True):
    client: str | None = None  # the address that was judged
    reverse: bool | None = None  # its reverse name leads back to it
    helo: bool | None = None  # its HELO name resolves
    sender_domain: str | None = None  # ok, missing (no MX and no address) or null (RFC 7505)
    spf: str | None = None  # pass, fail, softfail, neutral, none, permerror or temperror
    spf_domain: str = ""  # of the envelope sender, or the HELO name for a bounce
    dkim: tuple[Signature, ...] | None = None  # empty if the message is not signed
    dmarc: str | None = None  # pass, fail, none (no record), permerror or temperror
    dmarc_policy: str = ""  # none, quarantine or reject
    from_domain: str = ""  # of the one address in From, in lower case; "" unless there is just one
    arc: str | None = None  # pass, fail, none or temperror
    arc_dmarc_pass: bool = False  # a trusted sealer saw the From domain authenticated
    listings: tuple[Listing, ...] = ()
    unavailable: bool = False  # DNS failed or ran out of time, so some checks are missing

    def unanswered(self) -> set[str]:
        """Those of spf, dkim and dmarc that might have passed, had DNS answered."""
        unknown = ("temperror", None) if self.unavailable else ("temperror",)
        dkim = [None] if self.dkim is None else [each.result for each in self.dkim]
        results = {"spf": [self.spf], "dkim": dkim, "dmarc": [self.dmarc]}
        return {check for check, own in results.items() if any(each in unknown for each in own)}
