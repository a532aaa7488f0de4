"""DNS and authentication results as features.

A check that was not made, or that failed, adds nothing. Spammers pass SPF and DKIM too, so a pass
is worth little by itself: it counts by letting the domain that passed build up a record.
"""

from ..mail.domains import registered
from ..mail.evidence import Evidence
from ..mail.reading import Reading
from ..mail.sender import vouching_domains
from .groups import Sample

_SPF = {
    "pass": "SPF_PASS",
    "fail": "SPF_FAIL",
    "softfail": "SPF_SOFTFAIL",
    "none": "SPF_NONE",
    "permerror": "SPF_BROKEN",
}
_SENDER_DOMAIN = {"missing": "SENDER_DOMAIN_MISSING", "null": "SENDER_DOMAIN_NULL_MX"}
_LISTED = {
    "client": "CLIENT_BLOCKLISTED",
    "policy": "CLIENT_SHOULD_NOT_SEND",
    "allowed": "CLIENT_ALLOWLISTED",
    "domain": "LINK_BLOCKLISTED",
}


def add_evidence(sample: Sample, reading: Reading, evidence: Evidence) -> None:
    signals, route, sender = sample.signals, reading.route, reading.sender
    domain, vouched = sender.domain, sender.vouched
    for listing in evidence.listings:
        if listing.role in _LISTED:
            signals[_LISTED[listing.role]] = f"{listing.subject} on {listing.zone}"
    if signers := [s.domain for s in evidence.dkim or () if s.result == "pass"]:
        signals["DKIM_PASS"] = signers[0]
    if sender.service and sender.relayed:
        # Anyone can have a service write to them, and pass that on with its signature whole.
        signals["SERVICE_MAIL_RELAYED"] = domain
    else:
        author = [f"author:{domain}"] if vouched else []
        sample.add_tokens("VOUCHED", [*map(registered, vouching_domains(evidence)), *author])
        if vouched:
            signals["FROM_AUTHENTICATED"] = domain
    if route.relay is None:
        return  # our own user, who is not judged as a stranger

    if evidence.reverse is False:
        signals["REVERSE_NAME_UNCONFIRMED"] = route.relay.address
    if evidence.helo is False:
        signals["HELO_UNKNOWN"] = route.relay.helo
    if signal := _SENDER_DOMAIN.get(evidence.sender_domain or ""):
        signals[signal] = evidence.spf_domain
    # Forwarding breaks SPF. It is excused where it was declared, or where a signature survived it.
    if evidence.spf in _SPF and (evidence.spf == "pass" or not (vouched or route.forwarded)):
        signals[_SPF[evidence.spf]] = evidence.spf_domain
    if evidence.dmarc == "fail" and not (vouched or route.forwarded):
        enforced = evidence.dmarc_policy in ("quarantine", "reject")
        signals["DMARC_ENFORCED_FAIL" if enforced else "DMARC_FAIL"] = domain
