"""Whether SPF or DKIM bears out who a message says it is from (DMARC, RFC 9989)."""

import contextlib
import re
from collections.abc import Awaitable, Callable, Sequence

from ...mail.domains import registered
from ...mail.evidence import Signature
from ..errors import LookupFailed
from .dkim_syntax import Tags, Txt, domain_name
from .dmarc_tree import organisation_of, record_at

Exists = Callable[[str], Awaitable[bool]]

# Each policy, and what it becomes while its owner is only testing (t=y).
_POLICIES = {"none": "none", "quarantine": "none", "reject": "quarantine"}
_REPORT_URI = re.compile(r"(?:^|,)\s*+[a-z][a-z0-9+.-]*+:[^\s,]")


def aligned(a: str, b: str) -> bool:
    """Whether two names have the same registered domain: alignment where DNS is not asked."""
    a, b = domain_name(a), domain_name(b)
    return bool(a and b) and registered(a) == registered(b)


async def check_dmarc(
    from_domain: str,
    spf: str | None,
    spf_domain: str,
    dkim: Sequence[Signature] | None,
    txt: Txt,
    exists: Exists,
) -> tuple[str, str]:
    """The result and the policy that applies. None for `spf` or `dkim` means "not checked"."""
    author = domain_name(from_domain)
    if not author:
        return "permerror", ""
    try:
        own = await record_at(author, txt)
        tags = own or (await organisation_of(author, txt)).record
    except LookupFailed:
        return "temperror", ""
    if tags is None:
        return "none", ""
    policy = await _policy(tags, None if own else author, exists)
    if not policy:
        return "permerror", ""
    proofs = [(one.result, domain_name(one.domain), "adkim") for one in dkim or ()]
    proofs.append((spf or "temperror", domain_name(spf_domain), "aspf"))
    if any(result == "pass" and domain == author for result, domain, _ in proofs):
        return "pass", policy  # most good mail, which so needs no walk
    unsure = dkim is None or (spf in (None, "temperror") and not spf_domain)
    for result, domain, mode in proofs:
        if result not in ("pass", "temperror"):
            continue
        try:
            if domain == author or (tags.get(mode) != "s" and await _related(author, domain, txt)):
                if result == "pass":
                    return "pass", policy
                unsure = True
        except LookupFailed:
            unsure = True
    return "temperror" if unsure else "fail", policy


async def _related(author: str, domain: str, txt: Txt) -> bool:
    """Relaxed alignment (4.10.2). A stranger's DNS is not asked, so it cannot stall a failure."""
    if author.rpartition(".")[2] != domain.rpartition(".")[2]:
        return False
    ours = (await organisation_of(author, txt)).domain
    return f".{domain}".endswith(f".{ours}") and (await organisation_of(domain, txt)).domain == ours


async def _policy(tags: Tags, subdomain: str | None, exists: Exists) -> str:
    """For the record's own name or for one below it (4.10.1); "" if the record is unusable."""
    own = tags.get("p", "")
    present = tags.get("sp", own)
    absent = tags.get("np", present)
    if not {own, present, absent} <= _POLICIES.keys():
        return "none" if _REPORT_URI.search(tags.get("rua", "")) else ""
    policy = present if subdomain else own
    with contextlib.suppress(LookupFailed):  # only NXDOMAIN shows that a name does not exist
        if subdomain and absent != present and not await exists(subdomain):
            policy = absent
    return _POLICIES[policy] if tags.get("t") == "y" else policy
