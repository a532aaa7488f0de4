"""What becomes of our own senders' mail. It is decided here, and each protocol carries it out.

The mail is watched for spam and signed. It is deferred for too much spam, or for a key that cannot
be read, and never refused.
"""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..config.settings import Actions, Signing, SigningKey
from ..mail.long_lines import folded
from ..mail.tagging import has_long_head, tag
from ..mail.values import Clearance, Envelope, Verdict
from ..pacing import aside
from .actions import OVERLOADED_REPLY, SPAM_LIMIT_REPLY
from .entrance import Entrance
from .signing import NotSigned, keys_for, signatures
from .submitter import Submitter

log = logging.getLogger(__name__)

NO_KEY_REPLY = b"451 4.3.5 mailsift cannot read this domain's DKIM key, try again later"
_FAILED = "signing failed, so the message goes on unsigned"
_DEFERRALS = {"spam_limit": SPAM_LIMIT_REPLY, "load": OVERLOADED_REPLY}


@dataclass
class Departure:
    """The message leaves as `folded`, then tagged with `verdict`, and under its `signatures`."""

    deferral: bytes = b""  # the reply, if it must come again
    folded: bytes = b""
    verdict: Verdict | None = None
    signatures: list[bytes] = field(default_factory=list)
    clearance: Clearance | None = None


async def prepare(
    entrance: Entrance,
    raw: bytes,
    envelope: Envelope,
    submitter: Submitter,
    *,
    size: int,
    whole: bool = True,
    signs: bool = True,
    folds: bool = True,
) -> Departure:
    """Call `departed` once it has gone. `folds` if the entrance is able to change long lines."""
    config, keys, held = entrance.config(), [], raw if whole else None
    if signs and config.signing.keys:
        keys = await aside(has_long_head(raw), _keys, config.signing, held, envelope, submitter)
    if missing := next((key for key in keys if not key.secret), None):
        log.warning("mail deferred: %s cannot be read, so it cannot be signed", missing.file)
        return Departure(NO_KEY_REPLY)

    departure = Departure(folded=raw)
    if entrance.watch and submitter.kind != "earlier":  # which was counted then
        clearance = await entrance.watch.examine(submitter.login, held, envelope, size)
        departure.clearance = clearance
        if clearance.deferred:
            return Departure(_DEFERRALS[clearance.deferred])
        departure.verdict = clearance.verdict if clearance.tagged else None
    if keys:
        await asyncio.to_thread(_sign, departure, keys, config.actions, folds)
    return departure


def _keys(
    signing: Signing, raw: bytes | None, envelope: Envelope, submitter: Submitter
) -> list[SigningKey]:
    try:
        if raw is None:
            raise NotSigned("it is too big to hold")
        return keys_for(signing, raw, submitter)
    except NotSigned as reason:
        log.warning("not signed: queue id %s: %s", envelope.queue_id or "unknown", reason)
    except Exception:
        log.exception(_FAILED)
    return []


def _sign(departure: Departure, keys: Sequence[SigningKey], actions: Actions, folds: bool) -> None:
    try:
        raw = folded(departure.folded) if folds else departure.folded
        leaving = tag(raw, departure.verdict, b"\r\n", actions) if departure.verdict else raw
        departure.signatures, departure.folded = signatures(leaving, keys), raw
    except Exception:
        log.exception(_FAILED)


async def departed(entrance: Entrance, departure: Departure, envelope: Envelope) -> None:
    """Count it, and note whom it went to. Spam makes nobody a correspondent."""
    clearance = departure.clearance
    if entrance.watch and clearance:
        await entrance.watch.count(clearance)
    if entrance.feedback and departure.folded and not (clearance and clearance.verdict.spam):
        entrance.feedback.sent(departure.folded, envelope)
